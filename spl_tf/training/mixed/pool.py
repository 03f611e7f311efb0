"""The clips of several datasets as world points, from which windows on any of their rigs are cut alike."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from spl_tf import geometry as g
from spl_tf import rigs
from spl_tf.datasets import Dataset
from spl_tf.datasets.store import Entry
from spl_tf.errors import SplError
from spl_tf.fields import ROOT_POSITIONS, ROTATIONS
from spl_tf.geometry.arrays import normalize
from spl_tf.models.any_spl.body import body_of
from spl_tf.models.any_spl.placing import place
from spl_tf.models.any_spl.rigid import NO_TURN
from spl_tf.specs import Spec

_SHORTEST_SECONDS = 0.6
_FEWEST_POINTS = 3
_POSES = 256  # Enough to tell which way the hands, the feet and the head point.
_CHUNK_FRAMES = 20_000
# In body sizes:
_FOOT_HEIGHT, _SHIN = 0.2, 0.25  # A leaf that is this low, on a bone this long, is an ankle.
_TOE_AHEAD, _TOE_DOWN, _TIP = 0.15, 0.06, 0.1


@dataclasses.dataclass(frozen=True)
class Points:
    """The points that stand for a rig: its tokens, and then a tip on each of them that has no child.

    Attributes:
        tokens: The token that carries each point. The first is the root.
        offsets: `(points, 3)`, each point's place in that token's frame.
        parents: The tree of the points.
        heights: `(points,)`, how far above the root each usually is, in body sizes.
        size: Half of the longest path through the tokens.
    """

    tokens: list[int]
    offsets: np.ndarray
    parents: tuple[int, ...]
    heights: np.ndarray
    size: float


def has_enough(data: Dataset, split: str) -> bool:
    """Whether the rig is a body, and some clip is long enough for a window."""
    return len(body_of(data.spec).tokens) >= _FEWEST_POINTS and bool(_long_stretches(data, split))


def _long_stretches(data: Dataset, split: str) -> list[tuple[Entry, slice, int]]:
    """The stretches between glitches that can give a window: the clip, the rows and their number."""
    stretches = ((clip, rows, rows.stop - rows.start) for clip in data.clips(split) for rows in clip.stretches)
    return [stretch for stretch in stretches if stretch[2] > _SHORTEST_SECONDS * data.description.stored_fps]


def _placed(spec: Spec, rows: np.ndarray, offsets: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Packed frames -> the tokens' world positions, NaN where they are lost, and their world quaternions."""
    window = {spec.pose: rows[None, :, :-1], ROOT_POSITIONS: rows[None, :, -1]}
    points, seen, quats = place(spec, window, np.zeros((1, 1, 3), np.float32), offsets)
    if quats is None:
        points, quats = np.where(seen[..., None] > 0, points, np.nan), np.tile(NO_TURN, (*seen.shape, 1))
    return points[0][:, body_of(spec).tokens], quats[0][:, body_of(spec).tokens]


