"""The geometry around the network: what it sees of a seed, and how its turns become points and rotations.

All is in the seed's last facing: z is up, and the root's sideways axis lies over x. Lengths are in body sizes. A vector
is a list of its three components, each with the batch last, which lets XLA vectorise over the batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf import rigs
from spl_tf.errors import SplError
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, entries, vector
from spl_tf.geometry.kinematics import chain
from spl_tf.models.fast_spl.body import by_component, combine_rows, quaternions, thinning
from spl_tf.specs import Spec

Vector = list[Tensor]

_SMOOTHING = 1e-8  # Under a square root, it keeps the gradient finite at zero.
_SHORTEST = 1e-6  # A shorter bone has no direction.


class Observation(NamedTuple):
    """A seed as the tokens see it. Velocities are per second, newest first.

    Attributes:
        spin: The angular velocity of each token's longest bone, `(tokens, batch, 3, intervals)`.
        speed: The velocity of that bone's tip against the root, in the same shape.
        pose: The bone's last direction and its tip's last place, `(tokens, batch, 6)`.
    """

    spin: Tensor
    speed: Tensor
    pose: Tensor


class Moves(NamedTuple):
    """Futures, as changes from the last pose. A turn is its axis times the tangent of a quarter of its angle.

    Attributes:
        turns: Each token's turn in the facing frame, with components `(tokens, frames, samples, batch)`.
        yaw: The turn of the whole body about z that follows those, `(frames, samples, batch)`.
        travel: The root's displacement, with components `(frames, samples, batch)`.
    """

    turns: Vector
    yaw: Tensor
    travel: Vector


def length(x: Vector, smoothing: float = _SMOOTHING) -> Tensor:
    """The Euclidean norm, with a finite gradient at zero."""
    return ops.sqrt(sum(part * part for part in x) + smoothing)


def _cross(a: Vector, b: Vector) -> Vector:
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def _quaternion(turn: Vector) -> tuple[Vector, Tensor]:
    """The vector and the scalar part of a turn's unit quaternion. It needs no sines, which are slow."""
    scale = 2 / (1 + sum(part * part for part in turn))
    return [scale * part for part in turn], scale - 1


def _turned(x: Vector, turn: Vector) -> Vector:
    axial, w = _quaternion(turn)
    once = _cross(axial, x)
    return [part + 2 * (w * first + second) for part, first, second in zip(x, once, _cross(axial, once))]


def _yawed(x: Vector, yaw: Tensor) -> Vector:
    (half_sine,), half_cosine = _quaternion([yaw])
    cosine, sine = 1 - 2 * half_sine * half_sine, 2 * half_sine * half_cosine
    return [cosine * x[0] - sine * x[1], sine * x[0] + cosine * x[1], x[2]]


def _times(rows: Sequence[Vector], x: Vector) -> Vector:
    """A matrix, given as its three rows, times a vector."""
    return [sum(entry * part for entry, part in zip(row, x)) for row in rows]


