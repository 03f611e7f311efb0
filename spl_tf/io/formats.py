"""Reads and writes a `Motion` in the format that a file's ending names."""

import stat
from pathlib import Path

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.files import PathLike, staged
from spl_tf.io.bvh_reader import read_bvh
from spl_tf.io.bvh_writer import write_bvh
from spl_tf.io.motion import Motion
from spl_tf.io.npz import read_npz, write_npz

_READERS = {".bvh": read_bvh, ".npz": read_npz}
_WRITERS = {".bvh": write_bvh, ".npz": write_npz}


def _ending(path: Path) -> str:
    if path.suffix.lower() not in _READERS:
        raise SplError(f"{path}: expected a file name that ends in {' or '.join(_READERS)}.")
    return path.suffix.lower()


def read_motion(path: PathLike) -> Motion:
    """Reads a `.bvh` file or an AMASS-style `.npz` file.

    Raises:
        NoMotion: For an npz file without `poses`.
        SplError: For any other fault, with the file and the line or key.
    """
    path = Path(path).expanduser()
    read = _READERS[_ending(path)]
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SplError("this is not a regular file.")
        if status.st_size > limits.MAX_FILE_BYTES:
            raise SplError(f"the file has {status.st_size} bytes; the limit is {limits.MAX_FILE_BYTES}.")
        return read(path)
    except OSError as error:
        raise SplError(f"{path}: cannot be read: {error.strerror}.") from None
    except SplError as error:
        raise type(error)(f"{path}: {error}") from None


def write_motion(path: PathLike, motion: Motion) -> None:
    """Writes a `.bvh` or `.npz` file, whole or not at all. A motion that was read from that format keeps its rig."""
    write = _WRITERS[_ending(Path(path))]
    try:
        with staged(path) as draft:
            write(draft, motion)
    except OSError as error:
        raise SplError(f"{path}: cannot be written: {error.strerror}.") from None
