"""Checks what a live source sends: its rotations and its clock."""

import math

import numpy as np
from numpy.typing import ArrayLike

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import frame_step
from spl_tf.io import units
from spl_tf.io.clip import as_array

_PAUSE = 2.0  # Seconds. A clock in ms steps by more at any rate up to 500 Hz.


def vectors(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    """A float64 copy of `values`, in which a vector that the tracker lost is all NaN."""
    array = as_array(values, name)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise SplError(f"`{name}` must have shape {shape}, but has {array.shape}, of type {array.dtype}.")
    return np.where((np.abs(array) <= limits.MAX_MAGNITUDE).all(axis=-1, keepdims=True), array, np.nan).astype(float)


def rotation_vectors(pose: ArrayLike, joints: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A pose as rotation vectors with NaN for lost joints, and its quaternions if it came as such."""
    if as_array(pose, "pose").shape == (joints, 4):
        quats = vectors(pose, (joints, 4), "pose")
        quats[~quats.any(axis=-1)] = np.nan  # Trackers send zeros for a joint that they lost.
        return geometry.quat_to_rotvec(quats / np.linalg.norm(quats, axis=-1, keepdims=True)), quats
    rotations = vectors(pose, (joints, 3), "pose")
    if units.in_degrees(rotations):
        raise SplError(
            f"`pose` seems to be in degrees: it holds angles of up to {np.nanmax(np.abs(rotations)):.0f}. "
            "Give rotation vectors in radians, or quaternions."
        )
    return rotations, None


class Clock:
    """Follows the times of the frames, and refuses those that are not seconds running forward.

    Attributes:
        time: That of the newest frame, or None before the first.
    """

    def __init__(self, source_fps: float, fps: float) -> None:
        self._source_fps, self._fps = source_fps, fps
        self.time: float | None = None
        self._offered, self._paused = math.nan, False

    def advance(self, time: float | None) -> float:
        """Moves on to `time`, or by one of the source's frames without it, and returns the step in frames at `fps`."""
        if time is None or not math.isfinite(time):
            self.time = (self.time or 0.0) + 1 / self._source_fps
            return 1 / frame_step(self._source_fps, self._fps)
        if self.time is not None and time < self.time:
            raise SplError(f"`time` went back from {self.time} to {time}. Call reset() to start again.")
        step, was_paused = time - self._offered, self._paused
        self._offered, self._paused = time, step >= _PAUSE
        if was_paused and self._paused:
            unit = units.clock_unit(step) or "ms"
            raise SplError(f"`time` must be in seconds, but steps by {step:g} a frame. Is the clock in {unit}?")
        elapsed = 1.0 if self.time is None else (time - self.time) * self._fps
        self.time = time
        return elapsed
