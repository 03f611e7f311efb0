"""Which windows to cut from packed clips, and the cutting: plain index arithmetic in NumPy."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from spl_tf import fields
from spl_tf.datasets import store
from spl_tf.datasets.store import Entry
from spl_tf.errors import SplError
from spl_tf.geometry import Mirror
from spl_tf.geometry.interpolation import frame_count
from spl_tf.rigs import Match
from spl_tf.specs import Spec

Arrays = dict[str, np.ndarray]
Batch = tuple[Arrays, Arrays]


@dataclasses.dataclass(frozen=True)
class Augment:
    """Random changes to training windows.

    Attributes:
        mirror: Swap left and right in each with even odds, if the dataset has a mirror.
        reverse: The share that is played backwards.
        speed: Play each at a rate between 1 / speed and speed.
    """

    mirror: bool = False
    reverse: float = 0.0
    speed: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.reverse <= 1 and self.speed >= 1):
            raise SplError(f"`reverse` must be from 0 to 1 and `speed` at least 1, but got {self}.")


@dataclasses.dataclass(frozen=True)
class Windows:
    """A list of windows into packed frames; slicing it gives another. Nothing is read until `cut`.

    Attributes:
        frames: The packed frames, `(frames, joints + 1, 3)`.
        spec: Gives the number of seed frames and targets.
        starts: Each window's first row in `frames`.
        strides: Rows from one frame to the next; negative plays backwards, and a fraction interpolates.
        actions: Each window's label, or -1.
        left_out: Why each clip that gave no window was left out, by name.
        glitched: How many more windows there would be, but that they hold a glitch.
        match: How the frames' rig holds the spec's, if they differ in joints or size.
    """

    frames: np.ndarray
    spec: Spec
    starts: np.ndarray
    strides: np.ndarray
    actions: np.ndarray
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)
    glitched: int = 0
    match: Match | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: slice | np.ndarray) -> "Windows":
        picked = {name: getattr(self, name)[which] for name in ("starts", "strides", "actions")}
        return dataclasses.replace(self, **picked)

    def cut(self, mirror: Mirror | None = None, reflect: np.ndarray | slice = slice(None)) -> Batch:
        """Reads `(seed, future)`, each a dict of arrays. A `mirror` is applied to the windows that `reflect` picks."""
        seed_frames = self.spec.seed_frames
        rows = self.starts[:, None] + self.strides[:, None] * np.arange(seed_frames + self.spec.horizon)
        whole = store.read(self.frames, rows, self.spec.pose)
        if mirror:
            picked = {name: values[reflect] for name, values in whole.items()}
            for name, values in fields.mirrored(picked, mirror).items():
                whole[name][reflect] = values
        if self.match:
            whole = {name: matched(name, values, self.match) for name, values in whole.items()}
        seed, future = (
            {name: np.ascontiguousarray(values) for name, values in fields.cut_frames(whole, part).items()}
            for part in (slice(seed_frames), slice(seed_frames, None))
        )
        if self.spec.actions:
            seed[fields.ACTION] = self.actions.astype(np.int32)
        return seed, future

    def without_glitches(self, entries: Sequence[Entry], split: str) -> "Windows":
        """Those that hold no glitch of `entries`, with the others counted. Raises if none is left."""
        steps = np.sort([entry.start + step for entry in entries for step in entry.glitches])
        ends = self.starts + self.strides * (self.spec.seed_frames + self.spec.horizon - 1)
        first, last = np.sort(np.round([self.starts, ends], 6), axis=0)
        sound = np.searchsorted(steps, np.floor(first)) == np.searchsorted(steps, np.ceil(last))
        if not sound.any():
            raise SplError(f"The {split!r} split has no windows: each of its {len(self)} holds a glitch.")
        return dataclasses.replace(self[sound], glitched=int((~sound).sum()))


def matched(name: str, values: np.ndarray, match: Match) -> np.ndarray:
    """A field's values on the wanted rig: its joints, at its size."""
    axes = fields.FIELDS[name].axes
    if "joints" in axes:
        values = np.take(values, match.joints, axis=1 + axes.index("joints"))
    return values / match.scale if name in (fields.POSITIONS, fields.ROOT_POSITIONS) else values


