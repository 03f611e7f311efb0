"""The fields that a window of motion can hold. Shape checks, mirroring and export signatures follow from this table.

A window is a dict from field names to arrays, each with the batch first.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spl_tf.errors import SplError

ROTATIONS = "rotations"
POSITIONS = "positions"
BODY_POSITIONS = "body_positions"
SEEN = "seen"
ROOT_POSITIONS = "root_positions"
ACTION = "action"
NOISE = "noise"
RADIUS = "radius"
POSES = (ROTATIONS, POSITIONS)  # The fields that can hold a pose.

Frames = dict[str, Any]  # A window, as NumPy arrays or as tensors.
Size = int | None  # None is a size that is left open.


def _swap_sides(mirror: Any, values: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.take(values, mirror.partners, axis=axis)


def _mirror_joints(mirror: Any, values: np.ndarray) -> np.ndarray:
    return mirror.points(_swap_sides(mirror, values, axis=-2))


@dataclasses.dataclass(frozen=True)
class Field:
    """One kind of value in a window.

    Attributes:
        axes: Those after the batch: "frames", "joints", a fixed size, or "own" for any axes that a model chooses.
        dtype: The NumPy name of its type.
        reflect: From a rig's `Mirror` and the values to those of the mirrored motion.
    """

    axes: tuple[str | int, ...]
    dtype: str = "float32"
    reflect: Callable[[Any, np.ndarray], np.ndarray] = lambda mirror, values: values

    @property
    def per_frame(self) -> bool:
        """Whether it has a value for each frame, and not one for the whole window."""
        return "frames" in self.axes

    def shape(self, batch: Size, frames: Size, joints: Size, own: tuple[Size, ...] = ()) -> tuple[Size, ...]:
        """The shape of a batch of windows."""
        named = {"frames": (frames,), "joints": (joints,), "own": own}
        return (batch, *(size for axis in self.axes for size in (named[axis] if isinstance(axis, str) else (axis,))))


FIELDS = {
    # Each joint's rotation vector against its parent, in radians.
    ROTATIONS: Field(("frames", "joints", 3), reflect=lambda mirror, values: mirror.rotations(values)),
    # Each joint's place in the world, in the skeleton's unit.
    POSITIONS: Field(("frames", "joints", 3), reflect=_mirror_joints),
    # In a forecast: each joint's place with the root's rotation and translation zeroed.
    BODY_POSITIONS: Field(("frames", "joints", 3), reflect=_mirror_joints),
    # Whether a joint was observed. Where it was not, its pose means nothing.
    SEEN: Field(("frames", "joints"), "bool", _swap_sides),
    # The place in the world of the spec's root.
    ROOT_POSITIONS: Field(("frames", 3), reflect=lambda mirror, values: mirror.points(values)),
    # An index into the spec's actions, or -1 for none.
    ACTION: Field((), "int32"),
    # In a seed: random numbers that pick one of several futures.
    NOISE: Field(("own",)),
    # In a forecast: how far from it each joint may turn out to be, for each of the model's levels of confidence.
    RADIUS: Field(("frames", "joints", "own"), reflect=lambda mirror, values: _swap_sides(mirror, values, axis=-2)),
}


def mirrored(window: Mapping[str, np.ndarray], mirror: Any) -> dict[str, np.ndarray]:
    """The window with left and right swapped by a rig's `Mirror`."""
    return {name: FIELDS[name].reflect(mirror, values) for name, values in window.items()}


def from_points(points: np.ndarray) -> Frames:
    """The fields for keypoints `(..., points, 3)` that are NaN where they were not seen."""
    return {POSITIONS: np.nan_to_num(points), SEEN: np.isfinite(points[..., 0])}


def to_points(window: Mapping[str, np.ndarray]) -> np.ndarray:
    """The inverse of `from_points`."""
    return np.where(window[SEEN][..., None] if SEEN in window else True, window[POSITIONS], np.nan)


def cut_frames(window: Mapping[str, Any], frames: slice) -> Frames:
    """Some of the window's frames. Fields that have no frames are kept whole."""
    return {name: values[:, frames] if FIELDS[name].per_frame else values for name, values in window.items()}


def check(window: Mapping[str, Any], pose: str, frames: Size, joints: int, what: str) -> None:
    """Raises unless `window` holds the field `pose`, and all its fields are known and agree in shape.

    With None for `frames` any length will do. `what` names the window in the message, such as "seed".
    """
    if pose not in window or not set(window) <= set(FIELDS):
        others = ", ".join(repr(name) for name in FIELDS if name not in (pose, RADIUS, BODY_POSITIONS))
        raise SplError(f"A {what} needs {pose!r}, and may have {others}; got {list(window)}.")
    batch, found_frames = (*window[pose].shape, None, None)[:2]
    for name, values in window.items():
        found = tuple(values.shape)
        wanted = FIELDS[name].shape(batch, frames or found_frames, joints, own=found[len(FIELDS[name].axes) :])
        if len(found) != len(wanted) or any(None not in sizes and sizes[0] != sizes[1] for sizes in zip(found, wanted)):
            shape = ", ".join(["batch", *(str(size or "frames") for size in wanted[1:])])
            raise SplError(f"The {what}'s {name} must have shape ({shape}), but the shape is {found}.")
