"""Puts frames with uneven timestamps on an even clock."""

import numpy as np

from spl_tf.errors import SplError
from spl_tf.io.clip import check_fps, check_size

_ROUNDING = 0.1  # Of a frame. Timestamps this near an even clock are that clock, rounded.
_PAUSE = 3.5  # Usual steps. What happened during a longer one was not seen.


def _mean_rate(times: np.ndarray, pauses: np.ndarray) -> float:
    """The rate outside pauses, as a whole number if that fits the timestamps as well."""
    steps = np.diff(times)[~pauses]
    fps = float(1 / steps.mean())
    rounding = np.ptp(steps) if np.ptp(steps) < 2 * _ROUNDING * steps.mean() else 0
    return round(fps) if fps >= 1 and abs(len(steps) / round(fps) - steps.sum()) <= rounding + 1e-7 else fps


def even_clock(times: np.ndarray, fps: float | None, joints: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Lays a clock over `times`, in seconds, that ends on the last of them. Without `fps` it has their mean rate.

    Returns:
        Each tick's fractional index into `times`, whether it falls into a pause, and the rate.
    """
    steps = np.diff(times)
    if not (steps >= 0).all():
        frame = int(np.argmin(steps >= 0)) + 1
        raise SplError(f"the timestamps must rise, but frame {frame} has {times[frame]:g} after {times[frame - 1]:g}.")
    if not steps.any():
        raise SplError("the timestamps are all the same, so they give no rate. Leave them out, and give `fps`.")
    pauses = steps > _PAUSE * np.median(steps[steps > 0])
    fps = _mean_rate(times, pauses) if fps is None else fps
    check_fps(fps, "the rate of the timestamps")
    count = np.floor((times[-1] - times[0]) * fps + 0.5) + 1
    check_size(count, joints)
    ticks = times[-1] - np.arange(count)[::-1] / fps
    if count == len(times) and np.abs(ticks - times).max() * fps < _ROUNDING:
        return np.arange(count), np.zeros(len(times), bool), fps
    frames = np.interp(ticks, times, np.arange(len(times)))
    nearest = np.rint(frames).astype(int)
    in_pause = np.append(pauses, False)[frames.astype(int)]
    return np.where(in_pause, nearest, frames), in_pause & (np.abs(ticks - times[nearest]) * fps > 0.5), fps
