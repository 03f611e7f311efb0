"""Forecasts from live input, a frame at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.geometry import canonical_rotvec
from spl_tf.geometry.interpolation import lerp, lerp_rotvecs
from spl_tf.serving.timeline import Timeline


def _frame(values: ArrayLike, shape: tuple[int, ...], name: str) -> tuple[np.ndarray, np.ndarray]:
    """One frame `(1, *shape)`, and which of its vectors the tracker lost."""
    array = np.array(values, np.float64)[None]
    if array.shape[1:] != shape:
        raise SplError(f"`{name}` must have shape {shape}, but has {array.shape[1:]}.")
    return array, np.asarray(~(np.abs(array) <= limits.MAX_MAGNITUDE).all(axis=-1))


class Stream:
    """Keeps the last `seed_frames` of a live skeleton, and forecasts from them.

    Until that many have come, the first frame stands in for the ones before it. From then on the answer is
    `model.predict` on the last `seed_frames`.

    Args:
        model: A forecaster. It is run once here, so that the first frame does not wait for tracing.
        action: One of `model.spec.actions`, for a model that reads action labels.

    Example:
        stream = Stream(model)
        stream.push(pose, root_position=hips, time=seconds)
        draw(stream.pose_at(50), stream.root_at(50))
    """

    def __init__(self, model: Any, action: str | None = None) -> None:
        self.model, self.action = model, action
        self._spec = model.spec
        self._grid = np.arange(1 - self._spec.seed_frames, 1)
        self.reset()
        for root_position in (None, np.zeros(3)):
            self.push(np.zeros((self._spec.joints, 3)), root_position)
        self.reset()

    def reset(self) -> None:
        """Forgets every frame, as for a new performer or a cut."""
        self._time = 0.0
        self._ages = np.empty(0)  # In model frames: 0 for the newest frame, and negative before it.
        self._poses = np.empty((0, self._spec.joints, 3))
        self._roots: np.ndarray | None = None
        self._timeline: Timeline | None = None

    def push(self, pose: ArrayLike, root_position: ArrayLike | None = None, time: float | None = None) -> np.ndarray:
        """Adds a frame and returns the forecast, `(horizon, joints, 3)` at the model's rate.

        A joint or a root position with a NaN in it is replaced by what the last forecast expected of it.

        Args:
            pose: `(joints, 3)` rotation vectors on `model.spec.skeleton`.
            root_position: `(3,)`, the world position of joint `spec.root`, in the scale of that skeleton.
            time: In seconds, on any clock that does not run back. The default is one model frame after the last.
                A frame with the last one's time replaces it.
        """
        spec = self._spec
        pose, lost = _frame(pose, (spec.joints, 3), "pose")
        root, root_lost = _frame(np.full(3, np.nan) if root_position is None else root_position, (3,), "root_position")
        if time is None or not math.isfinite(time):
            time, elapsed = self._time + 1 / spec.fps, 1.0
        else:
            elapsed = (time - self._time) * spec.fps
        if self._timeline is None:
            if lost.all():
                return np.zeros((spec.horizon, spec.joints, 3), np.float32)
            pose[lost] = 0
        elif elapsed < 0:
            raise SplError(f"`time` went back from {self._time} to {time}. Call reset() to start again.")
        elif lost.any():
            pose[lost] = self.pose_at(self._coast_ms(elapsed))[lost[0]]

        roots = self._roots
        if roots is None:
            roots = None if root_lost.any() else root.repeat(len(self._ages), axis=0)
        elif root_lost.any():
            root = self.root_at(self._coast_ms(elapsed))[None]

        # Keep the window, and the one frame before it that interpolation may need.
        ages = self._ages - elapsed
        kept = slice(max(0, int(np.searchsorted(ages, self._grid[0], "right")) - 1), np.searchsorted(ages, 0))
        self._time, self._ages = time, np.append(ages[kept], 0)
        self._poses = np.concatenate([self._poses[kept], pose])
        self._roots = None if roots is None else np.concatenate([roots[kept], root])

        frames = np.interp(self._grid, self._ages, np.arange(len(self._ages)))
        path = None if self._roots is None else lerp(self._roots, frames)
        self._timeline = Timeline(self.model, lerp_rotvecs(canonical_rotvec(self._poses), frames), path, self.action)
        return self._timeline.until(spec.horizon)[0][1:].astype(np.float32)

    def pose_at(self, lead_ms: float) -> np.ndarray:
        """The pose `(joints, 3)` expected `lead_ms` after the newest frame, also past the model's horizon."""
        rotations, _, lead = self._until(lead_ms)
        return lerp_rotvecs(canonical_rotvec(rotations), lead)[0]

    def root_at(self, lead_ms: float) -> np.ndarray:
        """The root's world position `(3,)` expected `lead_ms` after the newest frame."""
        if self._roots is None:
            raise SplError("The stream has no root position yet. Give `root_position` to push().")
        _, path, lead = self._until(lead_ms)
        return lerp(path, lead)[0]

    def _coast_ms(self, elapsed: float) -> float:
        return 1000 * min(elapsed, self._spec.horizon) / self._spec.fps

    def _until(self, lead_ms: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lead = lead_ms * self._spec.fps / 1000
        if self._timeline is None:
            raise SplError("The stream has no frame yet. Call push() first.")
        if not 0 <= lead <= limits.MAX_HORIZON:
            raise SplError(f"`lead_ms` must be 0 to {1000 * limits.MAX_HORIZON / self._spec.fps:.0f}, not {lead_ms:g}.")
        return *self._timeline.until(lead), np.array([lead])
