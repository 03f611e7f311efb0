"""`Motion` and `Keypoints`, and one module for each file format that holds one."""

from spl_tf.io.clip import Clip
from spl_tf.io.formats import READABLE, WRITABLE, read_motion, write_motion
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.layouts import LAYOUTS
from spl_tf.io.motion import Motion
from spl_tf.io.numpy_files.npz import NoMotion
from spl_tf.io.request import NoRate

__all__ = [
    "LAYOUTS",
    "READABLE",
    "WRITABLE",
    "Clip",
    "Keypoints",
    "Motion",
    "NoMotion",
    "NoRate",
    "read_motion",
    "write_motion",
]
