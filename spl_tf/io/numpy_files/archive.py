"""Reads NumPy's files with pickling off, and sizes up each array before it is inflated."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np

from spl_tf import limits
from spl_tf.errors import SplError

PICKLE_ADVICE = """Pickles can run any code, so spl_tf never opens them. If you trust this one, load it yourself:
    result = joblib.load(path)  # or torch.load(path, map_location="cpu"), or np.load(path, allow_pickle=True)
    clip = spl_tf.Motion.from_smpl(result["global_orient"], result["body_pose"], result["transl"], fps=30)
    spl_tf.write_motion("clip.npz", clip)"""


class Unopened(SplError):
    """An array that is pickled or too large."""


def read_array(file: IO[bytes], room: int) -> np.ndarray:
    """The array in an npy file, if it takes no more than `room` bytes as float64."""
    try:
        if np.lib.format.read_magic(file) != (1, 0):
            raise SplError("it is not a plain array")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise Unopened(f"is pickled. {PICKLE_ADVICE}")
        if abs(math.prod(shape)) * max(dtype.itemsize, 8) > room:
            raise Unopened(f"has shape {shape}, which takes the file past the limit of {limits.MAX_FILE_BYTES} bytes.")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
    except Unopened:
        raise
    except Exception as error:  # A damaged array fails in zipfile, zlib, tokenize or NumPy, each in its own way.
        raise SplError(f"cannot be read: {error}.") from None


class Archive(Mapping[str, np.ndarray]):
    """The arrays of an npz file, each read when it is first asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.members = {m.filename.removesuffix(".npy"): m for m in archive.infolist() if m.filename.endswith(".npy")}
        self.loaded: dict[str, np.ndarray] = {}
        self.room = limits.MAX_FILE_BYTES
        if len(self.members) > limits.MAX_ARRAYS:
            raise SplError(f"the file has {len(self.members)} arrays; the limit is {limits.MAX_ARRAYS}.")

    def __contains__(self, key: object) -> bool:
        return key in self.members

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self:
            raise SplError(f"key `{key}` is missing.")
        if key not in self.loaded:
            try:
                self.loaded[key] = array = self._read(self.members[key])
            except SplError as error:
                raise type(error)(f"key `{key}` {error}") from None
            self.room -= array.size * max(array.itemsize, 8)
        return self.loaded[key]

    def _read(self, member: zipfile.ZipInfo) -> np.ndarray:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise SplError("is compressed in a way that NumPy does not use.")
        try:
            file = self.archive.open(member)
        except (zipfile.BadZipFile, RuntimeError, ValueError, OSError) as error:
            raise SplError(f"cannot be read: {error}.") from None
        with file:
            return read_array(file, self.room)

    def optional(self, key: str | None) -> np.ndarray | None:
        """The array, or None if it is missing, pickled or too large."""
        try:
            return self[key] if key is not None and key in self else None
        except Unopened:
            return None

    def indices(self, key: str) -> tuple[int, ...]:
        """A list of joint numbers."""
        array = self[key]
        if array.ndim != 1 or array.dtype.kind not in "iu" or len(array) > limits.MAX_JOINTS:
            raise SplError(f"key `{key}` must list up to {limits.MAX_JOINTS} whole numbers, but is {array.shape}.")
        return tuple(array.tolist())

    def names(self, key: str, count: int) -> tuple[str, ...]:
        """A list of `count` names."""
        array = self[key]
        if array.shape != (count,) or array.dtype.kind not in "US":
            raise SplError(f"key `{key}` must list {count} names, but is {array.dtype} {array.shape}.")
        return tuple(name.decode(errors="replace") if isinstance(name, bytes) else name for name in array.tolist())
