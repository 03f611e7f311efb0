"""Reads and writes AMASS-style npz files, with pickling off.

`poses` holds SMPL's 22 body joints, and then any others, which are kept but not forecast. A motion on any other rig is
stored in the same way, with its skeleton beside it under `joint_names`, `parents`, `offsets` and `unit`.
"""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton, humans
from spl_tf.io.motion import Motion, check_fps, check_size, checked_array

_RATE_KEYS = ("mocap_framerate", "mocap_frame_rate")
_EXTRAS = ("gender", "betas", "num_betas", "surface_model_type", *_RATE_KEYS)
_OTHER_POSES = "other_poses"  # In `Motion.tracks`: the columns of `poses` after the body's.
_SMPLX_PARTS = {
    "root_orient": slice(0, 3),
    "pose_body": slice(3, 66),
    "pose_jaw": slice(66, 69),
    "pose_eye": slice(69, 75),
    "pose_hand": slice(75, 165),
}


class NoMotion(SplError):
    """An npz file without `poses`, such as the body shapes that AMASS keeps among its clips."""


class _Archive:
    """The arrays of an npz file, each sized up before it is inflated."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        self.room = limits.MAX_FILE_BYTES

    def __contains__(self, key: str) -> bool:
        return key in self.members

    def _load(self, member: zipfile.ZipInfo) -> np.ndarray | None:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise SplError("it is compressed in a way that NumPy does not use")
        with self.archive.open(member) as file:
            if np.lib.format.read_magic(file) != (1, 0):
                raise SplError("it is not a plain array")
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            if dtype.hasobject:
                return None
            self.room -= abs(math.prod(shape)) * max(dtype.itemsize, 8)  # Numbers become float64.
            if self.room < 0:
                raise SplError(f"its shape {shape} takes the file past the limit of {limits.MAX_FILE_BYTES} bytes")
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)

    def get(self, key: str) -> np.ndarray | None:
        """The array, or None if it is missing or pickled."""
        try:
            return self._load(self.members[key]) if key in self else None
        except Exception as error:  # A damaged member fails in zipfile, zlib, tokenize or NumPy, each in its own way.
            raise SplError(f"key `{key}` cannot be read: {error}.") from None

    def __getitem__(self, key: str) -> np.ndarray:
        if (array := self.get(key)) is None:
            raise SplError(
                f"key `{key}` {'is pickled, and pickles are never opened' if key in self else 'is missing'}."
            )
        return array

    def indices(self, key: str) -> tuple[int, ...]:
        """A list of joint numbers."""
        array = self[key]
        if array.ndim != 1 or array.dtype.kind not in "iu" or len(array) > limits.MAX_JOINTS:
            raise SplError(f"key `{key}` must list up to {limits.MAX_JOINTS} whole numbers, but is {array.shape}.")
        return tuple(array.tolist())


def _read_skeleton(archive: _Archive) -> Skeleton:
    parents, names, unit = archive.indices("parents"), archive["joint_names"], archive.get("unit")
    if names.shape != (len(parents),) or names.dtype.kind != "U":
        raise SplError(f"key `joint_names` must list {len(parents)} names, but is {names.dtype} {names.shape}.")
    offsets = checked_array(archive["offsets"], (len(parents), 3), "offsets")
    return Skeleton(tuple(names), parents, offsets, unit="" if unit is None else str(unit))


def _read(archive: _Archive) -> Motion:
    if "poses" not in archive:
        raise NoMotion("there is no key `poses`, so the file holds no motion.")
    skeleton = _read_skeleton(archive) if "parents" in archive else humans.SMPL
    poses, body = archive["poses"], 3 * len(skeleton)
    columns = math.prod(poses.shape[1:])
    if poses.shape[2:] not in ((), (3,)) or columns < body or columns % 3:
        raise SplError(f"key `poses` must be rotation vectors of shape (frames, {body} or more), but is {poses.shape}.")
    frames = len(poses)
    try:
        check_size(frames, len(skeleton))
    except SplError as error:
        raise SplError(f"key `poses`: {error}") from None
    poses = checked_array(poses.reshape(frames, columns), (frames, columns), "poses")

    rate_key = next((key for key in _RATE_KEYS if key in archive), _RATE_KEYS[0])
    fps = float(checked_array(archive[rate_key].squeeze(), (), rate_key))
    check_fps(fps, rate_key)

    def by_joint(key: str, *shape: int) -> list[tuple[int, np.ndarray]]:
        if f"{key}_joints" not in archive:
            return []
        joints = archive.indices(f"{key}_joints")
        return list(zip(joints, checked_array(archive[key], (len(joints), *shape), key)))

    tracks = {_OTHER_POSES: poses[:, body:]}
    if (dmpls := archive.get("dmpls")) is not None and dmpls.shape[:1] == (frames,):
        tracks["dmpls"] = dmpls
    return Motion(
        skeleton,
        poses[:, :body].reshape(frames, -1, 3),
        checked_array(archive["trans"], (frames, 3), "trans"),
        fps,
        translations=dict(by_joint("translations", frames, 3)),
        end_sites=tuple((joint, tuple(offset.tolist())) for joint, offset in by_joint("end_sites", 3)),
        tracks=tracks,
        extras={key: array for key in _EXTRAS if (array := archive.get(key)) is not None},
    )


def read_npz(path: Path) -> Motion:
    """Reads an npz file. Errors name the key, and `read_motion` adds the file."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise SplError("this is not an npz archive. It may be cut short, or a pickle, which is never opened.") from None
    with archive:
        return _read(_Archive(archive))


def write_npz(path: Path, motion: Motion) -> None:
    """Writes an npz file, in the flavour that the motion was read from."""
    frames, skeleton = len(motion), motion.skeleton
    poses = np.hstack([motion.rotations.reshape(frames, -1), motion.tracks.get(_OTHER_POSES, np.empty((frames, 0)))])
    rates = [key for key in _RATE_KEYS if key in motion.extras] or _RATE_KEYS[:1]
    arrays: dict[str, Any] = {**motion.extras, **dict.fromkeys(rates, motion.fps)}
    arrays.update(poses=poses, trans=motion.root_positions)
    if "dmpls" in motion.tracks:
        arrays["dmpls"] = motion.tracks["dmpls"]
    if poses.shape[1] == 165 and skeleton == humans.SMPL:
        arrays.update({key: poses[:, columns] for key, columns in _SMPLX_PARTS.items()})
    if skeleton != humans.SMPL:
        arrays.update(joint_names=skeleton.names, parents=skeleton.parents, offsets=skeleton.offsets)
        arrays.update(unit=skeleton.unit)
    for key, pairs in {"translations": list(motion.translations.items()), "end_sites": motion.end_sites}.items():
        if pairs:
            arrays[f"{key}_joints"], arrays[key] = zip(*pairs)
    with path.open("wb") as file:  # Given a name, NumPy would add ".npz" to "CLIP.NPZ".
        np.savez(file, allow_pickle=False, **arrays)