class Bones:
    """The bones between a spec's root and some of its joints, and the tokens: the joints that turn those bones.

    Args:
        spec: The skeleton and window.
        points: The joints whose places are seen and learnt; by default all below the root.
        intervals: How many velocities a token sees. The newest span one frame each, and older ones ever more.

    Attributes:
        joints: The tokens' joints, the root first.
        frames: The seed's frames that are read, newest first.
        size: The body's size in the skeleton's unit.
    """

    def __init__(self, spec: Spec, points: Sequence[int] | None, intervals: int) -> None:
        parents, above = spec.skeleton.parents, tree.ancestors(spec.skeleton.parents)
        below_root = [joint for joint in range(spec.joints) if spec.root in above[joint]]
        points = below_root if points is None else [joint for joint in points if joint != spec.root]
        if not points or not set(points) <= set(below_root):
            raise SplError(f"`points` must be some of the joints below the root, {below_root}, but is {points}.")
        ends = [joint for joint in below_root if any(joint in (point, *above[point]) for point in points)]
        carriers = [next(joint for joint in above[end] if joint in (spec.root, *spec.modelled)) for end in ends]
        self.spec, self.size = spec, rigs.mean_reach(spec.skeleton, spec.root)
        self.joints = (spec.root, *sorted(set(carriers) - {spec.root}))
        lags = thinning(spec.seed_frames - 1, intervals)
        self.frames = (spec.seed_frames - 1 - lags).tolist()
        self._rates = (spec.fps / np.diff(lags)).astype("float32")[:, None]

        # Forward kinematics needs only the joints that hold a bone, and those above them.
        self._chain = sorted({joint for end in ends for joint in above[end]})
        self._holders = [self._chain.index(parents[end]) for end in ends]
        self._tokens = [self._chain.index(joint) for joint in self.joints]
        self._offsets = np.array(spec.skeleton.offsets)[ends] / self.size
        # The rest are matrices with a row or a column for each bone.
        self._carried = np.equal.outer(carriers, self.joints)
        lengths = np.linalg.norm(self._offsets, axis=1)
        longest = np.argmax(np.where(self._carried.T, lengths, -1), axis=1)
        down_the_tree = np.array([[bone in (end, *above[end]) for bone in ends] for end in ends])
        self._to_points = down_the_tree[[ends.index(point) for point in points]]
        self._to_tips = down_the_tree[longest]
        self._to_directions = np.eye(len(ends))[longest] / np.maximum(lengths[longest, None], _SHORTEST)
        self._across = np.eye(3)[np.argmin(np.abs(self._offsets[longest]), axis=1)]

    def axes(self, rotations: Tensor, shift: Tensor = None) -> tuple[list[Vector], list[Vector]]:
        """Forward kinematics, in the facing frame.

        Args:
            rotations: Rotation vectors `(batch, frames, joints, 3)`. The first frame is the seed's last.
            shift: Rotation vectors `(batch, 1, joints, 3)` that follow those of every frame.

        Returns:
            Two matrices as rows: the global rotations in the facing frame, with entries `(chain, frames, batch)`, and
            the rotation from the world to that frame, with entries `(batch,)`.
        """
        count, frames = len(self._chain), rotations.shape[1]
        quats = quaternions(ops.take(rotations, self._chain, axis=2))
        if shift is not None:
            quats = g.quat_multiply(quats, quaternions(ops.take(shift, self._chain, axis=2)))
        local = ops.reshape(ops.stack(entries(g.quat_to_rotmat(quats), "rotmats"), axis=1), (count, 3, 3, -1))
        parents = tree.subtree_parents(self.spec.skeleton.parents, self._chain)
        turns = ops.reshape(chain(local, parents, np.zeros((count, 3, 1), "float32"))[0], (count, 3, 3, frames, -1))
        columns = [ops.unstack(column, axis=1) for column in ops.unstack(turns, axis=2)]

        upright = rigs.upright(self.spec.up).tolist()
        sideways = columns[int(self.spec.up.endswith("x"))]
        x, y, _ = _times(upright, [part[self._tokens[0], 0] for part in sideways])
        x = x + ops.cast(x * x + y * y < _SMOOTHING, "float32")  # An axis that points straight up faces no way.
        cosine, sine = (part / length([x, y], 0.0) for part in (x, y))
        first = [cosine * a + sine * b for a, b in zip(*upright[:2])]
        second = [cosine * b - sine * a for a, b in zip(*upright[:2])]
        facing = [first, second, upright[2]]
        return [list(row) for row in zip(*(_times(facing, column) for column in columns))], facing

    def bones(self, axes: list[Vector]) -> Vector:
        """Each bone as a vector, `(bones, frames, batch)`."""
        return self._attached(axes, self._holders, self._offsets)

    def pointers(self, axes: list[Vector]) -> Vector:
        """A unit vector across each token's longest bone, which shows its twist: `(tokens, frames, batch)`."""
        return self._attached(axes, self._tokens, self._across)

    @staticmethod
    def _attached(axes: list[Vector], holders: list[int], offsets: np.ndarray) -> Vector:
        picked = [[ops.take(entry, holders, axis=0) for entry in row] for row in axes]
        return _times(picked, list(offsets.T.astype("float32")[..., None, None]))

    def points(self, bones: Vector) -> Vector:
        """Sums bones down the tree, to the points' places about the root."""
        return [combine_rows(self._to_points, part) for part in bones]

    def observe(self, bones: Vector) -> Observation:
        """Measures a seed from its bones at `frames`."""
        directions = [combine_rows(self._to_directions, part) for part in bones]
        tips = [combine_rows(self._to_tips, part) for part in bones]
        spin = _cross([part[:, 1:] for part in directions], [part[:, :-1] for part in directions])
        speed = [part[:, :-1] - part[:, 1:] for part in tips]
        pose = ops.stack([part[:, 0] for part in (*directions, *tips)], axis=-1)
        return Observation(self._per_second(spin), self._per_second(speed), pose)

    def _per_second(self, steps: Vector) -> Tensor:
        return ops.transpose(ops.stack(steps) * self._rates, (1, 3, 0, 2))

    def in_facing(self, places: Tensor, facing: list[Vector]) -> Vector:
        """The root's world `places` `(batch, frames, 3)` against the first of them, as `(frames, batch)`."""
        return _times(facing, ops.unstack(ops.transpose(places - places[:, :1]) / self.size))

    def root_velocity(self, path: Vector) -> Tensor:
        """`(batch, 3, intervals)`, from what `in_facing` gives at `frames`."""
        return self._per_second([(part[:-1] - part[1:])[None] for part in path])[0]

    def moved_points(self, last: Vector, moves: Moves) -> Vector:
        """The points `(points, frames, samples, batch)` once the `last` bones `(bones, batch)` have turned."""
        turns = [combine_rows(self._carried, part) for part in moves.turns]
        return _yawed(self.points(_turned([part[:, None, None] for part in last], turns)), moves.yaw)

    def moved_pointers(self, last: Vector, moves: Moves) -> Vector:
        """The same for the `last` pointers `(tokens, batch)`."""
        return _yawed(_turned([part[:, None, None] for part in last], moves.turns), moves.yaw)

    def moved_rotations(self, last: Tensor, axes: list[Vector], moves: Moves) -> Tensor:
        """The tokens' rotation vectors `(batch, frames, tokens, 3)` in one sample, from the `last` pose's."""
        axial, w = _quaternion([part[:, :, 0] for part in moves.turns])
        own = vector([*axial, w])
        # A joint's local turn is its own less its parent's. The yaw cancels, except at the root, which has no parent.
        (sine,), cosine = _quaternion([moves.yaw[:, 0]])
        parents = np.equal.outer(tree.subtree_parents(self.spec.skeleton.parents, self.joints), range(len(self.joints)))
        is_root = (np.arange(len(self.joints)) == 0)[:, None, None]
        undone = g.quat_conjugate(by_component(lambda part: combine_rows(parents, part), own))
        yaw = [0.0, 0.0, sine, cosine]
        undone = vector([ops.where(is_root, *pair) for pair in zip(yaw, ops.unstack(undone, axis=-1))])
        *axial, w = ops.unstack(g.quat_multiply(undone, own), axis=-1)
        to_joint = [[ops.take(entry[:, :1], self._tokens, axis=0) for entry in column] for column in zip(*axes)]
        change = vector([*_times(to_joint, axial), w])
        quats = g.quat_multiply(quaternions(ops.take(last, self.joints, axis=2)), change)
        return ops.transpose(g.quat_to_rotvec(quats), (2, 1, 0, 3))

    def moved_root(self, facing: list[Vector], moves: Moves) -> Tensor:
        """The root's displacement in the world `(batch, frames, 3)`, in one sample."""
        to_world = [list(column) for column in zip(*facing)]
        return self.size * ops.transpose(ops.stack(_times(to_world, [part[:, 0] for part in moves.travel])))
