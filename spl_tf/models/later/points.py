"""Between whole poses and the points in the body's frame that a model of positions sees."""

import numpy as np
from keras import ops

from spl_tf import fields, limits
from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.fields import BODY_POSITIONS, POSITIONS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor
from spl_tf.geometry.sequences import continue_path
from spl_tf.specs import Spec


class Points:
    """The joints that can move in the body's frame, each once.

    Attributes:
        joints: Those that a model predicts.
        parents: Their tree, as indices into `joints`.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        leaders = self.leaders()
        self.joints = sorted(set(leaders.values()))
        if not self.joints:
            raise SplError("No joint moves against the root, so there are no positions to predict.")
        self.parents = tree.subtree_parents(spec.skeleton.parents, self.joints)
        self._follows = np.zeros((spec.joints, len(self.joints)), np.float32)
        for joint, leader in leaders.items():
            self._follows[joint, self.joints.index(leader)] = 1

    def leaders(self) -> dict[int, int]:
        """For each joint that can move, the predicted joint that it stays with."""
        raise NotImplementedError

    def read(self, window: Frames) -> tuple[Tensor, Tensor]:
        """The points `(batch, frames, points, 3)`, and for each a 1 if it is known or else a 0."""
        raise NotImplementedError

    def write(self, seed: Frames, moves: Tensor, horizon: Tensor) -> Frames:
        """A forecast of the whole skeleton, from how far each point has moved since the seed's last frame."""
        raise NotImplementedError

    def _of_all_joints(self, moves: Tensor) -> Tensor:
        return ops.einsum("btpc,jp->btjc", moves, self._follows)

    def _travel(self, path: Tensor, horizon: Tensor) -> Tensor:
        return (continue_path(path, self.spec.fps, horizon) - path[:, -1:])[:, :, None]


class RigPoints(Points):
    """Points from joint rotations, with the root's rotation and translation zeroed. Human3.6M has 22, and SMPL 18."""

    def leaders(self) -> dict[int, int]:
        spec, skeleton = self.spec, self.spec.skeleton
        turning = set(spec.modelled_without_root)
        chains = tree.ancestors(skeleton.parents)
        leaders: dict[int, int] = {}
        first_on_bone: dict[tuple, int] = {}
        for joint in (joint for level in tree.levels(skeleton.parents) for joint in level):
            parent, offset = skeleton.parents[joint], skeleton.offsets[joint]
            if any(offset) and turning.intersection(chains[joint]):
                leaders[joint] = first_on_bone.setdefault((parent, offset), joint)
            elif parent in leaders:
                leaders[joint] = leaders[parent]
        return leaders

    def pose(self, rotations: Tensor) -> tuple[Tensor, Tensor]:
        """Every joint's global rotation and position, with the root's own rotation zeroed."""
        skeleton = self.spec.skeleton
        kept = (np.arange(len(skeleton)) != self.spec.root).astype(np.float32)[:, None]
        return g.forward_kinematics(g.rotvec_to_rotmat(rotations * kept), skeleton.parents, skeleton.offsets)

    def read(self, window: Frames) -> tuple[Tensor, Tensor]:
        if ROTATIONS not in window:
            raise SplError("This model was made for a rig, and learns from joint rotations; got only positions.")
        points = ops.take(self.pose(window[ROTATIONS])[1], self.joints, axis=2)
        return points, ops.ones_like(points[..., 0])

    def write(self, seed: Frames, moves: Tensor, horizon: Tensor) -> Frames:
        last, root = fields.cut_frames(seed, slice(-1, None)), self.spec.root
        moves = self._of_all_joints(moves)
        turns, places = self.pose(last[ROTATIONS])
        above, own = turns[:, 0, root], g.rotvec_to_rotmat(last[ROTATIONS][:, 0, root])
        heading = above @ own @ ops.swapaxes(above, 1, 2)
        world = self.spec.positions(last) + ops.einsum("btjc,bdc->btjd", moves, heading)
        if ROOT_POSITIONS in seed:
            world = world + self._travel(seed[ROOT_POSITIONS], horizon)
        return {POSITIONS: world, BODY_POSITIONS: places + moves}


class TrackedPoints(Points):
    """Keypoints less their root. They have no heading to take out, so they keep the world's axes."""

    def leaders(self) -> dict[int, int]:
        return {joint: joint for joint in self.spec.modelled_without_root}

    def read(self, window: Frames) -> tuple[Tensor, Tensor]:
        points, root = _without_gaps(window), self.spec.root
        known = ops.cast(window[SEEN], "float32")
        known = ops.take(known, self.joints, axis=2) * known[:, :, root, None]
        centred = ops.take(points, self.joints, axis=2) - points[:, :, root, None]
        return centred * ops.max(known, axis=1, keepdims=True)[..., None], known

    def write(self, seed: Frames, moves: Tensor, horizon: Tensor) -> Frames:
        points = _without_gaps(seed)
        path = points[:, :, self.spec.root]
        last = ops.where(ops.any(seed[SEEN], axis=1)[:, None, :, None], points[:, -1:], path[:, -1:, None])
        return {POSITIONS: last + self._of_all_joints(moves) + self._travel(path, horizon)}


def _without_gaps(window: Frames) -> Tensor:
    """The positions, with each lost point where it was in the nearest frame that shows it."""
    frames = ops.arange(ops.shape(window[SEEN])[1], dtype="float32")
    apart = ops.abs(frames[:, None] - frames - 0.25)[:, :, None]  # The quarter gives a tie to the earlier frame.
    apart = ops.where(window[SEEN][:, None], apart, 2.0 * limits.MAX_HORIZON)
    is_nearest = ops.cast(apart <= ops.min(apart, axis=2, keepdims=True), "float32")  # LiteRT lacks Keras's argmin.
    return ops.einsum("btsj,bsjc->btjc", is_nearest, window[POSITIONS])
