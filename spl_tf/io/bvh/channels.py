"""BVH's Euler channels. Angles are in degrees, `(..., 3)` about x, y and z whatever their order in the file."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from spl_tf import geometry

POSITIONS = ("Xposition", "Yposition", "Zposition")
ROTATIONS = ("Xrotation", "Yrotation", "Zrotation")
EULER_TRACK = "bvh_angles"  # In `Motion.tracks`: the angles as the file gave them, `(frames, joints, 3)`.
_BLOCK_ROTATIONS = 2**13  # So many stay in the processor's cache while they are converted.
_LOCKED = 89.99  # Degrees. Past this, a float32 forecast's rounding alone would swing the outer angles.


@dataclasses.dataclass(frozen=True)
class BvhSource:
    """The encoding of the file that a motion was read from. The program that wrote it expects the same back."""

    encoding: str


def _order(channels: Sequence[str]) -> tuple[str, list[int]]:
    """The turns about fixed axes, first to last, as letters and as indices. BVH lists the outermost turn first."""
    listed = dict.fromkeys(name for name in (*channels, *ROTATIONS) if name in ROTATIONS)
    axes = [ROTATIONS.index(name) for name in reversed(listed)]
    return "".join("xyz"[axis] for axis in axes), axes


def angles_to_rotmat(angles: np.ndarray, channels: Sequence[str]) -> np.ndarray:
    """The angles `(..., 3)` of joints with these channels -> `(..., 3, 3)`."""
    order, axes = _order(channels)
    return geometry.euler_to_rotmat(np.radians(angles[..., axes]), order)


def angles_to_rotvec(angles: np.ndarray, channels: Sequence[Sequence[str]]) -> np.ndarray:
    """All joints' angles `(frames, joints, 3)` -> rotation vectors. Joints of one order are converted together."""
    rotations, by_order = np.empty_like(angles), collections.defaultdict(list)
    for joint, names in enumerate(channels):
        by_order[_order(names)[0]].append(joint)
    for joints in by_order.values():
        step = max(_BLOCK_ROTATIONS // len(joints), 1)
        for start in range(0, len(angles), step):
            rotmats = angles_to_rotmat(angles[start : start + step, joints], channels[joints[0]])
            rotations[start : start + step, joints] = geometry.rotmat_to_rotvec(rotmats)
    return rotations


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


def _other_branch(euler: np.ndarray) -> np.ndarray:
    """The second triple of angles that gives the same rotation."""
    return euler * (1, -1, 1) + 180


def continuous_angles(rotmats: np.ndarray, channels: Sequence[str], start: np.ndarray) -> np.ndarray:
    """One joint's `(frames, 3, 3)` -> the angles `(frames, 3)` that follow on from `start` `(3,)` without a jump."""
    order, axes = _order(channels)
    euler = np.vstack([start[axes], np.degrees(geometry.rotmat_to_euler(rotmats, order))])
    # At gimbal lock only the sum or the difference of the outer angles counts, so one of them stays where it was.
    for frame in np.flatnonzero(np.abs(euler[1:, 1]) > _LOCKED) + 1:
        coupling = rotmats[frame - 1, axes[2], axes[0]]
        euler[frame, 0] -= coupling * (euler[frame - 1, 2] - euler[frame, 2])
        euler[frame, 2] = euler[frame - 1, 2]
    other = _other_branch(euler)
    stay, cross = (np.abs(_wrapped(branch[1:] - euler[:-1])).sum(axis=1) for branch in (euler, other))
    crossed = np.cumsum(np.r_[False, cross < stay]) % 2 == 1
    euler = np.unwrap(np.where(crossed[:, None], other, euler), period=360, axis=0)
    return euler[1:, np.argsort(axes)]


def confine_rotations(rotations: np.ndarray, channels: Sequence[str], start: np.ndarray) -> np.ndarray:
    """One joint's rotation vectors `(frames, 3)`, less any turn about an axis that it has no channel for."""
    free = np.isin(ROTATIONS, channels)
    if free.all():
        return rotations
    angles = continuous_angles(geometry.rotvec_to_rotmat(rotations), channels, start)
    return geometry.rotmat_to_rotvec(angles_to_rotmat(angles * free, channels))
