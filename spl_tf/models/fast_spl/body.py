"""The geometry around the network: what each token sees of a seed, and how its outputs become poses.

All is in the body's frame, that is, with the root's rotation zeroed, and lengths are in body sizes. Arrays have the
token first and the batch last, which lets XLA vectorise over the batch: on a CPU that halves the time of these steps.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, entries, vector
from spl_tf.geometry.kinematics import chain
from spl_tf.rigs import mean_reach
from spl_tf.specs import Spec

_SPEED_SCALE = 2  # Brings a tip's speed, in body sizes a second, near the size of the angular velocities.
_THINNING_POWER = 3


class Observation(NamedTuple):
    """A seed as the tokens see it. Velocities are `(tokens, 3, intervals, batch)`, per second, newest first.

    Attributes:
        turning: Angular velocity against the parent, in the joint's own frame; for the root, against the world.
        spin: Angular velocity against the body; for the root, its linear velocity.
        speed: Velocity of the bone's tip; for the root, its own.
        pose: The last pose `(tokens, batch, 15)`: local and global rotation, and the tip's position.
        axes: The last global rotations `(tokens, 3, 3, batch)`.
        last: The last local rotations of the whole skeleton `(batch, joints, 4)`.
    """

    turning: Tensor
    spin: Tensor
    speed: Tensor
    pose: Tensor
    axes: Tensor
    last: Tensor


def by_component(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Applies `function` to each component of `(..., size)`. XLA then never stores them side by side."""
    return vector([function(part) for part in ops.unstack(values, axis=-1)])


def quaternions(rotations: Tensor) -> Tensor:
    """Rotation vectors `(batch, frames, joints, 3)` -> `(joints, frames, batch, 4)`."""
    return g.rotvec_to_quat(vector(ops.unstack(ops.transpose(rotations))))


def combine_rows(weights: np.ndarray, values: Tensor) -> Tensor:
    """A constant matrix times the first axis of `values`, whose last axis alone may be unknown."""
    flat = ops.matmul(weights.astype("float32"), ops.reshape(values, (values.shape[0], -1)))
    return ops.reshape(flat, (len(weights), *values.shape[1:-1], -1))


def thinning(last: int, gaps: int) -> np.ndarray:
    """Whole numbers from 0 to `last`, with at most `gaps` gaps: of one at first, and then ever wider."""
    steps = np.arange(min(gaps, last) + 1)
    return steps + np.round((last - steps[-1]) * (steps / max(steps[-1], 1)) ** _THINNING_POWER).astype(int)


