"""Continuity over time. Rotations are `(..., frames, joints, size)`."""

import math

import numpy as np

from spl_tf.geometry.arrays import Tensor, dot, namespace, normalize
from spl_tf.geometry.interpolation import bridge_gaps
from spl_tf.geometry.rotations import canonical_rotvec


def _flipped(series: Tensor, jumps: Tensor, anchor: int) -> Tensor:
    """Whether an odd number of `jumps` (one flag for each pair of frames) lies between a frame and frame `anchor`."""
    xp = namespace(series)
    zero = xp.zeros_like(series[..., :1, :, :1])
    count = xp.cumsum(xp.concatenate([zero, xp.where(jumps, zero + 1, zero)], axis=-3), axis=-3)
    half = (count - xp.expand_dims(count[..., anchor, :, :], -3)) * 0.5
    return half > xp.floor(half)


def continuous_quat(quat: Tensor, anchor: int = -1) -> Tensor:
    """Chooses signs so that neighbouring frames are close and w is not negative at frame `anchor`."""
    xp = namespace(quat)
    quat = xp.where(quat[..., 3:] < 0, -quat, quat)
    jumps = xp.sum(quat[..., 1:, :, :] * quat[..., :-1, :, :], axis=-1, keepdims=True) < 0
    return xp.where(_flipped(quat, jumps, anchor), -quat, quat)


def unwrap_rotvec(rotvec: Tensor, anchor: int = -1) -> Tensor:
    """Makes rotation vectors continuous where they cross pi, outward from frame `anchor`, whose angle is at most pi.

    The result is the same for all equivalent inputs. Angles stay under 2 pi, where a spinning joint jumps.
    """
    xp = namespace(rotvec)
    rotvec = canonical_rotvec(rotvec)
    step = rotvec[..., 1:, :, :] - rotvec[..., :-1, :, :]
    jumps = dot(step, step) > (1.25 * math.pi) ** 2
    return xp.where(_flipped(rotvec, jumps, anchor), rotvec - math.tau * normalize(rotvec), rotvec)


def continue_path(path: Tensor, fps: float, horizon: Tensor) -> Tensor:
    """Extends positions `(batch, frames, 3)` by `horizon` frames, at the mean velocity of their last 100 ms."""
    xp = namespace(path)
    lag = min(max(round(0.1 * fps), 1), path.shape[1] - 1)
    steps = xp.cumsum(xp.ones((horizon, 1), path.dtype), axis=0)
    return path[:, -1:] + steps * (path[:, -1:] - path[:, -1 - lag, None]) / lag


def continue_points(points: np.ndarray, root: int, fps: float, horizon: int) -> np.ndarray:
    """Holds points `(batch, frames, points, 3)` as they were last seen about the root, whose path is continued.

    NaN marks a lost point. One that is never seen is put at the root.
    """
    frames = np.arange(points.shape[1])
    paths = np.zeros((len(points), len(frames) + horizon, 3), points.dtype)
    for path, known in zip(paths, points[:, :, root]):
        seen = frames[np.isfinite(known[:, 0])]
        if seen.size:
            end = max(seen[-1], 1) + 1
            path[:end] = bridge_gaps(known[:end])
            path[end:] = continue_path(path[None, :end], fps, len(path) - end)[0]
    poses = points - paths[:, : len(frames), None]
    latest = np.where(np.isfinite(poses), frames[:, None, None], 0).max(axis=1, keepdims=True)
    return np.nan_to_num(np.take_along_axis(poses, latest, axis=1)) + paths[:, len(frames) :, None]
