"""The early AMASS release that came with DIP (Huang et al. 2018): Python 2 pickles of rotation matrices."""

import io
import pickle
import pickletools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from spl_tf import files, limits, specs
from spl_tf.errors import SplError
from spl_tf.geometry import rotmat_to_rotvec
from spl_tf.io.clip import check_size
from spl_tf.io.motion import Motion

_SPEC = specs.AMASS
_VALUES = 9 * len(_SPEC.modelled)


class _Dtype:
    """Stands in for a pickled `numpy.dtype`, whose real `__setstate__` trusts its input."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.order = code, "="

    def __setstate__(self, state: tuple) -> None:
        self.order = state[1]


class _Array:
    """Stands in for a pickled NumPy array or scalar. Its bytes are only ever read as plain numbers."""

    def __init__(self, *_: Any) -> None:
        self.state: tuple = ()

    def __setstate__(self, state: tuple) -> None:
        self.state = state[-4:]

    def numbers(self) -> np.ndarray:
        shape, dtype, fortran, data = self.state
        if dtype.code not in ("f2", "f4", "f8", "i4", "i8") or dtype.order not in ("<", ">", "="):
            raise ValueError("it holds an array that is not of numbers")
        raw = data.encode("latin-1") if isinstance(data, str) else data
        return np.frombuffer(raw, dtype.order + dtype.code).reshape(shape, order="F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple, order: str) -> _Array:
    array = _Array()
    array.state = (shape, dtype, order == "F", data)
    return array


def _scalar(dtype: _Dtype, data: bytes) -> _Array:
    return _from_buffer(data, dtype, (), "C")


_NUMPY: dict[str, Callable[..., object]] = {
    "ndarray": _Array,
    "_reconstruct": _Array,
    "dtype": _Dtype,
    "scalar": _scalar,
    "_frombuffer": _from_buffer,
}


class _Unpickler(pickle.Unpickler):
    """Builds plain values and stand-ins for arrays. It imports nothing and calls nothing that a file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return lambda *arguments: _NUMPY[name](*arguments)  # A new function: a pickle can set attributes on it.
        if (module, name) == ("_codecs", "encode"):  # Python 3 writes bytes so in Python 2's protocols.
            return lambda text, _: text
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, but only NumPy arrays and plain values are allowed")


def _load(data: bytes) -> Any:
    # The unpickler allocates whatever length or memo index a file claims, so check them against its size first.
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name in ("PUT", "LONG_BINPUT", "FRAME") and argument > len(data):  # type: ignore[operator]
            raise pickle.UnpicklingError("it claims more data than it has")
    return _Unpickler(io.BytesIO(data), encoding="latin-1").load()


def _matrices(poses: Any) -> np.ndarray:
    """`(frames, joints, 3, 3)`, from one array or from a list of arrays or of lists."""
    rows = poses.numbers() if isinstance(poses, _Array) else poses
    check_size(len(rows), _SPEC.joints)
    flat = np.empty((len(rows), _VALUES))
    for frame, row in enumerate(rows):
        numbers = row.numbers().ravel() if isinstance(row, _Array) else row
        if len(numbers) != _VALUES:
            raise ValueError(f"frame {frame} has {len(numbers)} values")
        flat[frame] = numbers if isinstance(numbers, np.ndarray) else [float(number) for number in numbers]
    matrices = flat.reshape(len(rows), -1, 3, 3)
    square = np.abs(matrices @ matrices.swapaxes(-1, -2) - np.eye(3)).max(axis=(-2, -1)) < 0.01
    sound = (square & (np.linalg.det(matrices) > 0)).all(axis=1)
    if not sound.all():
        raise ValueError(f"frame {np.argmin(sound)} holds something other than rotations")
    return matrices


def read_dip(path: files.PathLike) -> Motion:
    """Reads one clip at 60 Hz. The root and the joints that the release leaves out stay at rest."""
    path = Path(path).expanduser()
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise SplError(f"{path}: the file is over the limit of {limits.MAX_FILE_BYTES} bytes.")
    try:
        content = _load(path.read_bytes())
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise SplError(f"{path}: this is not a readable DIP pickle: {error}.") from None
    if not isinstance(content, dict) or "poses" not in content:
        raise SplError(f"{path}: there is no key `poses`, so the file holds no motion.")
    try:
        with np.errstate(all="ignore"):
            matrices = _matrices(content["poses"])
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise SplError(
            f"{path}: key `poses`: {str(error).rstrip('.')}; "
            f"expected frames of {_VALUES} numbers, the rotation matrices of {len(_SPEC.modelled)} joints."
        ) from None
    rotations = np.zeros((len(matrices), _SPEC.joints, 3))
    rotations[:, _SPEC.modelled] = rotmat_to_rotvec(matrices)
    return Motion(_SPEC.skeleton, rotations, np.zeros((len(matrices), 3)), _SPEC.fps)
