"""Values between frames. Time is the first axis, and `frames` holds fractional indices into it, in any shape."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry.rotations import nearest_rotvec, quat_conjugate, quat_multiply, quat_to_rotvec, rotvec_to_quat

# Rates in files are rounded: 0.008333 s a frame is 120.005 Hz. NTSC's 59.94 Hz, twice as far from 60, is its own rate.
RATE_TOLERANCE = 5e-4


def frame_step(source_fps: float, target_fps: float) -> float:
    """Source frames for each target frame, snapped to n or 1/n where it is that but for rounding."""
    ratio = max(source_fps / target_fps, target_fps / source_fps)
    if math.isclose(ratio, np.rint(ratio), rel_tol=RATE_TOLERANCE):
        ratio = round(ratio)
    return float(ratio) if source_fps >= target_fps else 1 / ratio


def frame_count(frames: int, step: float) -> int:
    """How many frames a clip has when it is read at every `step`-th one."""
    return int((frames - 1) / step + 1e-6) + 1


def _neighbours(values: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values before and after each of `frames`, and the later one's weight. The ends are held."""
    frames = np.minimum(np.maximum(np.round(frames, 6), 0), len(values) - 1)
    before = np.floor(frames)
    weight = (frames - before).reshape(*frames.shape, *[1] * (values.ndim - 1))
    weight = weight.astype(np.result_type(values, np.float32))
    return values[before.astype(int)], values[np.ceil(frames).astype(int)], weight


def lerp(values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Interpolates `(time, ...)` along straight lines."""
    before, after, weight = _neighbours(values, frames)
    return before + weight * (after - before)


def lerp_points(points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """`lerp` for points that are NaN where they were not seen. Beside such a gap the nearer frame counts."""
    between = lerp(points, frames)
    return np.where(np.isnan(between), lerp(points, np.rint(frames)), between)


def bridge_gaps(path: np.ndarray) -> np.ndarray:
    """One point's path `(time, 3)`, with straight lines where it is NaN. It must have been seen at some time."""
    seen = np.flatnonzero(np.isfinite(path[:, 0]))
    return lerp(path[seen], np.interp(np.arange(len(path)), seen, np.arange(len(seen))))


def slerp_quats(quats: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """`slerp` for quaternions `(time, 4)` as a file holds them. Reading a file does not wait for TensorFlow."""
    before, after, weight = _neighbours(quats, frames)
    arc = quat_to_rotvec(quat_multiply(quat_conjugate(before), after))
    return quat_multiply(before, rotvec_to_quat(weight * arc))


def lerp_rotvecs(rotations: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """`slerp` for training batches and live frames, where a call into TensorFlow would cost as much as the model.

    It goes straight from one rotation vector to the next. For angles up to pi, and a turn of 15 degrees between frames,
    that is within 0.4 degrees of the arc.
    """
    before, steps, weight = _neighbours(rotations, frames)
    if not weight.any():
        return before
    steps -= before
    # Where a joint crosses pi its vector flips; step towards the equivalent one on the same side.
    flips = np.unravel_index(np.flatnonzero(np.abs(steps) > 2) // 3, steps.shape[:-1])
    steps[flips] = nearest_rotvec(before[flips] + steps[flips], before[flips]) - before[flips]
    return before + weight * steps


@functools.cache
def _quat_slerp() -> Callable[..., np.ndarray]:
    """TensorFlow Graphics' slerp, traced once. Whole rate ratios never need it, and so never wait for TensorFlow."""
    import tensorflow as tf
    from tensorflow_graphics.math.interpolation import slerp as graphics

    def on_cpu(start: tf.Tensor, end: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        with tf.device("CPU"):
            return graphics.interpolate(start, end, weight)

    signature = [tf.TensorSpec((None, None, size), tf.float64) for size in (4, 4, 1)]
    return tf.function(on_cpu, input_signature=signature, autograph=False)


def slerp(rotations: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Interpolates rotation vectors `(time, joints, 3)` along the shortest arcs. Whole frames are kept exactly."""
    result, after, weight = _neighbours(rotations, frames)
    between = weight[..., 0, 0] > 0
    if between.any():
        start, end = rotvec_to_quat(np.stack([result[between], after[between]], dtype=np.float64))
        blended = np.asarray(_quat_slerp()(start, end, weight[between].astype(float)))
        # Between equal rotations it gives NaN, where their dot product rounds to more than 1.
        same = np.abs((start * end).sum(axis=-1, keepdims=True)) > 1 - 1e-14
        result[between] = quat_to_rotvec(np.where(same, start, blended))
    return result


def radius_at_level(radii: np.ndarray, levels: Sequence[float], level: float) -> np.ndarray:
    """The radius that holds the truth with chance `level`, from `radii` `(..., levels)` for rising chances.

    It is exact between them where the error follows a Weibull law, as the length of a Gaussian vector nearly does.
    """
    if not levels[0] <= level <= levels[-1]:
        raise SplError(f"`level` must be from {levels[0]:g} to {levels[-1]:g}, but is {level}.")
    wanted, *known = np.log(-np.log1p(-np.array([level, *levels])))
    logs = np.log(np.maximum(np.moveaxis(radii, -1, 0), np.finfo(np.float32).tiny))
    return np.exp(lerp(logs, np.interp([wanted], known, np.arange(len(levels))))[0])
