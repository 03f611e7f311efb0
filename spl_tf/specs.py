"""What a model reads and predicts: skeleton, frame rate and window."""

import dataclasses
from typing import Any

import numpy as np

from spl_tf import fields, limits, rigs
from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton, humans, tree
from spl_tf.geometry.arrays import Tensor


@dataclasses.dataclass(frozen=True)
class Spec:
    """The shape and meaning of a model's input and output.

    Attributes:
        skeleton: The whole skeleton, which a model takes and returns.
        up: The world's up axis: "x", "y" or "z", with a leading "-" if it points the other way.
        modelled: The joints that a model predicts; the others keep their last pose.
        fps: Frames a second.
        seed_frames: Frames that a model reads.
        horizon: Frames that it predicts by default.
        root: The joint that carries the body through the world. Joints above it are taken to stand still.
        actions: Names of the action labels, if the data has any.
        pose: The field in which the data holds its pose: "rotations", or "positions" for keypoints.
    """

    skeleton: Skeleton
    up: str
    modelled: tuple[int, ...]
    fps: float
    seed_frames: int
    horizon: int
    root: int = 0
    actions: tuple[str, ...] = ()
    pose: str = fields.ROTATIONS

    def __post_init__(self) -> None:
        object.__setattr__(self, "modelled", tuple(sorted(set(map(int, self.modelled)))))
        object.__setattr__(self, "actions", tuple(self.actions))
        object.__setattr__(self, "fps", float(self.fps))
        joints = range(self.joints)
        rules = {
            "up": (self.up.removeprefix("-") in ("x", "y", "z"), "x, y or z, with or without a leading -"),
            "modelled": (self.modelled and set(self.modelled) <= set(joints), f"some of joints 0 to {joints[-1]}"),
            "fps": (0 < self.fps <= limits.MAX_FPS, f"above 0 and at most {limits.MAX_FPS:g}"),
            "seed_frames": (self.seed_frames in range(2, limits.MAX_HORIZON + 1), f"2 to {limits.MAX_HORIZON}"),
            "horizon": (self.horizon in range(1, limits.MAX_HORIZON + 1), f"1 to {limits.MAX_HORIZON}"),
            "root": (self.root in joints, f"one of joints 0 to {joints[-1]}"),
            "pose": (self.pose in fields.POSES, " or ".join(fields.POSES)),
        }
        for field, (holds, expected) in rules.items():
            if not holds:
                raise SplError(f"A spec's `{field}` must be {expected}, but is {getattr(self, field)!r}.")

    @property
    def joints(self) -> int:
        """The number of joints in the whole skeleton."""
        return len(self.skeleton)

    @property
    def modelled_parents(self) -> tuple[int, ...]:
        """The tree of the modelled joints alone, as indices into `modelled`."""
        return tree.subtree_parents(self.skeleton.parents, self.modelled)

    @property
    def modelled_without_root(self) -> list[int]:
        """The modelled joints other than the root."""
        return [joint for joint in self.modelled if joint != self.root]

    @property
    def holds_root(self) -> bool:
        """Whether the root must keep its rotation. AMASS's specs leave it out only because published scores do."""
        window = (self.modelled, self.fps, self.seed_frames)  # The same joints are left if a user excludes the root.
        is_mpjpe = window == (AMASS_MPJPE.modelled, AMASS_MPJPE.fps, AMASS_MPJPE.seed_frames)
        is_published = self.skeleton.names == AMASS.skeleton.names and (self.modelled == AMASS.modelled or is_mpjpe)
        return self.root not in self.modelled and not is_published

    def positions(self, window: fields.Frames) -> Tensor:
        """A window's joint positions: its own, or from its rotations, with the root on its path or at the origin."""
        if fields.POSITIONS in window:
            return window[fields.POSITIONS]
        places = self.skeleton.transforms(window[fields.ROTATIONS])[1]
        places = places - places[..., self.root : self.root + 1, :]
        return places + window[fields.ROOT_POSITIONS][..., None, :] if fields.ROOT_POSITIONS in window else places

    def without_root(self, rotations: Tensor) -> Tensor:
        """Rotations `(..., joints, 3)` with the root's zeroed."""
        return rotations * (np.arange(self.joints) != self.root).astype(np.float32)[:, None]

    def body_positions(self, rotations: Tensor) -> Tensor:
        """Joint positions `(..., joints, 3)` with the root's rotation and translation zeroed."""
        return self.skeleton.transforms(self.without_root(rotations))[1]

    def find_in(self, rig: Skeleton) -> rigs.Match:
        """Finds its joints or points in another rig, or raises `rigs.OtherRig`."""
        if self.pose == fields.POSITIONS:
            return rigs.match_points(self.skeleton, rig)
        return rigs.match_rig(self.skeleton, self.root, rig)

    def replace(self, **changes: Any) -> "Spec":
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """The spec as plain values, ready for JSON. The default `pose` is left out, as in all stored specs of rigs."""
        values = dataclasses.asdict(self)
        if self.pose == fields.ROTATIONS:
            del values["pose"]
        return values

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Spec":
        """The inverse of `to_dict`."""
        return cls(**{**values, "skeleton": Skeleton(**values["skeleton"])})


H36M = Spec(
    humans.H36M,
    up="y",
    modelled=(*range(5), *range(6, 10), *range(11, 15), *range(16, 20), *range(24, 28)),
    fps=25,
    seed_frames=50,
    horizon=10,
    actions=(
        *("walking", "eating", "smoking", "discussion", "directions", "greeting", "phoning", "posing", "purchases"),
        *("sitting", "sittingdown", "takingphoto", "waiting", "walkingdog", "walkingtogether"),
    ),
)
AMASS = Spec(humans.SMPL, up="z", modelled=(*range(1, 7), 9, *range(12, 20)), fps=60, seed_frames=120, horizon=24)
# For the `amass_mpjpe` protocol, whose "25 Hz" is 30 Hz on the 60 and 120 Hz recordings that it is scored on.
AMASS_MPJPE = AMASS.replace(modelled=range(1, 22), fps=30, seed_frames=50, horizon=25)
