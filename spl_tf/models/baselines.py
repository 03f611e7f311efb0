"""Forecasts that need no training."""

import dataclasses
from typing import Any

import keras
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.fields import POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization
from spl_tf.specs import Spec


def _last_seen(seed: Frames, before: Any) -> tuple[Tensor, Tensor]:
    """Each point's last seen place `(batch, 1, joints, 3)` before a frame, and that place's frame, or -1 for none."""
    frames = ops.arange(seed[SEEN].shape[1], dtype="float32")[:, None, None]
    candidates = ops.where(ops.logical_and(seed[SEEN][..., None], frames < before), frames, -1.0)
    frame = ops.max(candidates, axis=1, keepdims=True)
    return ops.sum(ops.where(ops.equal(frames, frame), seed[POSITIONS], 0.0), axis=1, keepdims=True), frame


class Baseline(Forecaster):
    """A model without weights, for rotations or for keypoints. `fit` runs, and changes nothing."""

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        if spec.pose == POSITIONS:
            self.reads, self.writes = (POSITIONS, SEEN), (POSITIONS,)

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        return ops.zeros_like(seed[self.spec.pose][:, 0, 0, 0])


@keras.saving.register_keras_serializable(package="spl_tf")
class ZeroVelocity(Baseline):
    """Repeats the last pose. A keypoint stays where it was last seen."""

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        pose = self.spec.pose
        last = seed[ROTATIONS][:, -1:] if pose == ROTATIONS else _last_seen(seed, self.spec.seed_frames)[0]
        return {pose: last + ops.zeros((horizon, 1, 1))}


@dataclasses.dataclass(frozen=True)
class ConstantVelocitySettings(Optimization):
    """The options of `constant_velocity`."""

    smoothing_ms: float = 35.0  # The velocity is the mean over this much of the seed, and at least over one frame.
    damping_ms: float = 150.0  # The time in which it falls to 1 / e.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.damping_ms <= 0:
            raise SplError(f"`damping_ms` must be positive, but is {self.damping_ms}.")


@keras.saving.register_keras_serializable(package="spl_tf")
class ConstantVelocity(Baseline):
    """Keeps each joint turning, or each keypoint moving, at its recent velocity, ever more slowly."""

    settings_class = ConstantVelocitySettings
    settings: ConstantVelocitySettings

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        spec, settings = self.spec, self.settings
        lag = min(max(round(settings.smoothing_ms * spec.fps / 1000), 1), spec.seed_frames - 1)
        rate = 1000 / (settings.damping_ms * spec.fps)
        travelled = ops.cumsum(ops.exp(-rate * (ops.cast(ops.arange(horizon), "float32") + 0.5)))[:, None, None]
        if spec.pose == POSITIONS:
            place, frame = _last_seen(seed, spec.seed_frames)
            earlier_place, earlier_frame = _last_seen(seed, frame - lag + 1)
            velocity = (place - earlier_place) / ops.maximum(frame - earlier_frame, 1)
            return {POSITIONS: place + ops.where(earlier_frame < 0, 0.0, velocity) * travelled}
        rotations = seed[ROTATIONS]
        before, last = (g.rotvec_to_quat(ops.take(rotations[:, at, None], spec.modelled, 2)) for at in (-1 - lag, -1))
        velocity = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(before), last)) / lag
        future = g.quat_multiply(last, g.rotvec_to_quat(velocity * travelled))
        return {ROTATIONS: self.with_joints(rotations[:, -1:], g.quat_to_rotvec(future), spec.modelled)}
