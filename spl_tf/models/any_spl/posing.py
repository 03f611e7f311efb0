"""From what the network expects of its tokens to a forecast on the user's own rig or points.

Arrays are `(batch, joints, leads, ...)`, with z up and in body sizes, unless they are fields of a window.
"""

from typing import NamedTuple

import numpy as np

from spl_tf import geometry as g
from spl_tf.fields import POSITIONS, ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.geometry.arrays import Tensor, indicator, namespace, pick
from spl_tf.geometry.tree import merge_index
from spl_tf.models.any_spl import rigid, turns
from spl_tf.models.any_spl.body import body_of
from spl_tf.models.any_spl.history import LAGS, History
from spl_tf.models.any_spl.placing import Placed, seen_in, swap_axes
from spl_tf.models.any_spl.view import View, over_points
from spl_tf.specs import Spec

_STILL = 1e-5  # In radians or body sizes. What moves less than this in a whole seed is fixed.
_UP = np.array([0, 0, 1], np.float32)
_A_STRIDE_AGO = int(np.searchsorted(LAGS, 0.6))
# In body sizes:
_LEVEL, _LEG, _FAR = 0.03, 0.5, 1e3


class LastPoints(NamedTuple):
    """Where a seed's keypoints end, in its own axes and unit, and the body's size."""

    points: Tensor
    size: Tensor

    @classmethod
    def of(cls, spec: Spec, seed: Frames, view: View, origin: Tensor) -> "LastPoints":
        """A point that the network does not see keeps its latest known place against its token."""
        body, xp = body_of(spec), namespace(view.last)
        last = pick(swap_axes(view.last, body.upright.T) + origin, body.token_of, axis=1)
        if len(body.tokens) < spec.joints:
            tokens, seen = [body.joints[token] for token in body.token_of], seen_in(seed)
            both = seen * pick(seen, tokens, axis=2)
            latest = both * indicator(xp.cumsum(both, axis=1) >= xp.sum(both, axis=1, keepdims=True))
            apart = seed[POSITIONS] - pick(seed[POSITIONS], tokens, axis=2)
            last = last + xp.sum(xp.where(latest[..., None] > 0, apart, 0.0), axis=1)
        return cls(last[:, :, None], view.size[:, None, None, None])

    def continued(self, spec: Spec, moves: Tensor) -> Frames:
        """The forecast's positions, from the tokens' displacements."""
        body, xp = body_of(spec), namespace(self.points)
        moves = pick(swap_axes(moves * self.size, body.upright.T), body.token_of, axis=1)
        return {POSITIONS: xp.swapaxes(self.points + moves, 1, 2)}


