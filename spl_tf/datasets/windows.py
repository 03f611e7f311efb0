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
from spl_tf.specs import Spec

Arrays = dict[str, np.ndarray]
Batch = tuple[Arrays, Arrays]


@dataclasses.dataclass(frozen=True)
class Augment:
    """Random changes to training windows.

    Attributes:
        mirror: Swap left and right in half of them, if the dataset has a mirror.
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
    """

    frames: np.ndarray
    spec: Spec
    starts: np.ndarray
    strides: np.ndarray
    actions: np.ndarray
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: slice | np.ndarray) -> "Windows":
        picked = {name: getattr(self, name)[which] for name in ("starts", "strides", "actions")}
        return dataclasses.replace(self, **picked)

    def cut(self, mirror: Mirror | None = None, reflect: np.ndarray | slice = slice(None)) -> Batch:
        """Reads `(seed, future)`, each a dict of arrays. A `mirror` is applied to the windows that `reflect` picks."""
        seed_frames = self.spec.seed_frames
        rows = self.starts[:, None] + self.strides[:, None] * np.arange(seed_frames + self.spec.horizon)
        whole = store.read(self.frames, rows)
        if mirror:
            picked = {name: values[reflect] for name, values in whole.items()}
            for name, values in fields.mirrored(picked, mirror).items():
                whole[name][reflect] = values
        seed, future = (
            {name: np.ascontiguousarray(values) for name, values in fields.cut_frames(whole, part).items()}
            for part in (slice(seed_frames), slice(seed_frames, None))
        )
        if self.spec.actions:
            seed[fields.ACTION] = self.actions.astype(np.int32)
        return seed, future


def frames_at(entry: Entry, stride: float) -> int:
    """How many frames a clip has when read at every `stride`-th row."""
    return math.floor((entry.frames - 1) / stride + 1e-9) + 1


def _long_enough(entries: Sequence[Entry], strides: Sequence[float], needed: int, split: str) -> dict[str, str]:
    """Returns why each clip that is too short is left out, and raises if all are."""
    lengths = [frames_at(entry, stride) for entry, stride in zip(entries, strides)]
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
        for first in range(0, frames_at(entry, stride) - piece + 1, hop)
    ]
    starts, steps, actions = map(np.array, zip(*picks))
    return Windows(frames, spec, starts, steps, actions, left_out)


class Sampler:
    """Random training batches, each a pure function of the seed and the step.

    Every stored row at which a window fits is an equally likely start, so data stored above the spec's rate is used in
    all its phases.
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
    ) -> None:
        self._frames, self._spec, self._stride, self._seed, self._augment = frames, spec, stride, seed, augment
        self._mirror = mirror if augment.mirror else None
        self._length = spec.seed_frames + spec.horizon
        short = _long_enough(entries, [stride] * len(entries), self._length, split)
        usable = [(entry.start, entry.frames - 1, entry.action) for entry in entries if entry.name not in short]
        self._starts, self._spans, self._actions = map(np.array, zip(*usable))
        self._ends = np.cumsum(np.floor(self._spans - stride * (self._length - 1) + 1e-6) + 1)
        self.batch_size = batch_size
        self.steps_per_pass = math.ceil(self._spans.sum() / stride / self._length / batch_size)

    def __call__(self, step: int) -> Batch:
        """The batch for `step`."""
        place, offset, speed, direction = np.random.default_rng([self._seed, step]).random((4, self.batch_size))
        clips = np.searchsorted(self._ends, place * self._ends[-1], side="right")
        spans, gaps = self._spans[clips], self._length - 1
        strides = np.minimum(self._stride * self._augment.speed ** (2 * speed - 1), spans / gaps)
        starts = self._starts[clips] + np.floor(offset * (np.floor(spans - strides * gaps + 1e-7) + 1))
        backwards = direction < self._augment.reverse
        starts, strides = np.where(backwards, starts + strides * gaps, starts), np.where(backwards, -strides, strides)
        windows = Windows(self._frames, self._spec, starts, strides, self._actions[clips])
        return windows.cut(self._mirror, slice(None, None, 2))
