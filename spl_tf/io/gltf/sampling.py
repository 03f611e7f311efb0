"""Samples glTF's keyframes on an even clock."""

from collections.abc import Sequence

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry.arrays import normalize
from spl_tf.geometry.interpolation import lerp, slerp_quats

_SLOWEST_BAKED = 8  # In Hz. Keys that are farther apart were set by hand, and are no frames.
_FASTEST_BAKED = 1000
_SAME_TIME = 1e-4  # In seconds.
_OFF_THE_CLOCK = 0.1  # Of a frame.


def baked_rate(timelines: Sequence[np.ndarray]) -> float | None:
    """The rate at which the keys were baked, also if an exporter then dropped some, or None if they are sparse."""
    times = np.unique(np.concatenate(timelines))
    steps = np.diff(times)
    steps = steps[steps > _SAME_TIME]
    if not steps.size:
        return None
    fps = np.rint(steps / np.median(steps[steps < 1.5 * steps.min()])).sum() / steps.sum()
    frames = (times - times[0]) * fps
    if fps > _FASTEST_BAKED or np.abs(frames - np.rint(frames)).max() > _OFF_THE_CLOCK:
        densest = max(timelines, key=len)
        fps = (len(densest) - 1) / max(np.ptp(densest), _SAME_TIME)
    if not _SLOWEST_BAKED <= fps <= _FASTEST_BAKED:
        return None
    return float(round(fps) if abs(fps - round(fps)) < 1e-4 * fps else fps)


def sample(times: np.ndarray, keys: np.ndarray, interpolation: str, clock: np.ndarray, turns: bool) -> np.ndarray:
    """The values `(frames, size)` at `clock` of a sampler with `keys` at `times`. They are quaternions if `turns`."""
    if (np.diff(times) < 0).any():
        raise SplError("a sampler's times must rise.")
    places = np.interp(clock, times, np.arange(len(times)))
    places = np.where(np.abs(places - np.rint(places)) < 1e-4, np.rint(places), places)  # Times are only float32.
    before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
    share = (places - before)[:, None]
    if interpolation == "CUBICSPLINE":
        arriving, keys, leaving = keys.reshape(len(times), 3, -1).swapaxes(0, 1)
        span, rest = (times[after] - times[before])[:, None], 1 - share
        values = rest**2 * ((1 + 2 * share) * keys[before] + share * span * leaving[before])
        values += share**2 * ((1 + 2 * rest) * keys[after] - rest * span * arriving[after])
    else:
        keys = keys.reshape(len(times), -1)
        values = keys[before] if interpolation == "STEP" else (slerp_quats if turns else lerp)(keys, places)
    return normalize(values) if turns else values
