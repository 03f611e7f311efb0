"""The TFDS builders. Importing this module registers them, so that `tfds.load` finds them by name.

A dataset's options are its `builder_kwargs`. An example is one whole clip, unless that is larger than a shard.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from spl_tf import fields
from spl_tf.datasets import store
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.places import places
from spl_tf.datasets.sources import SOURCES
from spl_tf.datasets.sources.base import VERSION, Source

# TFDS holds a shard in memory while it writes it. Its generator-based builder would hold a gigabyte, to shuffle it.
# It also makes six copies of each example, so none is larger than this.
_SHARD_BYTES = 16 * 2**20
_POSE_DOCS = {
    fields.ROTATIONS: "Local rotation vectors, in radians.",
    fields.POSITIONS: "World positions, with NaN for a point that was not seen.",
}
Examples = Iterator[tuple[str, dict[str, Any]]]


class ClipBuilder(tfds.core.dataset_builder.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes a source's packed clips as records, and its description as `info.metadata`."""

    VERSION = tfds.core.Version(VERSION)

    def __init__(
        self,
        *,
        data_dir: Any = None,
        version: Any = None,
        file_format: Any = None,
        origin: Source | None = None,
        **options: Any,
    ) -> None:
        self._origin = origin or SOURCES[self.name].create(**options)
        records, self._root = places(data_dir)
        config = tfds.core.BuilderConfig(name=self._origin.config)
        super().__init__(data_dir=records, config=config, version=version, file_format=file_format)
        # What TFDS pickles.
        self._original_state = {"data_dir": data_dir, "file_format": file_format, "origin": self._origin}

    @functools.cached_property
    def _data(self) -> Dataset:
        return Dataset(self._origin.pack(self._root))

    def _info(self) -> Any:
        floats = functools.partial(tfds.features.Tensor, dtype=np.float32, encoding="bytes")
        pose = self._origin.pose or self._data.spec.pose
        features = {
            "name": tfds.features.Text(),
            pose: floats(shape=(None, self._origin.joints, 3), doc=_POSE_DOCS[pose]),
            fields.ROOT_POSITIONS: floats(shape=(None, 3), doc="World positions of the spec's root joint."),
            "source_fps": floats(shape=(), dtype=np.float64, doc="The frame rate of the clip's file."),
            fields.ACTION: tfds.features.Scalar(np.int32, doc="An index into the spec's actions, or -1."),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self._origin.summary,
            homepage=self._origin.homepage,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
        )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        super()._download_and_prepare(dl_manager, download_config)
        self.info.metadata.update(json.loads(json.dumps(dataclasses.asdict(self._data.description))))

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Examples]]]:
        shards: dict[str, dict[int, list[store.Entry]]] = {}
        for split in store.SPLITS:
            written = 0
            for clip in itertools.chain.from_iterable(map(self._parts, self._data.clips(split))):
                shards.setdefault(split, {}).setdefault(written // _SHARD_BYTES, []).append(clip)
                written += self._data.frames[clip.rows].nbytes
        return {
            split: [functools.partial(self._examples, clips) for clips in groups.values()]
            for split, groups in shards.items()
        }

    def _parts(self, clip: store.Entry) -> Iterator[store.Entry]:
        """A clip in parts that fit in a shard. Each after the first is named by its first frame, as in "clip@9000"."""
        most = _SHARD_BYTES // self._data.frames[0].nbytes
        for first in range(0, clip.frames, most):
            name = f"{clip.name}@{first}" if first else clip.name
            yield dataclasses.replace(clip, name=name, start=clip.start + first, frames=min(most, clip.frames - first))

    def _examples(self, clips: list[store.Entry]) -> Examples:
        for clip in clips:
            rows = self._data.frames[clip.rows]
            labels = {"name": clip.name, "source_fps": clip.source_fps, fields.ACTION: clip.action}
            yield clip.name, {**labels, self._data.spec.pose: rows[:, :-1], fields.ROOT_POSITIONS: rows[:, -1]}

    def _log_download_bytes(self) -> None:
        """TFDS would print here."""

    def _log_download_done(self) -> None:
        """TFDS would print here."""


class Walkers(ClipBuilder):
    """Generated gaits, turns and gestures."""


class H36m(ClipBuilder):
    """Human3.6M."""


class Amass(ClipBuilder):
    """AMASS, and other files in its format."""


class Folder(ClipBuilder):
    """A folder of clips on any rig."""


BUILDERS = {builder.name: builder for builder in (Walkers, H36m, Amass, Folder)}