class LastPose(NamedTuple):
    """The last frame of a rig's seed, and what the seed shows of the rig.

    Attributes:
        rotations: The local rotations of all joints.
        points: The body's joints less its root, with z up and in body sizes.
        quats: Their world rotations.
        free: `(batch, joints)`: 1 for each of them that may turn, and does in the seed.
        travels: For each axis, 1 if the root moves along it. Game clips often pin it.
        floor: The height of the floor, as `points` has heights. It is far below if the seed shows none.
        origin: The root's position.
        size: The body's.
    """

    rotations: Tensor
    points: Tensor
    quats: Tensor
    free: Tensor
    travels: Tensor
    floor: Tensor
    origin: Tensor
    size: Tensor

    @classmethod
    def of(cls, spec: Spec, seed: Frames, placed: Placed, past: History, view: View, origin: Tensor) -> "LastPose":
        """From the seed, and what `place`, `read` and `observe` made of it."""
        body, xp, size = body_of(spec), namespace(placed.points), view.size[:, None, None, None]
        local = pick(seed[ROTATIONS], body.joints, axis=2)
        path = xp.square(placed.points[:, :, 0] / size[:, 0])
        level, upward = (xp.max(part, axis=1) for part in (path[..., 0] + path[..., 1], path[..., 2]))
        return cls(
            rotations=seed[ROTATIONS][:, -1, :, None],
            points=placed.points[:, -1, :, None] / size,
            quats=placed.quats[:, -1, :, None],
            free=body.free * indicator(xp.max(xp.max(xp.abs(local - local[:, -1:]), axis=1), axis=-1) > _STILL),
            travels=indicator(xp.stack([level, level, upward], axis=-1) > _STILL**2)[:, None, None],
            floor=_floor(past, view.size)[:, None, None, None],
            origin=origin,
            size=size,
        )

    def continued(self, spec: Spec, moves: Tensor, turned: Tensor, doubt: Tensor) -> Frames:
        """The rotations and the root's path that come nearest to the tokens' displacements and turns.

        `doubt` is the square of the error that is expected of each.
        """
        body, xp = body_of(spec), namespace(self.points)
        last = pick(self.points, body.tokens, axis=1)
        targets = last + moves
        targets = targets + xp.maximum(self.floor - targets[..., 2:], 0.0) * _UP
        moves = rigid.keep_lengths(targets, last, doubt, body.token_tree) - last
        token_of = [body.token_of[joint] for joint in body.joints]
        moves, turned, doubt = (pick(values, token_of, axis=1) for values in (moves, turned, doubt))
        targets = self.points + moves
        turned, places = rigid.fit_turns(targets, self.points, turns.to_quat(turned), self.free, body.tree)
        path = xp.sum((targets - places) / doubt, axis=1, keepdims=True) / xp.sum(1 / doubt, axis=1, keepdims=True)
        lowest = xp.min(places[..., 2:], axis=1, keepdims=True) + path[..., 2:]
        path = path + xp.maximum(self.floor - lowest, 0.0) * _UP
        return {
            ROTATIONS: xp.swapaxes(self._rotations(spec, turned), 1, 2),
            ROOT_POSITIONS: self.origin + swap_axes(path * self.travels * self.size, body.upright.T)[:, 0],
        }

    def _rotations(self, spec: Spec, turned: Tensor) -> Tensor:
        """With turns D in the world, the local rotation L of a joint at G becomes L G' D_parent' D G."""
        body, xp = body_of(spec), namespace(turned)
        inherited = over_points(body.tree.parent, turned)
        inherited = inherited + body.tree.root[..., None, None] * (rigid.NO_TURN - inherited)
        change = g.quat_multiply(g.quat_conjugate(inherited), turned)
        change = xp.concatenate([g.quat_rotate(g.quat_conjugate(self.quats), change[..., :3]), change[..., 3:]], -1)
        held = pick(self.rotations, body.joints, axis=1)
        posed = g.nearest_rotvec(g.quat_to_rotvec(g.quat_multiply(g.rotvec_to_quat(held), change)), held)
        posed = xp.where(self.free[..., None, None] > 0, posed, held)
        whole = xp.concatenate([posed, self.rotations + xp.zeros_like(posed[:, :1])], axis=1)
        return pick(whole, merge_index(body.joints, spec.joints), axis=1)


def _floor(past: History, size: Tensor) -> Tensor:
    """The lowest that the body has been, if it stands on its legs and was no higher a stride ago, as on stairs.

    Without a floor, small errors add up over several passes, and a walker sinks.
    """
    xp = namespace(past.points)
    lowest = xp.min(past.points[:, :, 2], axis=1) / size[:, None]
    lately, earlier = xp.min(lowest[:, :_A_STRIDE_AGO], axis=1), xp.min(lowest[:, _A_STRIDE_AGO:], axis=1)
    is_known = indicator(past.staleness[:, 0, _A_STRIDE_AGO] < 0.1)
    stands = is_known * indicator(earlier - lately < _LEVEL) * indicator(lately < -_LEG)
    return xp.minimum(lately, earlier) - _FAR * (1 - stands)
