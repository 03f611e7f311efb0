"""Models take the joints above the root to stand still. This moves their turning into the root's."""

import functools
from collections.abc import Sequence

import numpy as np

from spl_tf import geometry as g
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, namespace


def fold_into_root(rotations: Tensor, parents: Sequence[int], root: int) -> Tensor:
    """Rotation vectors `(frames, joints, 3)` -> the same poses in the world, with those joints in their last pose."""
    xp, above = namespace(rotations), tree.ancestors(parents)[root][::-1] if root else []
    if not above or (xp is np and not np.ptp(rotations[:, above], axis=0).any()):
        return rotations
    *turns, own = (g.rotvec_to_quat(rotations[:, joint]) for joint in (*above, root))
    carrier = functools.reduce(g.quat_multiply, turns)
    own = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(carrier[-1:]), g.quat_multiply(carrier, own)))
    joints = np.arange(len(parents))[:, None]
    return xp.where(joints == root, own[:, None], xp.where(np.isin(joints, above), rotations[-1:], rotations))