class Body:
    """A spec's tokens: the root, then each other modelled joint.

    Args:
        spec: The skeleton and window.
        intervals: How many velocities a token sees. The newest span one frame each, and older ones ever more.
    """

    def __init__(self, spec: Spec, intervals: int) -> None:
        skeleton = spec.skeleton
        self.spec = spec
        self.joints = (spec.root, *spec.modelled_without_root)
        self.parents = tree.subtree_parents(skeleton.parents, self.joints)
        self.is_root = (np.arange(len(self.joints)) == 0).astype("float32")
        self.size = mean_reach(skeleton, spec.root)

        self.lags = thinning(spec.seed_frames - 1, intervals)
        # A bone's tip is the mean of its children, or the joint itself if it has none.
        children = np.equal.outer(self.joints, skeleton.parents)
        tips = np.where(children.any(axis=1, keepdims=True), children, np.eye(spec.joints)[list(self.joints)])
        self._tips = tips / tips.sum(axis=1, keepdims=True) * (1 - self.is_root[:, None])
        # Two matrices over the tokens: one takes each parent's value off, and its inverse sums down from the root.
        self._less_parent = np.eye(len(self.joints)) - np.equal.outer(self.parents, range(len(self.joints)))
        self._down_the_chain = np.linalg.inv(self._less_parent) * (1 - self.is_root)

    def _kinematics(self, quats: Tensor) -> tuple[Tensor, Tensor]:
        """`(joints, frames, batch, 4)` -> `(tokens, 3, 3, frames, batch)`, and `(joints, 3, frames, batch)`."""
        spec, frames = self.spec, quats.shape[1]
        local = ops.reshape(ops.stack(entries(g.quat_to_rotmat(quats), "rotmats"), axis=1), (spec.joints, 3, 3, -1))
        moves = (np.arange(spec.joints) != spec.root).astype("float32")[:, None, None, None]
        local = local * moves + (1 - moves) * np.eye(3, dtype="float32")[..., None]
        bones = (np.array(spec.skeleton.offsets)[..., None] / self.size).astype("float32")
        turns, places = chain(local, spec.skeleton.parents, bones)
        return (
            ops.reshape(ops.take(turns, self.joints, axis=0), (len(self.joints), 3, 3, frames, -1)),
            ops.reshape(places, (spec.joints, 3, frames, -1)),
        )

    def heading(self, last: Tensor) -> Tensor:
        """The root's rotation in the world `(batch, 1, 4)`, from a pose `(batch, joints, 4)`."""
        quat = last[:, self.spec.root]
        for joint in tree.ancestors(self.spec.skeleton.parents)[self.spec.root]:
            quat = g.quat_multiply(last[:, joint], quat)
        return quat[:, None]

    def observe(self, rotations: Tensor, root_positions: Tensor = None) -> Observation:
        """Measures a seed. Without root positions the root seems to stand still."""
        frames = (self.spec.seed_frames - 1 - self.lags).tolist()  # The newest first.
        rates = (self.spec.fps / np.diff(self.lags)).astype("float32")[:, None]  # One over each interval's seconds.
        quats = quaternions(ops.take(rotations, frames, axis=1))
        turns, places = self._kinematics(quats)
        last = g.rotvec_to_quat(rotations[:, -1])

        turning = self._turning(quats, rates)
        in_body_frame = sum(turns[:, :, axis, :-1] * turning[axis][:, None] for axis in range(3))
        spin = combine_rows(self._down_the_chain, in_body_frame)
        speed = _SPEED_SCALE * rates * combine_rows(self._tips, places[:, :, :-1] - places[:, :, 1:])
        if root_positions is not None:
            path = ops.take(root_positions, frames, axis=1)
            steps = g.quat_rotate(g.quat_conjugate(self.heading(last)), path[:, :-1] - path[:, 1:])
            velocity = self.is_root[:, None, None, None] * (ops.transpose(steps) * rates / self.size)
            spin = spin + velocity
            speed = speed + velocity

        axes = turns[:, :, :, 0]
        local_rotation = g.rotmat_to_sixd(g.quat_to_rotmat(self._own(last))) * (1 - self.is_root[:, None, None])
        global_rotation = g.rotmat_to_sixd(ops.transpose(axes, (0, 3, 1, 2)))
        tip = ops.transpose(combine_rows(self._tips, places[:, :, 0]), (0, 2, 1))
        pose = ops.concatenate([local_rotation, global_rotation, tip], axis=-1)
        return Observation(ops.stack(turning, axis=1), spin, speed, pose, axes, last)

    def _turning(self, quats: Tensor, rates: np.ndarray) -> list[Tensor]:
        """The three components `(tokens, intervals, batch)` of each token's angular velocity against its parent."""
        own = by_component(lambda part: ops.take(part, self.joints, axis=0), quats)
        older = by_component(lambda part: part[:, 1:], own)
        newer = by_component(lambda part: part[:, :-1], own)
        *axial, w = ops.unstack(g.quat_multiply(g.quat_conjugate(older), newer), axis=-1)
        return [part * ops.where(w < 0, -2.0, 2.0) * rates for part in axial]  # 2 sin(a / 2) serves for the angle a.

    def _own(self, last: Tensor) -> Tensor:
        """The tokens' part of a pose: `(batch, joints, 4)` -> `(tokens, batch, 4)`."""
        return ops.transpose(ops.take(last, self.joints, axis=1), (1, 0, 2))

    def move(self, observed: Observation, turning: Tensor, spin: Tensor, basis: np.ndarray) -> tuple[Tensor, Tensor]:
        """Applies predicted velocities, each `(3, tokens, terms, batch)` in a `basis` `(frames, terms)` of integrals.

        A joint's spin less its parent's, seen from its own axes, adds to its turning. So the network may aim a bone in
        the body's frame without having to undo what it did further up the chain.

        Returns:
            Local rotations `(tokens, frames, batch, 4)`, and the root's displacement in the world `(batch, frames, 3)`.
        """
        against_parent = [combine_rows(self._less_parent * (1 - self.is_root), part) for part in ops.unstack(spin)]
        half_angles = []
        for axis, part in enumerate(ops.unstack(turning)):
            total = part + sum(observed.axes[:, row, axis, None] * against_parent[row] for row in range(3))
            half_angles.append(ops.einsum("fk,tkb->tfb", basis / 2, total))
        scale = ops.rsqrt(
            1 + sum(half * half for half in half_angles)
        )  # A unit quaternion without sines, which are slow.
        change = vector([*(half * scale for half in half_angles), scale])
        quats = g.quat_multiply(by_component(lambda part: part[:, None], self._own(observed.last)), change)
        path = self.size * ops.einsum("fk,ckb->bfc", basis, spin[:, 0])
        return quats, g.quat_rotate(self.heading(observed.last), path)

    def places(self, observed: Observation, quats: Tensor) -> Tensor:
        """All joints' positions `(joints, 3, frames, batch)` for tokens' rotations `(tokens, frames, batch, 4)`."""
        held = ops.unstack(ops.transpose(observed.last)[:, :, None] + ops.zeros((quats.shape[1], 1)))
        index = tree.merge_index(self.joints, self.spec.joints)
        parts = [ops.take(ops.concatenate(pair), index, axis=0) for pair in zip(ops.unstack(quats, axis=-1), held)]
        return self._kinematics(vector(parts))[1]
