"""The TFDS builders. Importing this module registers them, so that `tfds.load` finds them by name.

A dataset's options are its `builder_kwargs`. An example is one whole clip.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from spl_tf.datasets.loading import SOURCES, data_root
from spl_tf.datasets.source import VERSION, Part, Source, digest, progress
from spl_tf.datasets.store import SPLITS, Clip, Description

# TFDS holds a shard in memory while it writes it. Its generator-based builder would hold a gigabyte, to shuffle it.
_SHARD_BYTES = 64 * 2**20
Examples = Iterator[tuple[str, dict[str, Any]]]


class ClipBuilder(tfds.core.dataset_builder.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes a source's clips as records, and its description as `info.metadata`."""

    VERSION = tfds.core.Version(VERSION)

    def __init__(self, *, data_dir: Any = None, origin: Source | None = None, **options: Any) -> None:
        self._origin = origin or SOURCES[self.name].create(**options)
        super().__init__(data_dir=data_root(data_dir), config=tfds.core.BuilderConfig(name=self._origin.config))
        self._original_state = {"data_dir": data_dir, "origin": self._origin}  # What TFDS pickles.

    def _info(self) -> Any:
        floats = functools.partial(tfds.features.Tensor, dtype=np.float32, encoding="bytes")
        features = {
            "name": tfds.features.Text(),
            "rotations": floats(shape=(None, self._origin.joints, 3), doc="Local rotation vectors, in radians."),
            "root_positions": floats(shape=(None, 3), doc="World positions of the spec's root joint."),
            "source_fps": floats(shape=(), dtype=np.float64, doc="The frame rate of the clip's file."),
            "action": tfds.features.Scalar(np.int32, doc="An index into the spec's actions, or -1."),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self._origin.summary,
            homepage=self._origin.homepage,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
        )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        description, parts = self._origin.plan()
        self._shards = _shards(parts, 12 * (description.spec.joints + 1))
        self._ticks = iter(progress(parts, "Writing clips"))
        self._digests = [digest(description)]
        try:
            super()._download_and_prepare(dl_manager, download_config)
        finally:
            del self._ticks  # Closes the progress bar.
        description = dataclasses.replace(description, fingerprint=digest(self._digests)[:16])
        self.info.metadata.update(json.loads(json.dumps(dataclasses.asdict(description))))

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Examples]]]:
        return {
            split: [functools.partial(self._examples, shard) for shard in shards]
            for split, shards in self._shards.items()
        }

    def _examples(self, parts: list[Part]) -> Examples:
        for part in parts:
            next(self._ticks)
            for clip in part.make():
                arrays = {name: getattr(clip, name).astype(np.float32) for name in ("rotations", "root_positions")}
                plain = {"name": clip.name, "source_fps": clip.source_fps, "action": clip.action}
                self._digests.append(digest([clip.split, plain, *map(digest, arrays.values())]))
                yield clip.name, {**plain, **arrays}

    def _log_download_bytes(self) -> None:
        """TFDS would print here."""

    def _log_download_done(self) -> None:
        """TFDS would print here."""

    def description(self) -> Description:
        """What the prepared dataset is."""
        return Description.from_dict(dict(self.info.metadata))

    def clips(self) -> Iterator[Clip]:
        """Reads the prepared clips back, one at a time."""
        config = tfds.ReadConfig(
            try_autocache=False,
            skip_prefetch=True,
            interleave_cycle_length=1,
            num_parallel_calls_for_decode=1,
            num_parallel_calls_for_interleave_files=1,
            override_buffer_size=2**20,
        )
        for split in (split for split in SPLITS if split in self.info.splits):
            for example in self.as_dataset(split, read_config=config).as_numpy_iterator():
                yield Clip(**{**example, "name": example["name"].decode(), "split": split})


def _shards(parts: list[Part], frame_bytes: int) -> dict[str, list[list[Part]]]:
    """Each split's parts, in groups of about `_SHARD_BYTES`."""
    shards: dict[str, dict[int, list[Part]]] = {}
    written = dict.fromkeys(SPLITS, 0)
    for part in parts:
        shards.setdefault(part.split, {}).setdefault(written[part.split] // _SHARD_BYTES, []).append(part)
        written[part.split] += part.frames * frame_bytes
    return {split: list(groups.values()) for split, groups in shards.items()}


class Walkers(ClipBuilder):
    """Generated gaits, turns and gestures."""


class H36m(ClipBuilder):
    """Human3.6M."""


class Amass(ClipBuilder):
    """AMASS, and other files in its format."""


class Folder(ClipBuilder):
    """A folder of clips on any rig."""


BUILDERS = {builder.name: builder for builder in (Walkers, H36m, Amass, Folder)}
