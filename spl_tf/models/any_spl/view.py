"""What the network sees of a history: lengths in body sizes, and axes that turn with the body.

Vectors have their three components on axis 2, after the batch and the points.
"""

import math
from typing import NamedTuple

import numpy as np

from spl_tf.geometry.arrays import Tensor, indicator, namespace
from spl_tf.models.any_spl.history import LAGS, THINNING_LAGS, TURN_LAGS, History
from spl_tf.models.any_spl.rhythm import AHEAD, PERIODS, find_rhythm

_RATES = 1 / np.diff(LAGS[THINNING_LAGS])
_ACCELERATIONS = 5
_RECENT = 6  # The newest intervals, which cover 0.2 s.
_EARLIER = 9  # These cover 0.47 s.
_STALE_SECONDS = 0.05
_ABSENT = 1e3  # Added to a height, it keeps a point from being the lowest.
NO_SIZE = 1e-6  # The size of a single point.
SERIES = len(_RATES) + _ACCELERATIONS
TURN_SERIES = TURN_LAGS - 1
FILTERED = 3 * SERIES + 2 * AHEAD
_GUESS_STEP = 3  # The network sees every third step of the rhythm's guesses. Its filters get them all.
FEATURES = 3 * (3 * SERIES + TURN_SERIES + 2 * AHEAD // _GUESS_STEP + 4) + 2 * PERIODS + len(THINNING_LAGS) + 13
RELATIONS = 8


class Tree(NamedTuple):
    """A tree of points as matrices, so that each window of a batch may have its own.

    Attributes:
        parent: `(batch or 1, points, points)`: row j marks the parent of j, and the root marks itself.
        chain: The same shape: row j marks j and all its ancestors.
        root: `(batch or 1, points)`.
    """

    parent: Tensor
    chain: Tensor
    root: Tensor

    @classmethod
    def of(cls, parents: Tensor) -> "Tree":
        """From whole numbers `(batch or 1, points)`, with one -1 for the root."""
        xp, count = namespace(parents), parents.shape[1]
        itself = np.eye(count, dtype=np.float32)
        root = indicator(parents < 0)
        parent = indicator(xp.equal(parents[..., None], np.arange(count, dtype=np.int32))) + root[..., None] * itself
        chain = xp.maximum(parent, itself)
        for _ in range(count.bit_length()):
            chain = xp.minimum(xp.matmul(chain, chain), 1.0)
        return cls(parent, chain, root)


class View(NamedTuple):
    """A seed in the body's terms.

    Attributes:
        features: `(batch, points, FEATURES)`.
        relations: `(batch, points, points, RELATIONS)`.
        velocities: `(batch, points, 3, FILTERED)`: each point's against the root and its parent, the root's,
            and the guesses from its rhythm.
        spins: `(batch, points, 3, TURN_SERIES)`.
        pace: `(batch, points)`, the recent speed in sizes a second, over steps so long that noise counts little.
        likeness: As in `Rhythm`.
        present: `(batch, points)`, 1 if the point was seen at all.
        last: The last world positions `(batch, points, 3)`.
        size: `(batch,)`, half of the longest path through the tree: about a metre for a person.
        facing: `(batch, 2)`, the body's x axis in the world.
    """

    features: Tensor
    relations: Tensor
    velocities: Tensor
    spins: Tensor
    pace: Tensor
    likeness: Tensor
    present: Tensor
    last: Tensor
    size: Tensor
    facing: Tensor

    def mean_pace(self) -> Tensor:
        """`(batch,)`, over the points that were seen."""
        xp = namespace(self.pace)
        return xp.sum(self.pace * self.present, axis=1) / xp.maximum(xp.sum(self.present, axis=1), 1.0)

    def regularity(self) -> Tensor:
        """`(batch,)`, from 0 to 1: how well the whole body's motion repeats."""
        xp = namespace(self.likeness)
        return xp.maximum(xp.max(self.likeness[:, 0, PERIODS:], axis=-1), 0.0)

    def to_world(self, vectors: Tensor) -> Tensor:
        """Turns `(batch, points, 3, n)` from the body's axes to the world's."""
        return turned(vectors, self.facing[:, 0], self.facing[:, 1])

    def to_body(self, vectors: Tensor) -> Tensor:
        """The inverse of `to_world`."""
        return turned(vectors, self.facing[:, 0], -self.facing[:, 1])


def turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turns `(batch, points, 3, n)` about z, by an angle for each window."""
    cos, sin = cos[:, None, None], sin[:, None, None]
    x, y, z = vectors[:, :, 0], vectors[:, :, 1], vectors[:, :, 2]
    return namespace(vectors).stack([cos * x - sin * y, sin * x + cos * y, z], axis=2)


def length(vectors: Tensor) -> Tensor:
    """`(batch, points, 3, ...)` -> `(batch, points, ...)`, with a finite gradient at zero."""
    x, y, z = vectors[:, :, 0], vectors[:, :, 1], vectors[:, :, 2]
    return namespace(vectors).sqrt(x * x + y * y + z * z + 1e-12)


def over_points(matrix: Tensor, values: Tensor) -> Tensor:
    """`matrix` `(batch or 1, rows, points)` times the points' axis of `values` `(batch, points, ...)`."""
    xp, (points, *rest) = namespace(matrix, values), values.shape[1:]
    flat = xp.matmul(matrix, xp.reshape(values, (-1, points, math.prod(rest))))
    return xp.reshape(flat, (-1, matrix.shape[1], *rest))


def observe(history: History, tree: Tree) -> View:
    """Measures a history."""
    xp, present = namespace(history.points), history.present
    root_path = over_points(tree.root[:, None], history.points)
    points = history.points - root_path[..., :1]
    bones = points - over_points(tree.parent, points)
    whole_bone = present * over_points(tree.parent, present)
    depth, along_tree = _tree_distances(xp.mean(length(bones[..., :_RECENT]), axis=-1) * whole_bone, tree)
    size = _size(points[..., 0], along_tree, present)
    along_tree, depth = along_tree / size[:, None, None], depth / size[:, None]
    points = points / size[:, None, None, None]
    facing = _facing(points, present)
    points = turned(points, facing[:, 0], -facing[:, 1])

    rhythm = find_rhythm(points - over_points(tree.root[:, None], points) * (1 - tree.root[..., None, None]), present)
    points, staleness = xp.take(points, THINNING_LAGS, axis=3), xp.take(history.staleness, THINNING_LAGS, axis=2)
    own = _series(points)
    against_parent = (own - over_points(tree.parent, own)) * whole_bone[..., None, None]
    of_root = over_points(tree.root[:, None], own)
    turns = turned(history.turns, facing[:, 0], -facing[:, 1])
    spins = (turns[..., :-1] - turns[..., 1:]) * _RATES[:TURN_SERIES]
    speeds = length(own)
    recent_speed = xp.mean(speeds[..., :_RECENT], axis=-1)
    pace = length(points[..., 0] - points[..., _RECENT]) + length(points[..., _RECENT] - points[..., _EARLIER])
    pace = pace / LAGS[THINNING_LAGS[_EARLIER]]

    pose = points[..., 0]
    bone = (pose - over_points(tree.parent, pose)) * whole_bone[..., None]
    children = xp.swapaxes(tree.parent * (1 - tree.root[..., None]), 1, 2) * present[:, None]
    child_count = xp.sum(children, axis=-1)
    onward = over_points(children, bone) / xp.maximum(child_count, 1.0)[..., None]
    to_tip = xp.max(xp.swapaxes(tree.chain, 1, 2) * along_tree, axis=-1)
    heights = points[:, :, 2] + _ABSENT * (1 - present[..., None])
    lowest = xp.min(heights, axis=1, keepdims=True)
    above_floor = points[:, :, 2, 0] - xp.min(lowest, axis=-1)
    roughness = xp.mean(speeds[..., -_ACCELERATIONS:], axis=-1)

    count = points.shape[1]
    series = [own - of_root, against_parent, of_root + 0 * own, spins / 4, rhythm.guesses[..., 1::_GUESS_STEP]]
    scalars = [
        depth,
        2 * to_tip,
        above_floor,
        xp.exp(-10 * xp.maximum(above_floor, 0.0)),
        points[:, :, 2, 0] - lowest[..., 0],
        tree.root + 0 * present,
        xp.minimum(child_count, 3.0) / 2,
        history.has_turns,
        present,
        *(xp.log(speed + 0.02) / 2 + 0.5 for speed in (speeds[..., 0], recent_speed, pace, roughness)),
    ]
    features = [
        _compressed(xp.concatenate([xp.reshape(part, (-1, count, 3 * part.shape[-1])) for part in series], axis=-1)),
        2 * pose,
        4 * bone,
        bone / (length(bone)[..., None] + 0.02),
        onward / (length(onward)[..., None] + 0.1),
        rhythm.likeness,
        2 * staleness / (staleness + _STALE_SECONDS),
        xp.stack(scalars, axis=-1),
    ]
    return View(
        features=xp.concatenate(features, axis=-1),
        relations=_relations(pose, depth, along_tree, tree),
        velocities=xp.concatenate([*series[:3], rhythm.guesses], axis=-1),
        spins=spins,
        pace=pace,
        likeness=rhythm.likeness,
        present=present,
        last=history.points[..., 0],
        size=size,
        facing=facing,
    )


def _tree_distances(bone_lengths: Tensor, tree: Tree) -> tuple[Tensor, Tensor]:
    """Along the bones: from each point to the root `(batch, points)`, and between any two `(batch, points, points)`."""
    xp = namespace(bone_lengths)
    on_chain = tree.chain * bone_lengths[:, None]
    depth = xp.sum(on_chain, axis=-1)
    shared = xp.matmul(on_chain, xp.swapaxes(tree.chain, 1, 2))
    return depth, depth[:, None] + depth[..., None] - 2 * shared


def _size(pose: Tensor, along_tree: Tensor, present: Tensor) -> Tensor:
    """Half of the longest path through the tree. Where lost points break the tree up, the pose's width stands in."""
    xp = namespace(pose)
    widths = length(pose[..., None] - xp.swapaxes(pose, 1, 2)[:, None]) * present[:, None] * present[..., None]
    return xp.maximum(xp.max(xp.maximum(along_tree, widths / 2), axis=(1, 2)) / 2, NO_SIZE)


def _facing(points: Tensor, present: Tensor) -> Tensor:
    """A horizontal direction `(batch, 2)` that turns with the body.

    It is square to the pose's widest horizontal direction, on the side where the limbs are and where the body goes.
    """
    xp = namespace(points)
    shares = present / xp.maximum(xp.sum(present, axis=1, keepdims=True), 1.0)
    x, y = points[:, :, 0, 0], points[:, :, 1, 0]
    mean_x, mean_y = (xp.sum(shares * part, axis=1, keepdims=True) for part in (x, y))
    x, y = x - mean_x, y - mean_y
    widest = xp.arctan2(xp.sum(shares * 2 * x * y, axis=1), xp.sum(shares * (x * x - y * y), axis=1) + 1e-12) / 2
    across = xp.stack([-xp.sin(widest), xp.cos(widest)], axis=-1)
    soon = xp.sum(shares[..., None] * (2 * points[:, :, :2, 0] - points[:, :, :2, _RECENT]), axis=1)
    return across * (2 * indicator(xp.sum(across * soon, axis=-1, keepdims=True) >= 0) - 1)


def _series(points: Tensor) -> Tensor:
    """Positions at the lags -> the velocities between them, and then the newest changes of velocity."""
    velocities = (points[..., :-1] - points[..., 1:]) * _RATES
    changes = velocities[..., :_ACCELERATIONS] - velocities[..., 1 : _ACCELERATIONS + 1]
    return namespace(points).concatenate([velocities, 3 * changes], axis=-1)


def _compressed(values: Tensor) -> Tensor:
    """Linear near zero and a square root far from it, so that both breathing and a kick are in range."""
    xp = namespace(values)
    return 5 * values / xp.sqrt(xp.sqrt(1 + 144 * values * values))


def _relations(pose: Tensor, depth: Tensor, along_tree: Tensor, tree: Tree) -> Tensor:
    """How each point stands to each other. An equal distance from the root pairs left with right."""
    xp = namespace(pose)
    in_space = length(pose[..., None] - xp.swapaxes(pose, 1, 2)[:, None])
    level = xp.exp(-15 * xp.abs(depth[:, None] - depth[..., None]))
    links = [tree.chain, xp.swapaxes(tree.chain, 1, 2), tree.parent, xp.swapaxes(tree.parent, 1, 2)]
    itself = np.eye(pose.shape[1], dtype=np.float32)
    return xp.stack([along_tree, 2 * in_space, level, *(link + 0 * level for link in (*links, itself))], axis=-1)
