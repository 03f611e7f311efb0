"""Forward kinematics."""

import itertools
from collections.abc import Sequence

import numpy as np

from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, check_trailing_shape, namespace, pick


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
    turns, places = chain(local.copy() if xp is np else local, parents, bones)
    return (
        xp.reshape(xp.transpose(turns, (3, 0, 1, 2)), (*leading, joints, 3, 3)),
        xp.reshape(xp.transpose(places, (2, 0, 1)), (*leading, joints, 3)),
    )


def chain(local: Tensor, parents: Sequence[int], bones: Tensor) -> tuple[Tensor, Tensor]:
    """Forward kinematics with the poses on the last axis, where a 3x3 product is a few long vector operations.

    Takes rotations `(joints, 3, 3, poses)` and offsets `(joints, 3, poses or 1)`, and returns global rotations and
    positions in those layouts. All joints of one depth are done together, which keeps a traced graph small.
    """
    xp, levels = namespace(local), tree.levels(parents)
    turns = [pick(local, levels[0])]
    places = [pick(bones, levels[0]) + xp.zeros_like(turns[0][:, 0])]
    for above, level in itertools.pairwise(levels):
        index = [above.index(parents[joint]) for joint in level]
        parent, own, bone = pick(turns[-1], index), pick(local, level), pick(bones, level)
        # The sums are written out, since XLA's CPU code for a sum over three is several times slower.
        x, y, z = (parent[:, :, k] for k in range(3))
        turns.append(x[:, :, None] * own[:, :1] + y[:, :, None] * own[:, 1:2] + z[:, :, None] * own[:, 2:])
        places.append(pick(places[-1], index) + x * bone[:, :1] + y * bone[:, 1:2] + z * bone[:, 2:])
    order = np.argsort([joint for level in levels for joint in level]).tolist()
    return pick(xp.concatenate(turns), order), pick(xp.concatenate(places), order)
