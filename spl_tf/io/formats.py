"""Reads and writes clips in the format that a file's ending names."""

import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.files import PathLike, staged
from spl_tf.io.bvh.reader import read_bvh
from spl_tf.io.bvh.writer import write_bvh
from spl_tf.io.c3d import read_c3d
from spl_tf.io.clip import Clip, check_fps, checked_up
from spl_tf.io.gltf import read_gltf, write_gltf
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.landmarks import read_landmarks
from spl_tf.io.motion import Motion
from spl_tf.io.numpy_files.archive import PICKLE_ADVICE
from spl_tf.io.numpy_files.npy import read_npy, write_npy
from spl_tf.io.numpy_files.npz import read_npz, write_npz
from spl_tf.io.request import Request
from spl_tf.io.tables.csv_table import read_csv, write_csv
from spl_tf.io.tables.trc import read_trc, write_trc

_GLTF = (".gltf", ".glb", ".vrma")
_READERS: dict[str, Callable[[Request], Motion | Keypoints]] = {
    ".bvh": read_bvh,
    ".npz": read_npz,
    **dict.fromkeys(_GLTF, read_gltf),
    ".npy": read_npy,
    ".trc": read_trc,
    ".csv": read_csv,
    ".c3d": read_c3d,
    ".json": read_landmarks,
}
_WRITERS: dict[str, Callable[[Path, Any], None]] = {
    ".bvh": write_bvh,
    ".npz": write_npz,
    **dict.fromkeys(_GLTF, write_gltf),
    ".npy": write_npy,
    ".trc": write_trc,
    ".csv": write_csv,
}
_NEED_ROTATIONS = (".bvh", *_GLTF)
_ADVICE = {
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth", ".joblib"), PICKLE_ADVICE),
    ".fbx": "FBX is a closed format. Blender converts it: File > Import > FBX, and then File > Export > glTF 2.0.",
    **dict.fromkeys((".dat", ".txt"), "Load a plain table of points as an array, and give it to `spl_tf.Keypoints`."),
}
READABLE = tuple(_READERS)
WRITABLE = tuple(_WRITERS)


def _ending(path: Path, known: tuple[str, ...]) -> str:
    ending = path.suffix.lower()
    if ending not in known:
        advice = f" {_ADVICE[ending]}" if ending in _ADVICE and known is READABLE else ""
        raise SplError(f"{path}: expected a file name that ends in one of {', '.join(known)}.{advice}")
    return ending


def read_motion(
    path: PathLike, *, fps: float | None = None, up: str | None = None, animation: str | int | None = None
) -> Motion | Keypoints:
    """Reads a file as a `Motion` if it holds rotations, and as `Keypoints` if it holds points.

    Args:
        path: A file with one of the endings in `READABLE`.
        fps: The frame rate, for a file that states none.
        up: The up axis, such as "y" or "-z". Without it, the format or the body shows which way is up.
        animation: The name or number of an animation, for a glTF file with several.

    Raises:
        NoRate: If the file states no rate and `fps` is not given.
        NoMotion: For one of AMASS's files that hold only a body's shape.
        SplError: For any other fault, with the file and the line or key.
    """
    path = Path(path).expanduser()
    read = _READERS[_ending(path, READABLE)]
    if fps is not None:
        check_fps(fps)
    up = checked_up(up)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SplError("this is not a regular file.")
        if status.st_size > limits.MAX_FILE_BYTES:
            raise SplError(f"the file has {status.st_size} bytes; the limit is {limits.MAX_FILE_BYTES}.")
        clip = read(Request(path, fps, animation))
    except OSError as error:
        raise SplError(f"{path}: cannot be read: {error.strerror}.") from None
    except SplError as error:
        raise type(error)(f"{path}: {error}") from None
    return clip if up is None else clip.replace(up=up)


def write_motion(path: PathLike, motion: Clip) -> None:
    """Writes a file with one of the endings in `WRITABLE`, whole or not at all.

    A clip that was read from that format keeps its rig, its keys or its scene. A format for points gets the positions.
    """
    ending = _ending(Path(path), WRITABLE)
    if isinstance(motion, Keypoints) and ending in _NEED_ROTATIONS:
        others = ", ".join(other for other in WRITABLE if other not in _NEED_ROTATIONS)
        raise SplError(f"{path}: a {ending} file holds rotations, and keypoints have none. Write one of {others}.")
    try:
        with staged(path) as draft:
            _WRITERS[ending](draft, motion)
    except OSError as error:
        raise SplError(f"{path}: cannot be written: {error.strerror}.") from None
