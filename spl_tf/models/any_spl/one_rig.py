"""Tunes `any_spl` to one rig, by the error of the pose that it finally gives there."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf import rigs
from spl_tf.errors import SplError
from spl_tf.fields import ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.geometry.arrays import Tensor, norm, pick
from spl_tf.models.any_spl import placing
from spl_tf.models.any_spl.window import Pass
from spl_tf.models.core.perturb import perturb
from spl_tf.specs import Spec

_ANGLE_WEIGHT = 0.15  # Positions leave the twist of a bone open.


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The settings that count only on a rig of rotations, and only if `posed` is above 0.

    Attributes:
        posed: The weight of the joints' distances in the body's frame, as MPJPE measures them.
        rest_noise: Shift each joint's pose for a whole window, by this many radians on average.
        without_root: The share of windows that hide the root's turning and travel.
    """

    posed: float = 0.0
    rest_noise: float = 0.1
    without_root: float = 0.2

    def __post_init__(self) -> None:
        if min(self.posed, self.rest_noise, self.without_root) < 0 or self.without_root > 1:
            raise SplError("`posed`, `rest_noise` and `without_root` cannot be negative, and the last is at most 1.")


def varied(spec: Spec, tuning: Tuning, seed: Frames, future: Frames, seeds: Any) -> list[Frames]:
    """The seed and the future, as of another person."""
    joints = spec.modelled_without_root
    poses = perturb(seed[ROTATIONS], future[ROTATIONS], spec, joints, seeds, rest_noise=tuning.rest_noise)
    shown = keras.random.uniform((ops.shape(poses[0])[0], 1, 1), seed=seeds) >= tuning.without_root
    windows = []
    for window, rotations in zip((seed, future), poses):
        windows.append({ROTATIONS: ops.where(shown[..., None], rotations, spec.without_root(rotations))})
        if ROOT_POSITIONS in window:
            windows[-1][ROOT_POSITIONS] = ops.where(shown, window[ROOT_POSITIONS], 0.0)
    return windows


def pose_errors(spec: Spec, true: Frames, forecast: Frames) -> Tensor:
    """`(batch, frames)`: the joints' mean distance in the body's frame, in body sizes."""
    size = rigs.body_size(spec.skeleton.parents, rigs.rest_points(spec.skeleton), spec.root) / 2
    misses = spec.body_positions(forecast[ROTATIONS]) - spec.body_positions(true[ROTATIONS])
    return ops.mean(norm(misses), axis=-1) / size


def posed_losses(one: Pass, future: Frames, frames: np.ndarray) -> Tensor:
    """Each window's errors in position and in angle at some `frames` of its `future`, counted from 1."""
    leads = ops.convert_to_tensor(frames[None] / one.spec.fps, "float32")
    true = placing.some_frames(one.spec, future, (frames - 1).tolist())
    forecast, joints = one.future(leads), one.spec.modelled_without_root
    angles = g.angle_between_rotvecs(*(pick(pose[ROTATIONS], joints, axis=2) for pose in (true, forecast)))
    errors = pose_errors(one.spec, true, forecast) + _ANGLE_WEIGHT * ops.mean(angles, axis=2)
    return ops.mean(errors * ops.rsqrt(leads / 0.4 + 0.1), axis=1)  # Early errors are small, but count too.
