"""Human3.6M's exponential-map text files (Jain et al. 2016).

A row is one 50 Hz frame: the root's translation step in millimetres, then 32 rotation vectors e, for which the local
rotation is exp(-e). The root's six columns are changes since the previous row.
"""

import itertools
from pathlib import Path

import numpy as np

from spl_tf import files, limits
from spl_tf.errors import SplError
from spl_tf.geometry import (
    forward_kinematics,
    humans,
    quat_multiply,
    quat_rotate,
    quat_to_rotmat,
    quat_to_rotvec,
    rotvec_to_quat,
)
from spl_tf.geometry.arrays import normalize
from spl_tf.io.clip import most_frames
from spl_tf.io.motion import Motion

FPS = 50.0
COLUMNS = 99
_MOST_ROWS = most_frames(len(humans.H36M))
_LARGEST = 1e6  # A kilometre in one frame. Anything beyond is damage, and could overflow.
_FEET = [joint for joint, name in enumerate(humans.H36M.names) if name.endswith("ToeBase")]
_NECK = humans.H36M.names.index("Neck")
_UP = np.array([0.0, 1.0, 0.0])


def read_rows(path: files.PathLike) -> np.ndarray:
    """The file's numbers, `(frames, 99)`. Raises an error that names the first bad line."""
    path = Path(path).expanduser()
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise SplError(f"{path}: the file is over the limit of {limits.MAX_FILE_BYTES} bytes.")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        filled = ((number, line.strip()) for number, line in enumerate(file, 1) if not line.isspace())
        numbered = dict(itertools.islice(filled, _MOST_ROWS + 1))
    if not 0 < len(numbered) <= _MOST_ROWS:
        raise SplError(
            f"{path}: the file is {'too long' if numbered else 'empty'}; "
            f"expected 1 to {_MOST_ROWS} rows of {COLUMNS} comma-separated numbers."
        )
    for number, line in numbered.items():
        if (found := line.count(",") + 1) != COLUMNS:
            raise SplError(f"{path}, line {number}: found {found} comma-separated columns; expected {COLUMNS}.")
    if (rows := _parse(list(numbered.values()))) is not None:
        return rows
    number, line = next((number, line) for number, line in numbered.items() if _parse([line]) is None)
    column, text = next(
        (column, text) for column, text in enumerate(line.split(","), 1) if _parse([f"{text},0"]) is None
    )
    raise SplError(
        f"{path}, line {number}: column {column} is {text[:40]!r}; expected a finite number below {_LARGEST:.0e}."
    )


def _parse(lines: list[str]) -> np.ndarray | None:
    try:
        rows = np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
    except ValueError:
        return None
    return rows if (np.abs(rows) < _LARGEST).all() else None


def read_h36m(path: files.PathLike) -> Motion:
    """Reads one recording, in metres, with y up and the floor at y = 0."""
    rows = read_rows(path)
    rotations = -rows[:, 3:].reshape(len(rows), -1, 3)
    quats = rotvec_to_quat(rotations)
    turns = quats[:, 0] = _running_product(quats[:, 0])
    before = np.concatenate([[[0.0, 0.0, 0.0, 1.0]], turns[:-1]])
    root = np.cumsum(quat_rotate(before, rows[:, :3] / 1000), axis=0)

    some = slice(None, None, 1 + len(rows) // 500)
    places = forward_kinematics(quat_to_rotmat(quats[some]), humans.H36M.parents, humans.H36M.offsets)[1]
    normal, height = _floor(places + root[some, None])
    level = rotvec_to_quat(normalize(np.cross(normal, _UP)) * np.arccos(np.clip(normal @ _UP, -1, 1)))
    rotations[:, 0] = quat_to_rotvec(quat_multiply(level, turns))
    return Motion(humans.H36M, rotations, quat_rotate(level, root) - height * _UP, FPS)


def _running_product(quats: np.ndarray) -> np.ndarray:
    """q_0, q_0 q_1, q_0 q_1 q_2 and so on, in log2(frames) passes."""
    quats, reach = quats.copy(), 1
    while reach < len(quats):
        quats[reach:] = quat_multiply(quats[:-reach], quats[reach:])
        reach *= 2
    return quats


def _floor(places: np.ndarray) -> tuple[np.ndarray, float]:
    """The floor's normal and its height along it, from joint positions `(frames, joints, 3)`.

    The files lose the first frame's tilt. The floor is a robust fit through the lower toe of each frame, drawn
    towards the line from feet to neck in the tallest poses where the subject does not travel enough to tell.
    """
    toes = places[:, _FEET]
    body = places[:, _NECK] - toes.mean(axis=1)
    tallness = body @ body[0]  # No recording starts lying down.
    upright = normal = normalize(body[tallness >= np.quantile(tallness, 0.97)].mean(axis=0))
    pull = 0.002 * (np.eye(3) - np.outer(upright, upright))
    for _ in range(12):
        lower = toes[np.arange(len(toes)), np.argmin(toes @ normal, axis=1)]
        height = np.median(lower @ normal)
        weights = 1 / (1 + ((lower @ normal - height) / 0.02) ** 2)
        spread = lower - np.average(lower, axis=0, weights=weights)
        normal = np.linalg.eigh((spread.T * weights) @ spread / weights.sum() + pull)[1][:, 0]
        normal = normal if normal @ upright >= 0 else -normal
    return normal, float(np.median((toes @ normal).min(axis=1)))
