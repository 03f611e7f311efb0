"""One clip of motion, with all that its file said."""

import dataclasses
from typing import Any

import numpy as np

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import frame_step, lerp, slerp


def check_size(frames: float, joints: int) -> None:
    """Refuses a clip that is empty or past the limits, before it takes any memory."""
    most = min(limits.MAX_FRAMES, limits.MAX_JOINT_FRAMES // joints)
    if not 1 <= frames <= most:
        raise SplError(f"a clip of {joints} joints must have 1 to {most} frames, but this has {frames:.0f}.")


def check_fps(fps: float, name: str = "fps") -> None:
    """Refuses a frame rate that no recording has."""
    if not 1 / limits.MAX_FPS <= fps <= limits.MAX_FPS:
        raise SplError(f"`{name}` must be from {1 / limits.MAX_FPS:g} to {limits.MAX_FPS:g} Hz, but is {fps:g}.")


def checked_array(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Returns `values` as float64, or raises unless they are finite numbers of that shape."""
    array = np.asarray(values)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise SplError(f"`{name}` must be numbers of shape {shape}, but is {array.dtype} of shape {array.shape}.")
    with np.errstate(invalid="ignore", over="ignore"):
        array = array.astype(np.float64, copy=False)
    sound = np.abs(array) <= limits.MAX_MAGNITUDE
    if not sound.all():
        index = np.unravel_index(np.argmin(sound), shape)
        raise SplError(
            f"`{name}` holds {array[index]} at index {list(map(int, index))}; "
            f"expected finite numbers up to {limits.MAX_MAGNITUDE:g}."
        )
    return array


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Motion:
    """A skeleton's poses over time. `len(motion)` counts frames, and `motion[a:b]` cuts some out.

    Attributes:
        skeleton: The rig, with the file's own offsets.
        rotations: `(frames, joints, 3)`, each joint's rotation vector in its parent's frame.
        root_positions: `(frames, 3)`, the world position of joint 0.
        fps: Frames a second.
        translations: `(frames, 3)` for each other joint that has position channels. They replace its offset.
        end_sites: Pairs of a joint and the offset of a tip that hangs from it.
        channels: Each joint's BVH channels, such as "Zrotation", in the file's order. Empty for other formats.
        tracks: Other arrays with a row for each frame: a BVH file's own angles, or an npz file's finger poses.
        extras: Arrays that hold for the whole clip, such as an npz file's `betas` and `gender`.
    """

    skeleton: geometry.Skeleton
    rotations: np.ndarray
    root_positions: np.ndarray
    fps: float
    translations: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)
    end_sites: tuple[tuple[int, tuple[float, ...]], ...] = ()
    channels: tuple[tuple[str, ...], ...] = ()
    tracks: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    extras: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        frames, joints = len(self.rotations), len(self.skeleton)
        check_size(frames, joints)
        check_fps(self.fps)
        if self.skeleton.parents[0] != -1:
            raise SplError("A motion's joint 0 must be a root, with -1 in `parents`.")
        if not set(self.translations) <= set(range(1, joints)):
            raise SplError(f"`translations` must be for joints 1 to {joints - 1}, not {list(self.translations)}.")
        if any(joint not in range(joints) for joint, _ in self.end_sites):
            raise SplError(f"`end_sites` must hang from joints 0 to {joints - 1}.")
        if len(self.channels) not in (0, joints) or any(len(track) != frames for track in self.tracks.values()):
            raise SplError(f"`channels` must be empty or list {joints} joints, and `tracks` must have {frames} frames.")
        checked = {
            "fps": float(self.fps),
            "rotations": checked_array(self.rotations, (frames, joints, 3), "rotations"),
            "root_positions": checked_array(self.root_positions, (frames, 3), "root_positions"),
            "translations": {j: checked_array(v, (frames, 3), "translations") for j, v in self.translations.items()},
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.rotations)

    def __repr__(self) -> str:
        return f"Motion({len(self)} frames at {self.fps:g} Hz, {self.skeleton})"

    def __getitem__(self, frames: slice) -> "Motion":
        if not isinstance(frames, slice):
            raise TypeError(f"A motion takes a slice of frames, such as motion[10:20], not {frames!r}.")
        return self.at(np.arange(len(self))[frames], self.fps / abs(frames.step or 1))

    def replace(self, **changes: Any) -> "Motion":
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def at(self, frames: np.ndarray, fps: float) -> "Motion":
        """The poses at fractional frame indices, as a clip of rate `fps`. The first and last pose hold outside."""
        nearest = np.clip(np.rint(frames), 0, len(self) - 1).astype(int)
        return self.replace(
            rotations=slerp(self.rotations, frames),
            root_positions=lerp(self.root_positions, frames),
            fps=fps,
            translations={joint: lerp(values, frames) for joint, values in self.translations.items()},
            tracks={name: values[nearest] for name, values in self.tracks.items()},
        )

    def resample(self, fps: float) -> "Motion":
        """The clip at another rate, from the same first frame: by striding at a whole ratio, and by slerp otherwise."""
        check_fps(fps)
        step = frame_step(self.fps, fps)
        frames = int((len(self) - 1) / step + 1e-6) + 1
        check_size(frames, len(self.skeleton))
        return self.at(np.arange(frames) * step, fps)

    def offsets(self) -> np.ndarray:
        """`(frames, joints, 3)`: each joint's place in its parent's frame, position channels included."""
        offsets = np.tile(self.skeleton.offsets, (len(self), 1, 1))
        for joint, values in {0: self.root_positions, **self.translations}.items():
            offsets[:, joint] = values
        return offsets

    def transforms(self) -> tuple[np.ndarray, np.ndarray]:
        """World rotations `(frames, joints, 3, 3)` and world positions `(frames, joints, 3)`."""
        rotmats = geometry.rotvec_to_rotmat(self.rotations)
        return geometry.forward_kinematics(rotmats, self.skeleton.parents, self.offsets())

    def positions(self) -> np.ndarray:
        """World positions `(frames, joints, 3)`, in the skeleton's unit."""
        return self.transforms()[1]
