"""`Motion`, and one module for each file format that holds one."""

from spl_tf.io.formats import read_motion, write_motion
from spl_tf.io.motion import Motion
from spl_tf.io.npz import NoMotion

__all__ = ["Motion", "NoMotion", "read_motion", "write_motion"]
