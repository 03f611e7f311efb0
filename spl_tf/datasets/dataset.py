"""A prepared dataset: its spec, its splits and their windows."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from spl_tf import files, rigs
from spl_tf.datasets import store
from spl_tf.datasets.windows import Augment, Batch, Sampler, Windows, fixed_windows
from spl_tf.errors import SplError, choose
from spl_tf.fingerprints import Fingerprints, matches
from spl_tf.specs import Spec


class Dataset:
    """Clips in three splits, read from a packed folder as they are needed. `load_dataset` makes one.

    A split is "train", "validation", "test", several joined by "+", or "all". A batch is `(seed, future)`. Both are
    dicts with "rotations" `(batch, frames, joints, 3)` and "root_positions" `(batch, frames, 3)`; where the data has
    action labels, the seed also has "action" `(batch,)`. Keypoints have "positions" `(batch, frames, points, 3)` and
    "seen" `(batch, frames, points)` in place of the first two.
    """

    def __init__(self, folder: files.PathLike) -> None:
        self.folder = folder
        self.description, self._entries, self.frames = store.unpack(folder)
        self.name = self.description.name
        self.spec = self.description.spec

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(self.clips(split))} {split}" for split in store.SPLITS)
        return f"Dataset({self.name!r}: {counts} clips)"

    def clips(self, split: str) -> list[store.Entry]:
        """The clips of a split, sorted by name."""
        known = {**{name: (name,) for name in store.SPLITS}, "all": store.SPLITS}
        wanted = {name for part in split.split("+") for name in choose(known, part, "split")}
        return [entry for entry in self._entries if entry.split in wanted]

    def with_splits(self, splits: Mapping[str, str]) -> "Dataset":
        """The dataset with only the clips that `splits` names, each in the split that it gives."""
        other = copy.copy(self)
        kept = (entry for entry in self._entries if entry.name in splits)
        other._entries = [dataclasses.replace(entry, split=splits[entry.name]) for entry in kept]
        return other

    def offsets(self, clip: store.Entry) -> np.ndarray:
        """A clip's own bones `(joints, 3)`. The spec has the usual ones."""
        return np.array(clip.offsets or self.spec.skeleton.offsets)

    @functools.cached_property
    def _fingerprints(self) -> dict[str, bytes]:
        return store.read_fingerprints(self.folder)

    def fingerprints(self, split: str) -> Fingerprints:
        """What a model that trains on `split` should remember of it."""
        return Fingerprints(frozenset(self._fingerprints[clip.name] for clip in self.clips(split)))

    def without(self, seen: Fingerprints, split: str = "all") -> tuple["Dataset", list[str]]:
        """The dataset less those clips of `split` that share motion with `seen`, and their names."""
        clips = self.clips(split) if seen else []
        pairs = matches([self._fingerprints[clip.name] for clip in clips], sorted(seen.clips)) if clips else set()
        names = {clips[number].name for number, _ in pairs}
        rest = {entry.name: entry.split for entry in self._entries if entry.name not in names}
        return self.with_splits(rest), sorted(names)

    def _match(self, spec: Spec) -> rigs.Match | None:
        """How the data's rig holds that of `spec`, or None if they are the same. Raises if it does not."""
        if spec.pose != self.spec.pose:
            raise SplError(f"The model or spec is for {spec.pose}, but the {self.name} data holds {self.spec.pose}.")
        return None if spec.skeleton == self.spec.skeleton else spec.find_in(self.spec.skeleton)

    def stride(self, spec: Spec) -> float:
        """Stored rows for each frame of `spec`. Raises unless the stored joints are the spec's, in its order."""
        if (match := self._match(spec)) and match.joints != list(range(self.spec.joints)):
            raise SplError(f"The {self.name} data has more joints than the spec, or has them in another order.")
        return self.description.stored_fps / spec.fps

    def sampler(
        self,
        split: str = "train",
        batch_size: int = 64,
        spec: Spec | None = None,
        augment: Augment | bool = False,
        seed: int = 0,
    ) -> Sampler:
        """A function from a step to a random batch of NumPy arrays. `augment=True` mirrors about half of them."""
        spec = spec or self.spec
        return Sampler(
            self.frames,
            self.clips(split),
            spec,
            self.description.stored_fps / spec.fps,
            split=split,
            batch_size=_positive(batch_size, "batch_size"),
            seed=seed,
            augment=augment if isinstance(augment, Augment) else Augment(mirror=augment),
            mirror=self.description.mirror,
            match=self._match(spec),
        )

    def fixed(self, split: str, spec: Spec | None = None, hop: int | None = None) -> Windows:
        """A window every `hop` frames (by default a seed's length), wherever one fits.

        Those that hold a glitch are left out and counted in `glitched`.
        """
        spec = spec or self.spec
        clips = self.clips(split)
        hop = spec.seed_frames if hop is None else _positive(hop, "hop")
        piece = spec.seed_frames + spec.horizon
        match, strides = self._match(spec), [self.description.stored_fps / spec.fps] * len(clips)
        windows = fixed_windows(self.frames, clips, spec, strides, hop, piece, split)
        return dataclasses.replace(windows, match=match).without_glitches(clips, split)

    def arrays(self, split: str, spec: Spec | None = None, hop: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The poses of a split's fixed windows, as NumPy `(seeds, futures)`."""
        seed, future = self.fixed(split, spec, hop).cut()
        return seed[self.spec.pose], future[self.spec.pose]

    def windows(
        self, split: str, batch_size: int = 64, spec: Spec | None = None, augment: Augment | bool = False, seed: int = 0
    ) -> Any:
        """A finite `tf.data.Dataset` of batches, about one pass over the split's frames.

        A split that names "train" gives random windows, and each pass over it goes on to the next steps. Any other
        gives the same fixed windows every time, and is never augmented. Its attribute `fingerprints` tells `fit` what
        it trains on.
        """
        if "train" in split.split("+"):
            sampler = self.sampler(split, batch_size, spec, augment, seed)
            count, passes = sampler.steps_per_pass, itertools.count()
            batches = as_tf_data(sampler, count, first=lambda: next(passes) * count, batch_size=batch_size)
        else:
            fixed = self.fixed(split, spec)
            count = -(-len(fixed) // _positive(batch_size, "batch_size"))
            batches = as_tf_data(lambda step: fixed[step * batch_size : (step + 1) * batch_size].cut(), count)
        batches.fingerprints = self.fingerprints(split)
        return batches


def as_tf_data(
    batch_at: Callable[[int], Batch], count: int, first: Callable[[], int] = int, batch_size: int | None = None
) -> Any:
    """`count` batches as a `tf.data.Dataset`. Each pass starts at step `first()`.

    Without a `batch_size` the batch axis is left open, so that a smaller last batch causes no new trace.
    """
    import tensorflow as tf

    example = batch_at(0)
    arrays = tf.nest.flatten(example)

    def steps(_: Any) -> Iterable[Any]:
        start = tf.reshape(tf.numpy_function(lambda: np.int64(first()), [], tf.int64), ())
        return tf.data.Dataset.range(start, start + count)

    def read(step: Any) -> Any:
        flat = tf.numpy_function(lambda at: tf.nest.flatten(batch_at(int(at))), [step], [a.dtype for a in arrays])
        shaped = [tf.ensure_shape(tensor, (batch_size, *array.shape[1:])) for tensor, array in zip(flat, arrays)]
        return tf.nest.pack_sequence_as(example, shaped)

    untraced = tf.autograph.experimental.do_not_convert
    batches = tf.data.Dataset.range(1).flat_map(untraced(steps)).map(untraced(read))
    # There is nothing to tune. The tuner's thread can also miss the end of a pass, which then hangs for up to a minute.
    options = tf.data.Options()
    options.autotune.enabled = False
    return batches.apply(tf.data.experimental.assert_cardinality(count)).prefetch(2).with_options(options)


def _positive(value: int, name: str) -> int:
    if value < 1:
        raise SplError(f"`{name}` must be at least 1, but is {value}.")
    return value
