"""Finds the joint that carries the body."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from spl_tf import geometry as g
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, namespace
from spl_tf.rigs import bones

_LONG = 0.25  # Of the size of what hangs on it. From the floor to a standing person's hips is 0.45.
_STRETCH = 1e-3  # Of that size too. Rounding in a file stays below it.
_NOISE = 5  # A tracker stretches every bone, but none this many times as much as most.
_TWIN_LENGTHS = 0.7  # The shorter of two paired limbs, over the longer.


def find_root(parents: Sequence[int], points: np.ndarray) -> int:
    """The topmost joint that is part of the body: on a person, the hips.

    Many rigs hang the body from a joint that stands at the origin, or follows it along the floor. Whether that joint
    moves says little. But what ties the hips to it is no bone: it stretches, or is far too long. So this goes down the
    trunk as far as the first pair of limbs, and takes the joint after the last such tether. The frames may come from
    several clips.
    """
    inside = bones.subtrees(parents)
    spans = np.linalg.norm(bones.bone_vectors(parents, bones.some_frames(points)), axis=-1)
    lengths = bones.quantile(spans, 0.5)
    stretches = bones.quantile(spans, 1) - bones.quantile(spans, 0)
    trunk, has_limbs = _trunk(parents, lengths)
    distances = bones.tree_distances(parents, lengths)
    for joint in trunk[:0:-1]:
        below = inside[joint]
        size = distances[below][:, below].max()
        stretchy = stretches[joint] > max(_STRETCH * size, _NOISE * np.median(stretches[below]))
        if stretchy or (has_limbs and lengths[joint] > _LONG * size):
            return joint
    return trunk[0]


@functools.lru_cache(maxsize=16)
def root_of_rigid(skeleton: g.Skeleton) -> int:
    """`find_root` for a rig whose bones keep their length."""
    return find_root(skeleton.parents, bones.rest_points(skeleton))


def fold_into_root(rotations: Tensor, parents: Sequence[int], root: int, held: Tensor) -> Tensor:
    """Rotations `(frames, joints, 3)` that turn the body alike, while the joints above `root` keep the pose `held`.

    Models take those joints to stand still. It runs on tensors too.
    """
    xp, above = namespace(rotations), tree.ancestors(parents)[root][::-1] if root else []
    if not above or (xp is np and (rotations[:, above] == held[above]).all()):
        return rotations
    in_world = functools.reduce(g.quat_multiply, (g.rotvec_to_quat(rotations[:, joint]) for joint in (*above, root)))
    carrier = functools.reduce(g.quat_multiply, (g.rotvec_to_quat(held[joint : joint + 1]) for joint in above))
    own = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(carrier), in_world))
    joints = np.arange(len(parents))[:, None]
    return xp.where(joints == root, own[:, None], xp.where(np.isin(joints, above), held[None], rotations))


def _trunk(parents: Sequence[int], lengths: np.ndarray) -> tuple[list[int], bool]:
    """The joints that hold most of the rig, from the top down to the first with a pair of limbs, and if one has."""
    inside = bones.subtrees(parents)
    counts = inside.sum(axis=1)
    totals = inside @ lengths
    trunk = [int(np.argmax(counts))]
    while True:
        children = np.flatnonzero(np.equal(parents, trunk[-1])).tolist()
        limbs = sorted((counts[child], totals[child]) for child in children if counts[child] > 1)
        for (count, shorter), (other_count, longer) in itertools.pairwise(limbs):
            if count == other_count and shorter > _TWIN_LENGTHS * longer:
                return trunk, True
        heavy = [child for child in children if 2 * counts[child] > counts[trunk[0]]]
        if not heavy:
            return trunk, len(children) > 1
        trunk += heavy
