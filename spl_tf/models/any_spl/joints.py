"""Which of a rig's joints make up its body. The choice goes by the rig's proportions, and never by names."""

import numpy as np

from spl_tf import rigs
from spl_tf.geometry import Skeleton, tree

_HAND = 0.15  # Of the longest path through the rig. What fans out within this reach is fingers, or a face.
_ON_THE_BONE = 0.12  # Of a bone's length. A branch that keeps this close to another bone only twists about it.
_COINCIDENT = 0.005  # Of half of all the bones' length.


def body_joints(skeleton: Skeleton, root: int) -> list[int]:
    """`root`, and then the joints below it, parents first, but for fingers, faces and twist joints beside a bone."""
    offsets = np.array(skeleton.offsets)
    lengths = np.linalg.norm(offsets, axis=-1)
    children: list[list[int]] = [[] for _ in skeleton.parents]
    order = [joint for level in tree.levels(skeleton.parents) for joint in level]
    reach = np.zeros(len(skeleton))  # Along the bones, from a joint to its farthest tip.
    for joint in reversed(order):
        reach[joint] = max((lengths[child] + reach[child] for child in children[joint]), default=0.0)
        if skeleton.parents[joint] >= 0:
            children[skeleton.parents[joint]].insert(0, joint)

    def twists(joint: int, sibling: int) -> bool:
        bone, length = offsets[sibling], lengths[sibling]
        along = np.clip(offsets[joint] @ bone / max(length**2, 1e-30), 0, 1)
        beside = np.linalg.norm(offsets[joint] - along * bone) < _ON_THE_BONE * length
        return bool(beside and lengths[joint] + reach[joint] <= 1.01 * length and reach[sibling] > reach[joint])

    hand = _HAND * rigs.body_size(skeleton.parents, rigs.rest_points(skeleton), root)
    kept = [root]
    for joint in kept:
        branches = children[joint]
        if len(branches) < 2 or reach[joint] > hand:
            kept += [child for child in branches if not any(twists(child, other) for other in branches)]
    return kept


def distinct_joints(skeleton: Skeleton, joints: list[int]) -> list[int]:
    """Those of `body_joints` that do not lie on their parent."""
    lengths = np.linalg.norm(np.array(skeleton.offsets)[joints[1:]], axis=-1)
    return [
        joints[0],
        *(joint for joint, length in zip(joints[1:], lengths) if length > _COINCIDENT * lengths.sum() / 2),
    ]
