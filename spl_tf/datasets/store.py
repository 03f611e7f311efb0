"""Clips packed into one memory-mapped array, from which windows are cut. It needs no TensorFlow."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from spl_tf import fields, files
from spl_tf.errors import SplError
from spl_tf.fingerprints import compress, expand, fingerprint
from spl_tf.geometry import Mirror, canonical_rotvec
from spl_tf.geometry.interpolation import lerp, lerp_rotvecs
from spl_tf.specs import Spec

FORMAT_VERSION = 2  # Version 1 had no keypoints, glitches, offsets of single clips or fingerprints.
SPLITS = ("train", "validation", "test")
_FINGERPRINTS = "fingerprints.xz"
_CHUNK_FRAMES = 2**14  # Converted at once, so that a long take needs little memory.


@dataclasses.dataclass(frozen=True)
class Recording:
    """One recording on its way into the store, at its dataset's stored frame rate.

    Attributes:
        name: Unique in the dataset, such as "S5/walking_1".
        split: One of `SPLITS`.
        poses: `(frames, joints, 3)`: local rotation vectors, or keypoints with NaN where they were not seen.
        root_positions: World positions `(frames, 3)` of the spec's root joint.
        source_fps: The frame rate of the file that it came from.
        action: An index into the spec's actions, or -1.
        glitches: The frames, in order, from which the step to the next is a fault of the recording.
        offsets: Its own bones `(joints, 3)`, if they are not the spec's.
        fingerprint: That of its poses, if it is known already.
    """

    name: str
    split: str
    poses: np.ndarray
    root_positions: np.ndarray
    source_fps: float
    action: int = -1
    glitches: tuple[int, ...] = ()
    offsets: np.ndarray | None = None
    fingerprint: bytes = b""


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
    """What the store knows of a `Recording`, and where its frames lie among the packed ones."""

    name: str
    split: str
    start: int
    frames: int
    source_fps: float
    action: int
    glitches: tuple[int, ...] = ()
    offsets: tuple[tuple[float, ...], ...] | None = dataclasses.field(default=None, repr=False)

    @property
    def rows(self) -> slice:
        """Its rows of the packed frames."""
        return slice(self.start, self.start + self.frames)

    @property
    def stretches(self) -> list[slice]:
        """Its rows, parted at each glitch."""
        return [slice(self.start + part.start, self.start + part.stop) for part in between(self.glitches, self.frames)]

    @classmethod
    def from_dict(cls, values: dict) -> "Entry":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        offsets = values.get("offsets") and tuple(map(tuple, values["offsets"]))
        return cls(**{**values, "glitches": tuple(values.get("glitches", ())), "offsets": offsets})


def between(glitches: Iterable[int], frames: int) -> list[slice]:
    """The stretches into which `glitches` part a clip."""
    return list(itertools.starmap(slice, itertools.pairwise([0, *(step + 1 for step in glitches), frames])))


def digest(value: object) -> str:
    """A hash of an array's values as float32, or of any other value's `repr`."""
    if isinstance(value, np.ndarray):
        return hashlib.sha256(np.add(value, 0, dtype="<f4", order="C").data).hexdigest()  # Adding 0 turns -0 into 0.
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def pack(description: Description, clips: Iterable[Recording], folder: files.PathLike) -> None:
    """Writes clips to `folder`, holding one in memory at a time. The folder appears whole or not at all.

    A description that has no fingerprint gets a hash of all that is written.
    """
    entries, start, pose = [], 0, description.spec.pose
    fingerprints: dict[str, bytes] = {}
    digests: dict[str, list[str]] = {}
    with files.staged(folder) as draft:
        draft.mkdir()
        with (draft / "frames.f32").open("wb") as out:
            for clip in clips:
                out.writelines(_rows(clip, pose))
                entries.append(_entry(clip, start))
                start += len(clip.poses)
                fingerprints[clip.name] = clip.fingerprint or fingerprint(clip.poses, description.stored_fps, pose)
                digests.setdefault(clip.split, []).append(_clip_digest(clip))
        if not start:
            raise SplError(f"The {description.name} dataset has no frames.")
        entries.sort(key=lambda entry: entry.name)
        (draft / _FINGERPRINTS).write_bytes(compress([fingerprints[entry.name] for entry in entries]).tobytes())
        described = dataclasses.asdict(description)
        described["fingerprint"] = description.fingerprint or _data_digest(description, digests.values())
        index = {"format_version": FORMAT_VERSION, "description": described, "clips": list(map(vars, entries))}
        files.write_json(draft / "index.json", index)


def _rows(clip: Recording, pose: str) -> Iterator[bytes]:
    for first in range(0, len(clip.poses), _CHUNK_FRAMES):
        poses, path = (values[first : first + _CHUNK_FRAMES] for values in (clip.poses, clip.root_positions))
        if pose == fields.ROTATIONS:
            poses = canonical_rotvec(poses.astype(np.float32))
        yield np.concatenate([poses, path[:, None]], axis=1, dtype="<f4").tobytes()


def _entry(clip: Recording, start: int) -> Entry:
    offsets = None if clip.offsets is None else tuple(map(tuple, clip.offsets.tolist()))
    source_fps, action = float(clip.source_fps), int(clip.action)
    return Entry(clip.name, clip.split, start, len(clip.poses), source_fps, action, clip.glitches, offsets)


# Run folders keep the result of the next two, so the same data must give the same hash in every release.
def _clip_digest(clip: Recording) -> str:
    labels = {"name": clip.name, "source_fps": clip.source_fps, fields.ACTION: clip.action}
    return digest([clip.split, labels, digest(clip.poses), digest(clip.root_positions), *clip.glitches])


def _data_digest(description: Description, splits: Iterable[list[str]]) -> str:
    text = ascii(description).replace(f", pose={fields.ROTATIONS!r}", "")
    return digest([hashlib.sha256(text.encode()).hexdigest(), *itertools.chain(*splits)])[:16]


def unpack(folder: files.PathLike) -> tuple[Description, list[Entry], np.ndarray]:
    """Opens what `pack` wrote. The frames are `(frames, joints + 1, 3)`: the pose, then the root's position."""
    folder = Path(folder).expanduser()
    if not (folder / "index.json").is_file():
        raise SplError(f"{folder} is not a packed dataset: it has no index.json.")
    index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
    files.check_format(index["format_version"], FORMAT_VERSION, folder)
    description = Description.from_dict(index["description"])
    entries = [Entry.from_dict(entry) for entry in index["clips"]]
    shape = (sum(entry.frames for entry in entries), description.spec.joints + 1, 3)
    if (folder / "frames.f32").stat().st_size != 4 * np.prod(shape):
        raise SplError(f"{folder} is damaged: frames.f32 does not hold {shape[0]} frames. Delete it and prepare again.")
    return description, entries, np.asarray(np.memmap(folder / "frames.f32", "<f4", "r", shape=shape))


def read_fingerprints(folder: files.PathLike) -> dict[str, bytes]:
    """Each packed clip's fingerprint, by name. They are worked out if the folder's format has none."""
    description, entries, frames = unpack(folder)
    path = Path(folder, _FINGERPRINTS).expanduser()
    if path.is_file():
        return dict(zip((entry.name for entry in entries), expand(np.fromfile(path, np.uint8))))
    return {entry.name: fingerprint(frames[entry.rows, :-1], description.stored_fps) for entry in entries}


def read(frames: np.ndarray, rows: np.ndarray, pose: str) -> dict[str, np.ndarray]:
    """The fields at `rows` of the packed frames, interpolated where a row is not whole."""
    if pose == fields.ROTATIONS:
        return {pose: lerp_rotvecs(frames[:, :-1], rows), fields.ROOT_POSITIONS: lerp(frames[:, -1], rows)}
    return fields.from_points(lerp(frames[:, :-1], rows))
