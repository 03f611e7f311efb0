"""From where points are expected to go, to turns of a rig's joints, so that bones keep their length.

Arrays are `(batch, joints, leads, 3)`, in body sizes.
"""

import numpy as np

from spl_tf import geometry as g
from spl_tf.geometry.arrays import Tensor, components, dot, indicator, namespace, normalize, vector
from spl_tf.geometry.rotations import cross
from spl_tf.models.any_spl.view import Tree, over_points

NO_TURN = np.array([0, 0, 0, 1], np.float32)
_ROUNDS = 4
_TRUST_IN_TURNS = 0.1  # A forecast turn counts as much as a bone of this length.


def keep_lengths(targets: Tensor, last: Tensor, doubt: Tensor, tree: Tree) -> Tensor:
    """Moves `targets` towards the bone lengths of the pose `last`.

    A forecast that is unsure of a limb's direction shortens it. The ends of each bone give way in proportion to their
    `doubt`, so a planted foot stays where it is.
    """
    xp = namespace(targets)
    to_bones = np.eye(tree.parent.shape[1], dtype=np.float32) - tree.parent
    lengths = _length(over_points(to_bones, last))
    bones_at = xp.maximum(xp.sum(xp.abs(to_bones), axis=1), 1.0)[..., None, None]
    give = doubt / xp.sqrt(bones_at)
    both_ends = give + over_points(tree.parent, give)
    for _ in range(_ROUNDS):
        bones = over_points(to_bones, targets)
        missing = bones * (lengths / _length(bones) - 1) / both_ends
        targets = targets + give * over_points(xp.swapaxes(to_bones, 1, 2), missing) / xp.sqrt(bones_at)
    return targets


def fit_turns(targets: Tensor, last: Tensor, turns: Tensor, free: Tensor, tree: Tree) -> tuple[Tensor, Tensor]:
    """Corrects the forecast `turns`, which are quaternions in the world's axes, so that the bones point at `targets`.

    Only joints that are `free` `(batch, joints)` turn against their parent. Returns the turns, and the places that
    they give to the joints, less the root's.
    """
    xp = namespace(targets)
    turns_at_all, free = free, xp.maximum(free, tree.root)
    free_above = xp.sum(tree.chain * free[:, None], axis=-1)
    turned_by = tree.chain * free[:, None] * indicator(xp.abs(free_above[..., None] - free_above[:, None]) < 0.5)
    carried_by = xp.matmul(tree.parent, turned_by)
    levers = g.quat_rotate(over_points(carried_by, turns), last - over_points(carried_by, last))
    corrections = _best_turns(levers, targets - over_points(carried_by, targets), xp.swapaxes(carried_by, 1, 2))
    turns = xp.where(turns_at_all[..., None, None] > 0, g.quat_multiply(corrections, turns), NO_TURN)
    turns = over_points(turned_by, turns)
    bones = g.quat_rotate(over_points(tree.parent, turns), last - over_points(tree.parent, last))
    return turns, over_points(tree.chain, bones)


def _best_turns(levers: Tensor, wanted: Tensor, carries: Tensor) -> Tensor:
    """For each joint, the smallest turn that best takes the `levers` that it `carries` to the `wanted` ones.

    A turn with the Gibbs vector r takes u to v if v - u = r x (u + v). That is linear in r, so least squares solve it.
    """
    xp = namespace(levers)
    wanted = wanted * _length(levers) / _length(wanted)
    x, y, z = components(levers + wanted, 3, "levers")
    moments = vector([y * y + z * z, x * x + z * z, x * x + y * y, -x * y, -x * z, -y * z])
    sums = over_points(carries, xp.concatenate([moments, 2 * cross(levers, wanted)], axis=-1))
    xx, yy, zz, xy, xz, yz, *torque = components(sums, 9, "sums")
    xx, yy, zz = (entry + _TRUST_IN_TURNS**2 for entry in (xx, yy, zz))
    first, second, third = vector([xx, xy, xz]), vector([xy, yy, yz]), vector([xz, yz, zz])
    adjugate = [cross(second, third), cross(third, first), cross(first, second)]
    gibbs = sum(row * part[..., None] for row, part in zip(adjugate, torque)) / dot(first, adjugate[0])
    return normalize(xp.concatenate([gibbs, xp.ones_like(gibbs[..., :1])], axis=-1))


def _length(vectors: Tensor) -> Tensor:
    return namespace(vectors).sqrt(dot(vectors, vectors) + 1e-12)
