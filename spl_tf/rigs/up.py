"""Finds which way is up.

No single sign settles it: people lie down, raise their arms, and are tracked in a camera's frame with no floor. So each
of the six directions collects evidence, in log odds. The weights are those of a logistic regression on short pieces of
CMU, AIST++, Rocketbox and ReActIdle: as they are, turned, moved off the floor, and as bare points with gaps.
"""

import functools
from collections.abc import Sequence

import numpy as np

from spl_tf.errors import choose
from spl_tf.geometry import Skeleton, humans
from spl_tf.rigs import bones
from spl_tf.rigs.root import find_root

_UPRIGHT = {
    sign + axis: np.roll(np.eye(3), 2 - index, axis=0) * ([[1], [-1], [-1]] if sign else 1)
    for sign in ("", "-")
    for index, axis in enumerate("xyz")
}
_DIRECTIONS = np.array([turn[2] for turn in _UPRIGHT.values()])

# Files have y or z up, and cameras have y down. Other axes are rare.
_PRIOR = {"y": 0.0, "z": -0.5, "-y": -2.0, "x": -4.0, "-z": -4.0, "-x": -4.5}
_WEIGHTS = {"limbs hang": 3.9, "long bones are low": 3.2, "tall": 4.6, "underground": -1.6, "planted": 1.4, "rest": 3.4}
# The rest are shares of the body's size.
_ON_FLOOR = 0.07  # How far a joint may be from a floor that it touches.
_TRUNK, _LEGS = 0.12, 0.25  # How far a standing body reaches at least, above its root and below it.


def upright(up: str) -> np.ndarray:
    """The rotation `(3, 3)` that takes an up axis, such as "y" or "-z", to +z. Its last row is that axis."""
    return choose(_UPRIGHT, up, "up axis").copy()


def find_up(parents: Sequence[int], *clips: np.ndarray, rest: Skeleton | None = None, root: int | None = None) -> str:
    """The world's up axis, such as "y" or "-z", from the points of one clip or of several on one rig.

    Args:
        parents: The rig's tree, or one that was inferred for bare points.
        *clips: Consecutive frames each. One frame will do for someone who stands.
        rest: The skeleton, if the clips have one. Its rest pose tells which way is up for someone who lies.
        root: The joint that carries the body, if it has been found already.
    """
    odds = np.array([_PRIOR[axis] for axis in _UPRIGHT])
    for points in clips:
        evidence = _evidence(parents, points, rest, find_root(parents, points) if root is None else root)
        odds += sum(_WEIGHTS[name] * sign for name, sign in evidence.items())
    return list(_UPRIGHT)[np.argmax(odds)]


def _evidence(parents: Sequence[int], points: np.ndarray, rest: Skeleton | None, root: int) -> dict[str, np.ndarray]:
    """What speaks for each direction in one clip, by the names in `_WEIGHTS`."""
    frames = _bridged(_body(parents, points, root))
    shown = frames[:, np.isfinite(frames[0, :, 0])]
    if shown.shape[1] < 2:
        return {}
    heights = shown @ _DIRECTIONS.T
    extents = np.ptp(heights, axis=1).mean(axis=0)
    floor = np.median(heights.min(axis=1), axis=0)
    speeds = np.linalg.norm(np.diff(shown, axis=0, prepend=shown[:1]), axis=-1).mean(axis=0)
    low = heights.mean(axis=0) <= heights.mean(axis=0).min(axis=0) + _ON_FLOOR
    slowest_low = np.where(low, speeds[:, None], np.inf).min(axis=0)
    return {
        **_build(parents, frames),
        "tall": extents / (extents.max() or 1),
        "underground": np.clip(-floor / _ON_FLOOR - 1, 0, 1),
        "planted": np.maximum(1 - slowest_low / (speeds.mean() or 1), -1),
        "rest": _standing(rest, root),
    }


def _body(parents: Sequence[int], points: np.ndarray, root: int) -> np.ndarray:
    """Some frames in body sizes, with NaN for the joints that do not hang from `root`."""
    frames = bones.some_frames(points) / bones.body_size(parents, points, root)
    return np.where(bones.subtrees(parents)[root][:, None], frames, np.nan)


def _bridged(frames: np.ndarray) -> np.ndarray:
    """Puts each lost point where it was when it was seen nearest in time."""
    if np.isfinite(frames).all():
        return frames
    order = np.arange(len(frames))
    waits = np.where(np.isfinite(frames).all(axis=-1), np.abs(order[:, None] - order)[..., None], np.inf)
    return frames[waits.argmin(axis=1), np.arange(frames.shape[1])]


def _build(parents: Sequence[int], frames: np.ndarray) -> dict[str, np.ndarray]:
    """How far the bones point against each direction, and how far the long ones lie below the short ones."""
    vectors = bones.bone_vectors(parents, frames)
    lengths = bones.zero_for_nan(np.linalg.norm(vectors, axis=-1)).mean(axis=0)
    if not lengths.any():
        return {}
    hanging = -lengths @ bones.zero_for_nan(vectors).mean(axis=0) / (lengths @ lengths)  # So fingers hardly count.
    middles = bones.zero_for_nan(frames - vectors / 2).mean(axis=0)
    short, long = (np.average(middles, axis=0, weights=lengths**power) for power in (0.5, 3))
    spread = np.linalg.norm(middles - short, axis=-1)[lengths > 0].mean() or 1
    return {"limbs hang": _DIRECTIONS @ hanging, "long bones are low": _DIRECTIONS @ (short - long) / spread}


@functools.lru_cache(maxsize=16)
def _standing(skeleton: Skeleton | None, root: int) -> np.ndarray:
    """Marks the direction in which the rest pose stands, if it is a pose at all and not bones laid along an axis."""
    if skeleton is None or skeleton.names == humans.SMPL.names:  # SMPL's template stands along y in any world.
        return np.zeros(len(_DIRECTIONS))
    pose = _body(skeleton.parents, bones.rest_points(skeleton), root)
    heights = (pose[0] - pose[0, root]) @ _DIRECTIONS.T
    reaches = (np.nanmax(heights, axis=0) > _TRUNK) & (np.nanmin(heights, axis=0) < -_LEGS)
    return np.all([reaches, *(sign > 0.1 for sign in _build(skeleton.parents, pose).values())], axis=0)
