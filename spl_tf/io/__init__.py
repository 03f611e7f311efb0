"""`Motion` and `Keypoints`, and one module for each file format that holds one."""

from spl_tf.io.clip import Clip
from spl_tf.io.formats import read_motion, write_motion
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.layouts import LAYOUTS
from spl_tf.io.motion import Motion
from spl_tf.io.npz import NoMotion

__all__ = ["LAYOUTS", "Clip", "Keypoints", "Motion", "NoMotion", "read_motion", "write_motion"]
