"""What `Motion` and `Keypoints` share: frames at a rate, and the checks of their arrays."""

import abc
import dataclasses
from typing import Any, Self

import numpy as np

from spl_tf import geometry, limits, rigs
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import frame_count, frame_step


def most_frames(joints: int) -> int:
    """How many frames a clip of so many joints or points may have."""
    if not 1 <= joints <= limits.MAX_JOINTS:
        raise SplError(f"a clip must have 1 to {limits.MAX_JOINTS} joints or points, but this has {joints}.")
    return min(limits.MAX_FRAMES, limits.MAX_JOINT_FRAMES // joints)


def check_size(frames: float, joints: int) -> None:
    """Refuses a clip that is empty or past the limits, before it takes any memory."""
    most = most_frames(joints)
    if not 1 <= frames <= most:
        raise SplError(f"a clip of {joints} joints must have 1 to {most} frames, but this has {frames:.0f}.")


def check_fps(fps: float, name: str = "fps") -> None:
    """Refuses a frame rate that no recording has."""
    if np.ndim(fps) or np.asarray(fps).dtype.kind not in "fiu":
        raise SplError(f"`{name}` must be a number of frames a second, but is {fps!r:.40}.")
    if not 1 / limits.MAX_FPS <= fps <= limits.MAX_FPS:
        raise SplError(f"`{name}` must be from {1 / limits.MAX_FPS:g} to {limits.MAX_FPS:g} Hz, but is {fps:g}.")


def checked_up(up: str | None) -> str | None:
    """An up axis in its usual spelling, such as "y" for "+Y"."""
    if up is not None:
        up = str(up).lower().removeprefix("+")
        rigs.upright(up)
    return up


def as_array(values: Any, name: str) -> np.ndarray:
    """`np.asarray`, with a message for rows of different lengths."""
    try:
        return np.asarray(values)
    except ValueError:
        raise SplError(f"`{name}` must be an array, but its rows differ in length.") from None


def checked_array(values: Any, shape: tuple[int, ...], name: str, *, gaps: bool = False) -> np.ndarray:
    """Returns `values` as float64, or raises unless they are finite numbers of that shape, or NaN if `gaps`."""
    array = as_array(values, name)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise SplError(f"`{name}` must be numbers of shape {shape}, but is {array.dtype} of shape {array.shape}.")
    with np.errstate(invalid="ignore", over="ignore"):
        array = array.astype(np.float64, copy=False)
    sound = (array <= limits.MAX_MAGNITUDE) & (array >= -limits.MAX_MAGNITUDE)  # `np.abs` would copy a long take.
    if gaps:
        sound |= np.isnan(array)
    if not sound.all():
        index = np.unravel_index(np.argmin(sound), shape)
        raise SplError(
            f"`{name}` holds {array[index]} at index {list(map(int, index))}; "
            f"expected finite numbers up to {limits.MAX_MAGNITUDE:g}."
        )
    return array


class Clip(abc.ABC):
    """A `Motion` or `Keypoints`. `len(clip)` counts frames, and `clip[a:b]` cuts some out."""

    fps: float
    up: str | None
    skeleton: geometry.Skeleton
    tracks: dict[str, np.ndarray]

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def at(self, frames: np.ndarray, fps: float) -> Self:
        """The poses at fractional frame indices, as a clip of rate `fps`. The first and last pose hold outside."""

    @abc.abstractmethod
    def positions(self) -> np.ndarray:
        """World positions `(frames, joints, 3)`, in the skeleton's unit."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} frames at {self.fps:g} Hz, {self.skeleton})"

    def __getitem__(self, frames: slice) -> Self:
        if not isinstance(frames, slice):
            raise TypeError(f"A clip takes a slice of frames, such as clip[10:20], not {frames!r}.")
        return self.at(np.arange(len(self))[frames], self.fps / abs(frames.step or 1))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def resample(self, fps: float) -> Self:
        """The clip at another rate, from the same first frame: by striding at a whole ratio, or else interpolated."""
        check_fps(fps)
        step = frame_step(self.fps, fps)
        frames = frame_count(len(self), step)
        check_size(frames, len(self.skeleton))
        return self.at(np.arange(frames) * step, fps)

    def up_axis(self, root: int | None = None) -> str:
        """Which way is up, such as "y" or "-z": `up` if the file or the caller stated it, or else as the body shows.

        `root` is `root_joint()`, if that has been found already.
        """
        if self.up:
            return self.up
        root = self.root_joint() if root is None else root
        return rigs.find_up(self.skeleton.parents, self._some_positions(), rest=self._rest(), root=root)

    def root_joint(self) -> int:
        """The joint that carries the body, which on a person is the hips."""
        return rigs.find_root(self.skeleton.parents, self._some_positions())

    @abc.abstractmethod
    def _some_positions(self) -> np.ndarray:
        """Enough frames to tell the root, and which way is up."""

    def _rest(self) -> geometry.Skeleton | None:
        """The skeleton, if it stands in a rest pose."""
        return None

    def _tracks_at(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        nearest = np.clip(np.rint(frames), 0, len(self) - 1).astype(int)
        return {name: values[nearest] for name, values in self.tracks.items()}
