"""One clip of motion, with all that its file said."""

import dataclasses
from typing import Any

import numpy as np

from spl_tf import geometry, rigs
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import lerp, slerp
from spl_tf.io import smpl
from spl_tf.io.clip import Clip, as_array, check_fps, check_size, checked_array, checked_up
from spl_tf.io.request import NOTES


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Motion(Clip):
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
        up: The up axis, such as "y" or "-z", if the file or the caller states it. See also `up_axis()`.
        source: What a reader keeps of its file, such as a glTF scene, so that the clip can be written in the same form.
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
    up: str | None = None
    source: object = None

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
            "up": checked_up(self.up),
            "rotations": checked_array(self.rotations, (frames, joints, 3), "rotations"),
            "root_positions": checked_array(self.root_positions, (frames, 3), "root_positions"),
            "translations": {j: checked_array(v, (frames, 3), "translations") for j, v in self.translations.items()},
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_smpl(
        cls,
        global_orient: Any,
        body_pose: Any,
        transl: Any = None,
        fps: Any = None,
        *,
        up: str | None = None,
        pose_form: str | None = None,
        trans_unit: str | None = None,
    ) -> "Motion":
        """A motion from SMPL's parameters, as trackers give them. Each may have a batch axis of 1 before its frames.

        Args:
            global_orient: The root's rotation in each frame.
            body_pose: The rotations of the 21 or 23 joints after the root: rotation vectors, matrices, quaternions or
                6D, flat or by joint. Frames that are NaN are filled in from their neighbours.
            transl: `(frames, 3)`, where the pelvis is. Without it the body stays at the origin.
            fps: Frames a second.
            up: The up axis, if it is known. A camera's is usually "-y".
            pose_form: A key of `rotation_forms.FORMS`, for values that do not show their form.
            trans_unit: "m", "cm" or "mm", for a translation that does not show its unit.
        """
        check_fps(fps)
        given = {"global_orient": global_orient, "body_pose": body_pose, "transl": transl}
        given |= {"pose_form": pose_form, "trans_unit": trans_unit}
        arrays = {key: as_array(value, key) for key, value in given.items() if value is not None}
        return cls(**smpl.motion_fields(arrays, fps, NOTES.warning), up=up)

    def __len__(self) -> int:
        return len(self.rotations)

    @property
    def names(self) -> tuple[str, ...]:
        """The joints' names."""
        return self.skeleton.names

    def at(self, frames: np.ndarray, fps: float) -> "Motion":
        """The poses at fractional frame indices, as a clip of rate `fps`. The first and last pose hold outside."""
        return self.replace(
            rotations=slerp(self.rotations, frames),
            root_positions=lerp(self.root_positions, frames),
            fps=fps,
            translations={joint: lerp(values, frames) for joint, values in self.translations.items()},
            tracks=self._tracks_at(frames),
        )

    def root_joint(self) -> int:
        """The joint that carries the body, which on a person is the hips."""
        return super().root_joint() if self.translations else rigs.root_of_rigid(self.skeleton)

    def _some_positions(self) -> np.ndarray:
        return self._transforms(rigs.bones.spread(len(self)))[1]

    def _rest(self) -> geometry.Skeleton:
        return self.skeleton

    def offsets(self) -> np.ndarray:
        """`(frames, joints, 3)`: each joint's place in its parent's frame, position channels included."""
        return self._offsets(slice(None))

    def transforms(self) -> tuple[np.ndarray, np.ndarray]:
        """World rotations `(frames, joints, 3, 3)` and world positions `(frames, joints, 3)`."""
        return self._transforms(slice(None))

    def positions(self) -> np.ndarray:
        """World positions `(frames, joints, 3)`, in the skeleton's unit."""
        return self.transforms()[1]

    def path(self, joint: int) -> np.ndarray:
        """One joint's world positions `(frames, 3)`."""
        return self.positions()[:, joint] if joint else self.root_positions

    def _offsets(self, frames: slice | np.ndarray) -> np.ndarray:
        offsets = np.tile(self.skeleton.offsets, (len(self.root_positions[frames]), 1, 1))
        for joint, values in {0: self.root_positions, **self.translations}.items():
            offsets[:, joint] = values[frames]
        return offsets

    def _transforms(self, frames: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rotmats = geometry.rotvec_to_rotmat(self.rotations[frames])
        return geometry.forward_kinematics(rotmats, self.skeleton.parents, self._offsets(frames))
