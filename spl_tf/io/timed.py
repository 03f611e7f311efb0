"""Makes `Keypoints` from whatever a file says about time: a rate, timestamps in any unit, or frame numbers."""

from typing import Any

import numpy as np

from spl_tf.errors import SplError
from spl_tf.io import units
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.request import Request

_LATEST = 1e20  # Nanoseconds since 1970 stay below it.


def _filled(ticks: np.ndarray | None) -> np.ndarray | None:
    """A clock whose missing ticks are filled in at its pace, or None if it has fewer than two."""
    if ticks is None or len(known := np.flatnonzero(np.abs(ticks) < _LATEST)) < 2:
        return None
    rows = np.arange(len(ticks))
    pace = (ticks[known[-1]] - ticks[known[0]]) / (known[-1] - known[0])
    return np.interp(rows, known, ticks[known]) + pace * (rows - np.clip(rows, known[0], known[-1]))


def timed_keypoints(
    points: np.ndarray,
    request: Request,
    *,
    fps: float | None = None,
    times: np.ndarray | None = None,
    time_unit: str | None = None,
    frames: np.ndarray | None = None,
    **options: Any,
) -> Keypoints:
    """Timestamps count if their unit is stated or plain. Frames whose numbers are skipped were not seen.

    Args:
        points: `(frames, points, 3 or 4)`.
        request: Supplies the rate if nothing else does.
        fps: The rate that the file states.
        times: Timestamps `(frames,)`.
        time_unit: A key of `units.SECONDS`, if the file states it.
        frames: Frame numbers `(frames,)`.
        **options: For `Keypoints`.
    """
    times, frames = _filled(times), _filled(frames)
    if times is not None and (steps := np.diff(times)).any():
        time_unit = time_unit or units.clock_unit(float(np.median(np.abs(steps[steps != 0]))))
        if time_unit is not None:
            clip = Keypoints(points, fps, times=(times - times[0]) * units.SECONDS[time_unit], **options)
            request.rate(clip.fps)
            return clip
    fps = request.rate(fps)
    if frames is None:
        return Keypoints(points, fps, **options)
    if (np.diff(frames) <= 0).any():
        row = int(np.argmax(np.diff(frames) <= 0))
        raise SplError(
            f"frame {frames[row + 1]:g} follows frame {frames[row]:g}. Expected one row for each frame, in order, "
            "with all of one person's points."
        )
    return Keypoints(points, fps, times=(frames - frames[0]) / fps, **options)
