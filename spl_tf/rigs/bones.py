"""Measures a rig: its branches, the lengths of its bones, and its size."""

import functools
from collections.abc import Sequence

import numpy as np

from spl_tf.geometry import Skeleton, tree
from spl_tf.geometry.skeleton import METRES

ADULT_METRES = 2.1  # An adult's `body_size`, which gives the scale where the files state no unit.
_MEASURED_FRAMES = 32  # More would only take longer.


def subtrees(parents: Sequence[int]) -> np.ndarray:
    """`(joints, joints)`, read-only: row j marks joint j and all below it."""
    return _subtrees(tuple(parents))


@functools.lru_cache(maxsize=16)
def _subtrees(parents: tuple[int, ...]) -> np.ndarray:
    inside = np.eye(len(parents), dtype=bool)
    for joint, chain in enumerate(tree.ancestors(parents)):
        inside[chain, joint] = True
    inside.flags.writeable = False
    return inside


def rest_points(skeleton: Skeleton) -> np.ndarray:
    """The rest pose, as points of one frame."""
    return (subtrees(skeleton.parents).T @ np.array(skeleton.offsets))[None]


def some_frames(points: np.ndarray) -> np.ndarray:
    """A few frames that show anything, spread evenly, so that a long clip is as quick to judge as a short one."""
    shown = np.flatnonzero(np.isfinite(points[..., 0]).any(axis=1))
    if not shown.size:
        return points[:1]
    return points[shown[spread(len(shown))]].astype(np.float64)


def spread(frames: int) -> np.ndarray:
    """The indices of a few of so many frames, from the first to the last."""
    if frames <= _MEASURED_FRAMES:
        return np.arange(frames)
    return np.rint(np.linspace(0, frames - 1, _MEASURED_FRAMES)).astype(int)


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """A quantile of each column, passing over NaN; 0 if all are. `np.nanquantile` takes fifty times as long."""
    last = np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
    return zero_for_nan(np.sort(values, axis=0)[np.rint(share * last).astype(int), np.arange(values.shape[1])])


def zero_for_nan(values: np.ndarray) -> np.ndarray:
    """On small arrays, `np.nan_to_num` takes five times as long."""
    return np.where(np.isnan(values), 0, values)


def bone_vectors(parents: Sequence[int], points: np.ndarray) -> np.ndarray:
    """Each joint's place less its parent's, `(frames, joints, 3)`; zero for a joint that has none."""
    return points - points[:, [joint if parent < 0 else parent for joint, parent in enumerate(parents)]]


def bone_lengths(parents: Sequence[int], points: np.ndarray) -> np.ndarray:
    """Each joint's usual distance from its parent, `(joints,)`; 0 if the two are never seen together."""
    return quantile(np.linalg.norm(bone_vectors(parents, some_frames(points)), axis=-1), 0.5)


def move_like(
    parents: Sequence[int], pose: np.ndarray, other: np.ndarray, later: np.ndarray, scale: float
) -> np.ndarray:
    """Moves one body as another moved, from its `other` pose to its `later` ones. All are `(..., joints, 3)`.

    Each bone's change is scaled by its length in the two bodies, and the travel of the whole by `scale`.
    """
    top = (np.array(parents) < 0)[:, None]
    own, theirs = (np.linalg.norm(p - p[..., parents, :], axis=-1, keepdims=True) for p in (pose, other))
    ratios = np.divide(own, theirs, out=np.full_like(own, scale), where=theirs > 0)
    moves = later - other
    changes = np.where(top, scale * moves, ratios * (moves - moves[..., parents, :]))
    return pose + subtrees(parents).T.astype(changes.dtype) @ changes


def tree_distances(parents: Sequence[int], lengths: np.ndarray) -> np.ndarray:
    """`(joints, joints)`: how far each joint is from each other along the bones."""
    inside = subtrees(parents).astype(np.float64)
    shared = inside.T @ (inside * lengths[:, None])
    depths = np.diag(shared)
    return depths[:, None] + depths - 2 * shared


def body_size(parents: Sequence[int], points: np.ndarray, root: int | None = None) -> float:
    """The longest way along the bones below `root` (by default all), or 1 if they have no length.

    On a person it leads from a foot to a hand, and is about a quarter more than their height, in any pose.
    """
    lengths = bone_lengths(parents, points)
    if root is not None:
        lengths *= subtrees(parents)[root] & (np.arange(len(parents)) != root)
    return float(tree_distances(parents, lengths).max()) or 1.0


def metres_per_unit(skeleton: Skeleton, root: int) -> float:
    """The length of the skeleton's unit. Where the files state none, the body is taken to be an adult's."""
    return METRES.get(skeleton.unit) or ADULT_METRES / body_size(skeleton.parents, rest_points(skeleton), root)


def mean_reach(skeleton: Skeleton, root: int) -> float:
    """The joints' mean distance from `root` at rest, or 1 if it is 0. Trained `fast_spl` weights count in this unit."""
    (rest,) = rest_points(skeleton)
    return float(np.linalg.norm(rest - rest[root], axis=-1).mean()) or 1.0
