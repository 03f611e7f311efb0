"""Errors of each window, from true and predicted rotation vectors `(windows, frames, joints, 3)`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spl_tf import fields
from spl_tf import geometry as g
from spl_tf.geometry.arrays import norm
from spl_tf.specs import AMASS, Spec

AMASS_FRAMES = (6, 12, 18, 24)
_PCK_THRESHOLDS = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3])
_PCK_COUNTS = (7, 8, 9, 9)  # How many of the thresholds count at each of `AMASS_FRAMES`.
_CHUNK = 128  # Windows at a time, so that the intermediate arrays stay in the cache.


def world_positions(frames: Mapping[str, np.ndarray], spec: Spec) -> np.ndarray:
    """`spec.positions` with NaN for a point that was not seen."""
    return fields.to_points(frames) if fields.POSITIONS in frames else spec.positions(dict(frames))


def h36m_euler(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The norm of the unwrapped Euler differences `(windows, frames)`, over the non-root channels that move."""
    true, predicted = (g.rotmat_to_euler(g.rotvec_to_rotmat(r[:, :, 1:].astype(np.float64))) for r in (true, predicted))
    moving = true.std(axis=1, keepdims=True) > 1e-4
    return np.sqrt((np.square(predicted - true) * moving).sum(axis=(2, 3)))


def amass_metrics(true: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    """The paper's four metrics on SMPL poses of 24 frames, each `(windows, 4)`, at 100 to 400 ms."""
    starts = range(0, len(true), _CHUNK)
    with ThreadPoolExecutor(2) as pool:  # NumPy lets go of the interpreter inside each operation.
        parts = list(pool.map(lambda at: _amass_chunk(true[at : at + _CHUNK], predicted[at : at + _CHUNK]), starts))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _amass_chunk(true: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    joints, offsets = list(AMASS.modelled), np.array(AMASS.skeleton.offsets)
    offsets = offsets[joints] / np.linalg.norm(offsets[AMASS.skeleton.names.index("left_knee")])

    def views(rotations: np.ndarray) -> tuple[np.ndarray, ...]:
        # Same shape, but with the poses adjacent in memory, as forward kinematics wants them.
        rotations = np.ascontiguousarray(rotations.transpose(3, 2, 0, 1)[:, joints], np.float32).transpose(2, 3, 1, 0)
        local = g.rotvec_to_rotmat(rotations)
        return g.rotmat_to_euler(local.swapaxes(-1, -2)), *g.forward_kinematics(local, AMASS.modelled_parents, offsets)

    (euler, turns, places), (our_euler, our_turns, our_places) = views(true), views(predicted)
    distances = norm(our_places - places)
    per_frame = {
        "euler": np.sqrt(np.square(our_euler - euler).sum(axis=(2, 3))),
        "joint_angle": g.rotation_angle(np.einsum("...ij,...kj->...ik", our_turns, turns)).mean(axis=2),
        "positional": distances.mean(axis=2),
    }
    at = np.array(AMASS_FRAMES) - 1
    scores = {name: values.cumsum(axis=1, dtype=np.float64)[:, at] for name, values in per_frame.items()}
    within = np.stack([(distances <= np.float32(limit)).sum(axis=2, dtype=np.uint8) for limit in _PCK_THRESHOLDS], -1)
    areas = [
        np.trapezoid(within[:, :frames, :count].mean(axis=1), _PCK_THRESHOLDS[:count]) / np.ptp(_PCK_THRESHOLDS[:count])
        for frames, count in zip(AMASS_FRAMES, _PCK_COUNTS)
    ]
    return {**scores, "pck_auc": np.stack(areas, axis=1) / len(joints) + 0 * scores["positional"]}  # Keeps a NaN.
