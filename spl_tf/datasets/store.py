"""Clips packed into one memory-mapped array, from which windows are cut. It needs no TensorFlow."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spl_tf import fields, files
from spl_tf.errors import SplError
from spl_tf.geometry import Mirror, canonical_rotvec
from spl_tf.geometry.interpolation import lerp, lerp_rotvecs
from spl_tf.specs import Spec

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")


@dataclasses.dataclass(frozen=True)
class Clip:
    """One recording, at its dataset's stored frame rate.

    Attributes:
        name: Unique in the dataset, such as "S5/walking_1".
        split: One of `SPLITS`.
        rotations: Local rotation vectors `(frames, joints, 3)`.
        root_positions: World positions `(frames, 3)` of the spec's root joint.
        source_fps: The frame rate of the file that it came from.
        action: An index into the spec's actions, or -1.
    """

    name: str
    split: str
    rotations: np.ndarray
    root_positions: np.ndarray
    source_fps: float
    action: int = -1


@dataclasses.dataclass(frozen=True)
class Description:
    """What a dataset is, apart from its clips.

    Attributes:
        name: The dataset's name, as `load_dataset` takes it.
        spec: The spec that its models have by default.
        stored_fps: The frame rate of its clips, which may be above the spec's.
        protocol: Its default protocol.
        mirror: Its left-right symmetry, if it has one.
        notes: What was decided while preparing it, one sentence each.
        left_out: Why each file that gave no clip was left out, by name.
        fingerprint: Changes whenever the clips, their splits or the spec do.
    """

    name: str
    spec: Spec
    stored_fps: float
    protocol: str = "default"
    mirror: Mirror | None = None
    notes: tuple[str, ...] = ()
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)
    fingerprint: str = ""

    @classmethod
    def from_dict(cls, values: dict) -> "Description":
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        spec, mirror = Spec.from_dict(values["spec"]), values["mirror"] and Mirror(**values["mirror"])
        return cls(**{**values, "spec": spec, "mirror": mirror, "notes": tuple(values["notes"])})


@dataclasses.dataclass(frozen=True)
class Entry:
    """Where a clip lies in the packed frames."""

    name: str
    split: str
    start: int
    frames: int
    source_fps: float
    action: int

    @property
    def rows(self) -> slice:
        """Its rows of the packed frames."""
        return slice(self.start, self.start + self.frames)


def data_root(data_dir: files.PathLike | None) -> Path:
    """The folder for prepared data, by TFDS's rule but without importing it."""
    return Path(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser().resolve()


def pack(description: Description, clips: Iterable[Clip], folder: files.PathLike) -> None:
    """Writes clips to `folder`, holding one in memory at a time. The folder appears whole or not at all.

    A description that has no fingerprint gets a hash of all that is written.
    """
    entries, start, contents = [], 0, hashlib.sha256()
    with files.staged(folder) as draft:
        draft.mkdir()
        with (draft / "frames.f32").open("wb") as out:
            for clip in clips:
                rows = np.concatenate([canonical_rotvec(clip.rotations), clip.root_positions[:, None]], axis=1)
                out.write(data := rows.astype("<f4").tobytes())
                contents.update(data)
                entries.append(Entry(clip.name, clip.split, start, len(rows), float(clip.source_fps), int(clip.action)))
                start += len(rows)
        if not start:
            raise SplError(f"The {description.name} dataset has no frames.")
        described = dataclasses.asdict(description)
        listed = [dataclasses.asdict(entry) for entry in sorted(entries, key=lambda entry: entry.name)]
        contents.update(json.dumps([described["spec"], description.stored_fps, listed]).encode())
        described["fingerprint"] = description.fingerprint or contents.hexdigest()[:16]
        index = {"format_version": FORMAT_VERSION, "description": described, "clips": listed}
        files.write_json(draft / "index.json", index)


def unpack(folder: files.PathLike) -> tuple[Description, list[Entry], np.ndarray]:
    """Opens what `pack` wrote. The frames are `(frames, joints + 1, 3)`: rotations, then the root's position."""
    folder = Path(folder).expanduser()
    if not (folder / "index.json").is_file():
        raise SplError(f"{folder} is not a packed dataset: it has no index.json.")
    index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
    files.check_format(index["format_version"], FORMAT_VERSION, folder)
    description = Description.from_dict(index["description"])
    entries = [Entry(**entry) for entry in index["clips"]]
    shape = (sum(entry.frames for entry in entries), description.spec.joints + 1, 3)
    if (folder / "frames.f32").stat().st_size != 4 * np.prod(shape):
        raise SplError(f"{folder} is damaged: frames.f32 does not hold {shape[0]} frames. Delete it and prepare again.")
    return description, entries, np.asarray(np.memmap(folder / "frames.f32", "<f4", "r", shape=shape))


def read(frames: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The fields at `rows` of the packed frames, interpolated where a row is not whole."""
    return {fields.ROTATIONS: lerp_rotvecs(frames[:, :-1], rows), fields.ROOT_POSITIONS: lerp(frames[:, -1], rows)}