def _points(data: Dataset) -> Points:
    """Chooses the points. The tips give rigs without toes or fingers the points that other rigs have."""
    parents = (-1, *body_of(data.spec).token_tree.parent[0, 1:].argmax(axis=1).tolist())
    places, quats = _placed(data.spec, data.frames[:: len(data.frames) // _POSES + 1])
    bones, lengths = rigs.bones.bone_vectors(parents, places), rigs.bone_lengths(parents, places)
    size = rigs.body_size(parents, places, 0) / 2
    heights = rigs.bones.quantile(places[..., 2] - np.fmin.reduce(places[..., 2], axis=1, keepdims=True), 0.5) / size

    def usual(leaf: int, directions: np.ndarray) -> np.ndarray:
        return normalize(g.quat_rotate(g.quat_conjugate(quats[:, leaf]), directions).sum(axis=0))

    leaves = [token for token in range(1, len(parents)) if token not in parents and data.spec.pose == ROTATIONS]
    tips = []
    for leaf in leaves:
        onward, knee = usual(leaf, bones[:, leaf]), parents[leaf]
        if heights[leaf] < _FOOT_HEIGHT and lengths[leaf] > _SHIN * size:
            ahead = usual(leaf, normalize(bones[:, knee]) - normalize(bones[:, leaf]))
            tips.append(_TOE_AHEAD * normalize(ahead - onward * (ahead @ onward)) + _TOE_DOWN * onward)
        else:
            tips.append(onward * (_TIP if heights[leaf] > _FOOT_HEIGHT else _TIP / 3))
    offsets = size * np.vstack([np.zeros((len(parents), 3)), *tips])
    tokens = [*range(len(parents)), *leaves]
    return Points(tokens, offsets.astype(np.float32), (*parents, *leaves), heights[tokens] - heights[0], size)


def _rows(data: Dataset, points: Points, stretch: slice, offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Frames as `(frames, points, 7)`, in pieces: world positions in body sizes, then world quaternions."""
    for first in range(stretch.start, stretch.stop, _CHUNK_FRAMES):
        rows = data.frames[first : min(first + _CHUNK_FRAMES, stretch.stop)]
        places, quats = (part[:, points.tokens] for part in _placed(data.spec, rows, offsets))
        places = places + g.quat_rotate(quats, points.offsets)
        yield np.concatenate([places / points.size, quats], axis=-1, dtype=np.float32)


class Pool:
    """Clips of several datasets in one array, which is mapped from a temporary file and so may exceed the memory.

    A clip is parted at each glitch.

    Args:
        datasets: Each dataset, with the split to take and its weight: its share of the windows, up to a factor.

    Attributes:
        rows: `(rows, 7)`. A clip's point p in frame f is at `starts[clip] + f * counts[rigs[clip]] + p`.
        starts: With `frames`, `fps`, `rigs` and `shares`, one value for each clip.
        counts: The number of points of each rig.
        has_turns: Whether each rig has rotations.
        chains: `(rigs, points, points)`: row j marks point j and its ancestors.
        heights: `(rigs, points)`, as in `Points`.
        is_tip: `(rigs, points)`.
    """

    def __init__(self, datasets: Sequence[tuple[Dataset, str, float]]) -> None:
        all_points = [_points(data) for data, _, _ in datasets]
        clips, written = [], 0
        with tempfile.TemporaryFile() as file:
            for rig, ((data, split, weight), points) in enumerate(zip(datasets, all_points)):
                fps, usable = data.description.stored_fps, _long_stretches(data, split)
                if not usable:
                    raise SplError(f"The {split!r} split of {data} has no clip of over {_SHORTEST_SECONDS} s.")
                total = sum(frames for _, _, frames in usable)
                for clip, stretch, frames in usable:
                    clips.append((written, frames, fps, rig, weight * frames / total))
                    for rows in _rows(data, points, stretch, data.offsets(clip)):
                        file.write(rows.tobytes())
                    written += frames * len(points.tokens)
            file.flush()
            self.rows = np.asarray(np.memmap(file, np.float32, "r", shape=(written, 7)))
        self.starts, self.frames, self.fps, self.rigs, shares = map(np.array, zip(*clips))
        self.shares = shares / shares.sum()
        self.counts = np.array([len(points.tokens) for points in all_points])
        self.has_turns = np.array([data.spec.pose == ROTATIONS for data, _, _ in datasets])
        shape = (len(datasets), self.counts.max())
        self.chains, self.heights, self.is_tip = (
            np.zeros((*shape, shape[1]), bool),
            np.zeros(shape),
            np.zeros(shape, bool),
        )
        for rig, (points, count) in enumerate(zip(all_points, self.counts)):
            self.chains[rig, :count, :count] = rigs.subtrees(points.parents).T
            self.heights[rig, :count] = points.heights
            self.is_tip[rig, :count] = points.offsets.any(axis=-1)
