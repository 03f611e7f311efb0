"""Reads and writes npy files, which hold 3D points and nothing else."""

from pathlib import Path

import numpy as np

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.geometry import humans
from spl_tf.io import layouts, smpl
from spl_tf.io.clip import Clip, check_size
from spl_tf.io.keypoints import Keypoints, unseen_as_nan
from spl_tf.io.numpy_files.archive import read_array
from spl_tf.io.request import Request
from spl_tf.rigs import bones

_BODY_MODEL_COUNTS = (22, 24, 45, 52, 55, 127)  # Of joints, in SMPL and its successors.
_JUDGED_FRAMES = 64
_STRETCH = 0.25  # Of its length. Under a noisy tracker most bones still vary by less.


def shows_a_body(values: np.ndarray) -> bool:
    """Whether `(frames, count, 3)` is plainly the points of a known layout, and so no set of rotation vectors."""
    points = unseen_as_nan(values[:: 1 + len(values) // _JUDGED_FRAMES])
    if points.shape[1] in _BODY_MODEL_COUNTS:
        return smpl.are_joint_positions(points)
    if (layout := layouts.layout_by_shape(points)) is None:
        return False
    spans = np.linalg.norm(bones.bone_vectors(layouts.LAYOUTS[layout].parents, points), axis=-1)
    short, usual, long = (bones.quantile(spans, share) for share in (0.25, 0.5, 0.75))
    return bool((long - short < _STRETCH * usual).mean() > 0.5)


def point_array(array: np.ndarray, name: str) -> np.ndarray:
    """An array as `(frames, points, coordinates)`, without axes for one batch or one person."""
    shape = array.shape
    while array.ndim > 3 and 1 in array.shape[:-2]:
        array = array.squeeze(array.shape.index(1))
    if array.ndim == 2 and array.size and array.shape[1] % 3 == 0:
        flat = array.reshape(len(array), -1, 3)
        array = flat if shows_a_body(flat) else array
    if array.ndim != 3:
        raise SplError(
            f"{name} has shape {shape}; expected one person's points, (frames, points, 3). If it holds SMPL's "
            f"rotations of {len(humans.SMPL)} joints or more, give them to `Motion.from_smpl`."
        )
    check_size(*array.shape[:2])
    return array


def read_npy(request: Request) -> Keypoints:
    """Reads an npy file."""
    with request.path.open("rb") as file:
        try:
            array = read_array(file, limits.MAX_FILE_BYTES)
        except SplError as error:
            raise SplError(f"the array {error}") from None
    points = point_array(array, "the array")
    unseen_as_nan(points[:1])  # What is wrong with the points matters more than the missing rate.
    return Keypoints(points, request.rate(None))


def write_npy(path: Path, clip: Clip) -> None:
    """Writes the positions `(frames, points, 3)`."""
    with path.open("wb") as file:  # Given a name, NumPy would add ".npy" to "CLIP.NPY".
        np.save(file, clip.positions(), allow_pickle=False)
