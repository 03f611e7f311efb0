"""Rotations, skeletons and forward kinematics.

Radians and column vectors: G_j = G_parent R_j and p_j = p_parent + G_parent offset_j. Quaternions are xyzw.
Functions accept any leading axes. NumPy arrays are computed by NumPy in their own precision, tensors by `keras.ops`.
"""

from spl_tf.geometry.kinematics import forward_kinematics
from spl_tf.geometry.rotations import (
    angle_between,
    angle_between_rotvecs,
    canonical_rotvec,
    euler_to_rotmat,
    nearest_rotation,
    nearest_rotvec,
    quat_conjugate,
    quat_multiply,
    quat_rotate,
    quat_to_rotmat,
    quat_to_rotvec,
    rotation_angle,
    rotmat_to_euler,
    rotmat_to_quat,
    rotmat_to_rotvec,
    rotmat_to_sixd,
    rotvec_to_quat,
    rotvec_to_rotmat,
    sixd_to_rotmat,
)
from spl_tf.geometry.sequences import continuous_quat, unwrap_rotvec
from spl_tf.geometry.skeleton import Mirror, Skeleton

__all__ = [
    "Mirror",
    "Skeleton",
    "angle_between",
    "angle_between_rotvecs",
    "canonical_rotvec",
    "continuous_quat",
    "euler_to_rotmat",
    "forward_kinematics",
    "nearest_rotation",
    "nearest_rotvec",
    "quat_conjugate",
    "quat_multiply",
    "quat_rotate",
    "quat_to_rotmat",
    "quat_to_rotvec",
    "rotation_angle",
    "rotmat_to_euler",
    "rotmat_to_quat",
    "rotmat_to_rotvec",
    "rotmat_to_sixd",
    "rotvec_to_quat",
    "rotvec_to_rotmat",
    "sixd_to_rotmat",
    "unwrap_rotvec",
]
