"""A skeleton, and its left-right symmetry, as values."""

import dataclasses
from typing import Any

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor
from spl_tf.geometry.kinematics import forward_kinematics
from spl_tf.geometry.rotations import rotvec_to_rotmat

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}  # In each unit of length that a file may state.


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """A tree of joints. Any sequences or arrays may be given; they are kept as tuples.

    Attributes:
        names: One for each joint; they may repeat.
        parents: Each joint's parent, -1 for a root.
        offsets: `(joints, 3)`, each joint's place in its parent's frame.
        unit: A key of `METRES`, or "" where the source does not say.
    """

    names: tuple[str, ...]
    parents: tuple[int, ...]
    offsets: Any
    unit: str = "m"

    def __post_init__(self) -> None:
        tree.ancestors(self.parents)
        offsets = np.asarray(self.offsets, np.float64)
        joints = len(self.parents)
        if len(self.names) != joints or offsets.shape != (joints, 3):
            raise SplError(
                f"A skeleton with {joints} parents needs {joints} names and offsets of shape ({joints}, 3), "
                f"but got {len(self.names)} names and shape {offsets.shape}."
            )
        if not np.isfinite(offsets).all():
            raise SplError("A skeleton's `offsets` must be finite.")
        object.__setattr__(self, "names", tuple(map(str, self.names)))
        object.__setattr__(self, "parents", tuple(map(int, self.parents)))
        object.__setattr__(self, "offsets", tuple(map(tuple, offsets.tolist())))

    def __len__(self) -> int:
        return len(self.parents)

    def __repr__(self) -> str:
        return f"Skeleton({len(self)} joints from {self.names[0]!r})"

    def transforms(self, rotations: Tensor) -> tuple[Tensor, Tensor]:
        """Local rotation vectors `(..., joints, 3)` -> global rotations `(..., joints, 3, 3)` and positions."""
        return forward_kinematics(rotvec_to_rotmat(rotations), self.parents, self.offsets)


@dataclasses.dataclass(frozen=True)
class Mirror:
    """A reflection that maps a rig's motion to its other side.

    Attributes:
        partners: For each joint, the one that it swaps with (itself on the middle line).
        axis: The normal of the mirror plane: 0, 1 or 2.
    """

    partners: tuple[int, ...]
    axis: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "partners", tuple(map(int, self.partners)))

    def points(self, points: np.ndarray) -> np.ndarray:
        """Reflects positions `(..., 3)`."""
        return points * np.where(np.arange(3) == self.axis, -1, 1).astype(points.dtype)

    def rotations(self, rotvec: np.ndarray) -> np.ndarray:
        """Reflects poses `(..., joints, 3)`."""
        return -self.points(np.take(rotvec, self.partners, axis=-2))