def _long_enough(entries: Sequence[Entry], strides: Sequence[float], needed: int, split: str) -> dict[str, str]:
    """Returns why each clip that is too short is left out, and raises if all are."""
    lengths = [frame_count(entry.frames, stride) for entry, stride in zip(entries, strides)]
    if max(lengths, default=0) < needed:
        found = f"the longest of its {len(entries)} clips has {max(lengths)}" if entries else "it has no clips"
        raise SplError(f"The {split!r} split has no windows: one needs {needed} frames, and {found}.")
    return {
        entry.name: f"too short: {length} frames, and a window needs {needed}"
        for entry, length in zip(entries, lengths)
        if length < needed
    }


def fixed_windows(
    frames: np.ndarray, entries: Sequence[Entry], spec: Spec, strides: Sequence[float], hop: int, piece: int, split: str
) -> Windows:
    """A window every `hop` frames of each clip, wherever `piece` frames fit. `strides` has one value a clip."""
    left_out = _long_enough(entries, strides, piece, split)
    picks = [
        (entry.start + first * stride, stride, entry.action)
        for entry, stride in zip(entries, strides)
        for first in range(0, frame_count(entry.frames, stride) - piece + 1, hop)
    ]
    starts, steps, actions = map(np.array, zip(*picks))
    return Windows(frames, spec, starts, steps, actions, left_out)


class Sampler:
    """Random training batches, each a pure function of the seed and the step.

    Every stored row at which a window fits without a glitch is an equally likely start, so data stored above the spec's
    rate is used in all its phases.
    """

    def __init__(
        self,
        frames: np.ndarray,
        entries: Sequence[Entry],
        spec: Spec,
        stride: float,
        *,
        split: str,
        batch_size: int,
        seed: int,
        augment: Augment,
        mirror: Mirror | None,
        match: Match | None = None,
    ) -> None:
        self._frames, self._spec, self._stride, self._seed, self._augment = frames, spec, stride, seed, augment
        self._mirror = mirror if augment.mirror else None
        self._length = spec.seed_frames + spec.horizon
        self._match = match
        _long_enough(entries, [stride] * len(entries), self._length, split)
        stretches = [
            (rows.start, rows.stop - rows.start - 1, entry.action) for entry in entries for rows in entry.stretches
        ]
        usable = [
            (start, span, action) for start, span, action in stretches if span / stride + 1e-9 >= self._length - 1
        ]
        if not usable:
            raise SplError(f"The {split!r} split has no windows: no {self._length} frames of it are free of glitches.")
        self._starts, self._spans, self._actions = map(np.array, zip(*usable))
        self._ends = np.cumsum(np.floor(self._spans - stride * (self._length - 1) + 1e-6) + 1)
        self.batch_size = batch_size
        self.steps_per_pass = math.ceil(self._spans.sum() / stride / self._length / batch_size)

    def __call__(self, step: int) -> Batch:
        """The batch for `step`."""
        place, offset, speed, direction, side = np.random.default_rng([self._seed, step]).random((5, self.batch_size))
        clips = np.searchsorted(self._ends, place * self._ends[-1], side="right")
        spans, gaps = self._spans[clips], self._length - 1
        strides = np.minimum(self._stride * self._augment.speed ** (2 * speed - 1), spans / gaps)
        starts = self._starts[clips] + np.floor(offset * (np.floor(spans - strides * gaps + 1e-7) + 1))
        backwards = direction < self._augment.reverse
        starts, strides = np.where(backwards, starts + strides * gaps, starts), np.where(backwards, -strides, strides)
        windows = Windows(self._frames, self._spec, starts, strides, self._actions[clips], match=self._match)
        return windows.cut(self._mirror, side < 0.5)
