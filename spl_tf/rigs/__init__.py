"""What a rig's files do not state: its root, up axis, size and mirror, and how it matches another rig.

`points` are world positions `(frames, joints, 3)`, with NaN for a lost point. All is NumPy.
"""

from spl_tf.rigs.bones import body_size, bone_lengths, mean_reach, metres_per_unit, rest_points, subtrees
from spl_tf.rigs.matching import Match, OtherRig, match_points, match_rig, turned_bones
from spl_tf.rigs.mirror import find_mirror
from spl_tf.rigs.root import find_root, fold_into_root, root_of_rigid
from spl_tf.rigs.up import find_up, upright

__all__ = [
    "Match",
    "OtherRig",
    "body_size",
    "bone_lengths",
    "find_mirror",
    "find_root",
    "find_up",
    "fold_into_root",
    "match_points",
    "match_rig",
    "mean_reach",
    "metres_per_unit",
    "rest_points",
    "root_of_rigid",
    "subtrees",
    "turned_bones",
    "upright",
]
