"""A clip's activity: how fast the body moves as a whole, eight times a second.

It is the root mean square of the joints' speeds, so their order, their axes and their rest pose do not change it, and
nor do the unit, the heading or a mirror. It is smoothed in seconds, so the frame rate hardly does. No pose can be had
from it.
"""

import math

import numpy as np

from spl_tf import fields, geometry

RATE = 8.0  # Values a second.
STEP = 0.0025  # Of the logarithm, from one whole number to the next.
_VELOCITY_SECONDS = 0.08  # The width of the Gaussian that averages velocities, and with them any rounding.
_SPEED_SECONDS = 0.11  # The width of the one that leaves nothing too quick for `RATE`.
_MARGIN_SECONDS = 0.25  # Nearer to an end than this, a value depends on where the clip was trimmed.
_REACH = 3  # Widths at which a Gaussian is cut off.
_REST = 0.2  # Radians or body radii a second. Speeds far below it, such as those of rounding, count for little.
_CHUNK = 2**21  # Numbers handled at once, so that a long take needs little memory.


def activity(poses: np.ndarray, fps: float, pose: str) -> np.ndarray:
    """The logarithm of the joints' speed, in whole `STEP`s. `poses` `(frames, joints, 3)` are the field `pose`."""
    seconds = (len(poses) - 1) / fps
    count = math.floor((seconds - 2 * _MARGIN_SECONDS) * RATE) + 1
    if count < 1:
        return np.zeros(0, np.int16)
    poses = poses.astype(np.float32, copy=False)
    if pose == fields.ROTATIONS:
        parts = map(_turns, np.array_split(poses, min(1 + poses.size // _CHUNK, poses.shape[1]), axis=1))
    else:
        parts = map(_shifts, [poses])
    velocities = (_smooth(steps * fps, _VELOCITY_SECONDS * fps) for steps in parts)
    squares = sum(np.einsum("tjc,tjc->t", part, part) for part in velocities)
    speeds = _smooth(np.sqrt(squares / poses.shape[1]), _SPEED_SECONDS * fps)
    times = (np.arange(count) - (count - 1) / 2) / RATE  # From the middle of the clip.
    sampled = np.interp(times * fps + (len(speeds) - 1) / 2, np.arange(len(speeds)), speeds)
    return np.rint(np.log1p(sampled / _REST) / STEP).astype(np.int16)


def _turns(rotations: np.ndarray) -> np.ndarray:
    """Steps between quaternions, doubled so that their length is the angle."""
    quats = geometry.continuous_quat(geometry.rotvec_to_quat(rotations))
    return 2 * np.diff(quats, axis=0)


def _shifts(points: np.ndarray) -> np.ndarray:
    """Steps of the points about their centre, in body radii. A lost point takes none."""

    def centred(values: np.ndarray) -> np.ndarray:
        seen = np.maximum(np.isfinite(values).sum(axis=1, keepdims=True), 1)
        return np.nan_to_num(values - np.nansum(values, axis=1, keepdims=True) / seen)

    radii = np.linalg.norm(centred(points), axis=-1)
    radius = np.median(radii[radii > 0]) if radii.any() else 1.0
    return centred(np.diff(points, axis=0)) / radius


def _smooth(values: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian average along the first axis, whose `width` is in frames."""
    from scipy import ndimage

    return ndimage.gaussian_filter1d(values, width, axis=0, radius=math.ceil(_REACH * width))
