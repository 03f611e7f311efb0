"""Forward kinematics."""

from collections.abc import Sequence

import numpy as np

from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, check_trailing_shape, namespace


def forward_kinematics(rotmats: Tensor, parents: Sequence[int], offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Turns local rotations into global rotations and positions.

    Args:
        rotmats: `(..., joints, 3, 3)`.
        parents: Each joint's parent, -1 for a root.
        offsets: `(joints, 3)`, or `(..., joints, 3)` with the leading axes of `rotmats`. A root's is its position.

    Returns:
        Global rotations `(..., joints, 3, 3)` and positions `(..., joints, 3)`.
    """
    xp = namespace(rotmats)
    joints = len(parents)
    check_trailing_shape(rotmats, (joints, 3, 3), "rotmats")
    offsets = np.asarray(offsets, rotmats.dtype) if xp is np else xp.convert_to_tensor(offsets, rotmats.dtype)
    check_trailing_shape(offsets, (joints, 3), "offsets")
    leading = xp.shape(rotmats)[:-3]
    local = xp.transpose(xp.reshape(rotmats, (-1, joints, 3, 3)), (1, 2, 3, 0))
    bones = xp.transpose(xp.reshape(offsets, (-1, joints, 3)), (1, 2, 0))
    turns, places = chain(np.ascontiguousarray(local) if xp is np else local, parents, bones)
    return (
        xp.reshape(xp.transpose(xp.stack(turns), (3, 0, 1, 2)), (*leading, joints, 3, 3)),
        xp.reshape(xp.transpose(xp.stack(places), (2, 0, 1)), (*leading, joints, 3)),
    )


def chain(local: Tensor, parents: Sequence[int], bones: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Forward kinematics with the poses on the last axis, where a 3x3 product is a few long vector operations.

    Takes `(joints, 3, 3, poses)` and `(joints, 3, poses or 1)`. Returns each joint's global rotation `(3, 3, poses)`
    and position `(3, poses)`.
    """
    xp = namespace(local)
    if xp is not np:
        local, bones = xp.unstack(local), xp.unstack(xp.convert_to_tensor(bones))
    turns: list[Tensor] = [None] * len(parents)
    places: list[Tensor] = [None] * len(parents)
    for level in tree.levels(parents):
        for joint in level:
            parent = parents[joint]
            if parent < 0:
                turns[joint] = local[joint]
                places[joint] = bones[joint] + xp.zeros_like(local[joint][0])
            else:
                turns[joint] = xp.sum(xp.expand_dims(turns[parent], 2) * local[joint], axis=1)
                places[joint] = places[parent] + xp.sum(turns[parent] * bones[joint], axis=1)
    return turns, places
