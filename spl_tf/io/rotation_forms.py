"""The forms in which SMPL's joint rotations get saved, and how the values tell them apart."""

import dataclasses
from collections.abc import Callable

import numpy as np

from spl_tf import geometry
from spl_tf.errors import SplError
from spl_tf.io.units import in_degrees

_TOLERANCE = 0.1  # From unit length and from right angles. A network's raw output is not exact.
_JOINT_COUNTS = (21, 22, 23, 24, 52, 55)  # SMPL, SMPL+H and SMPL-X, with and without the root.
# Knees and elbows, counted from the joint after the root, and the axis about which each bends.
_HINGES = {3: (1, 0, 0), 4: (1, 0, 0), 17: (0, -1, 0), 18: (0, 1, 0)}
_LEAST_BEND = 0.05  # Radians, on average.


@dataclasses.dataclass(frozen=True)
class RotationForm:
    """`size` numbers for each joint, with conversions from and to rotation vectors."""

    size: int
    decode: Callable[[np.ndarray], np.ndarray]
    encode: Callable[[np.ndarray], np.ndarray]


def _quaternions(order: list[int]) -> RotationForm:
    """With x, y, z and w at these places."""
    return RotationForm(
        4,
        lambda values: geometry.quat_to_rotvec(values[..., order]),
        lambda rotvec: geometry.rotvec_to_quat(rotvec)[..., np.argsort(order)],
    )


def _sixd(order: list[int], sign: int) -> RotationForm:
    """With two columns of the matrix at these places, or two rows, which are columns of its inverse, for sign -1."""
    return RotationForm(
        6,
        lambda values: sign * geometry.rotmat_to_rotvec(geometry.sixd_to_rotmat(values[..., order])),
        lambda rotvec: geometry.rotmat_to_sixd(geometry.rotvec_to_rotmat(sign * rotvec))[..., np.argsort(order)],
    )


_INTERLEAVED = [0, 2, 4, 1, 3, 5]
FORMS = {
    "radians": RotationForm(3, np.asarray, np.asarray),
    "degrees": RotationForm(3, np.radians, np.degrees),
    "xyzw": _quaternions([0, 1, 2, 3]),
    "wxyz": _quaternions([1, 2, 3, 0]),
    "6d_columns": _sixd(list(range(6)), 1),
    "6d_rows": _sixd(list(range(6)), -1),
    "6d_interleaved": _sixd(_INTERLEAVED, 1),
    "matrices": RotationForm(
        9,
        lambda values: geometry.rotmat_to_rotvec(values.reshape(*values.shape[:-1], 3, 3)),
        lambda rotvec: geometry.rotvec_to_rotmat(rotvec).reshape(*rotvec.shape[:-1], 9),
    ),
}


def _orthonormal(values: np.ndarray, rows: int, size: int) -> bool:
    """Whether `(frames, numbers)` falls into groups of `rows` unit vectors of `size`, at right angles."""
    if values.shape[1] % (rows * size):
        return False
    groups = values.reshape(-1, rows, size)
    errors = np.abs(groups @ groups.swapaxes(1, 2) - np.eye(rows)).max(axis=(1, 2))
    return bool((errors < _TOLERANCE).mean() > 0.8)


def recognise(values: np.ndarray, *, rooted: bool) -> str:
    """The key of `FORMS` for poses `(frames, numbers)`, which start with the root's rotation if `rooted`."""
    frames, width = values.shape
    if _orthonormal(values, 3, 3):
        if (np.linalg.det(values.reshape(-1, 3, 3)) < 0).any():
            raise SplError("some of its matrices are reflections, not rotations")
        return "matrices"
    if width % 6 == 0 and _orthonormal(values.reshape(frames, -1, 6)[..., _INTERLEAVED].reshape(frames, -1), 2, 3):
        return "6d_interleaved"
    if _orthonormal(values, 2, 3):
        return _rows_or_columns(values.reshape(frames, -1, 6)[:, rooted:])
    if _orthonormal(values, 1, 4):
        first, *_, last = np.abs(values.reshape(-1, 4)).mean(axis=0)  # Most joints turn little, so w is the largest.
        return "wxyz" if first > last else "xyzw"
    other = [size for size in (4, 6, 9) if width / size in _JOINT_COUNTS]
    if other:
        kind = {4: "unit quaternions", 6: "6D rotations", 9: "rotation matrices"}[other[0]]
        raise SplError(f"it has {other[0]} numbers for each of {width // other[0]} joints, but they are not {kind}")
    if width % 3:
        raise SplError(f"its {width} numbers a frame are not rotation vectors, quaternions, 6D or matrices")
    return "degrees" if in_degrees(values.reshape(frames, -1, 3)) else "radians"


def _rows_or_columns(body: np.ndarray) -> str:
    """Taking rows for columns inverts every rotation, and knees and elbows then bend backwards."""
    rotations = FORMS["6d_columns"].decode(body)
    bend = sum((rotations[:, joint] @ axis).mean() for joint, axis in _HINGES.items() if joint < body.shape[1])
    if abs(bend) < _LEAST_BEND * len(_HINGES):
        raise SplError(
            "it holds 6D rotations, and knees and elbows bend too little to tell rows from columns. "
            "State `pose_form` as '6d_rows' or '6d_columns'"
        )
    return "6d_columns" if bend > 0 else "6d_rows"
