"""Forecasts that need no training."""

import dataclasses
from typing import Any

import keras
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.fields import Frames
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization


class Baseline(Forecaster):
    """A model without weights. `fit` runs, and changes nothing."""

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        return ops.zeros_like(seed["rotations"][:, 0, 0, 0])


@keras.saving.register_keras_serializable(package="spl_tf")
class ZeroVelocity(Baseline):
    """Repeats the last pose."""

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        return {"rotations": seed["rotations"][:, -1:] + ops.zeros((horizon, 1, 1))}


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
    """Keeps each joint turning at its recent angular velocity, ever more slowly."""

    settings_class = ConstantVelocitySettings
    settings: ConstantVelocitySettings

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        spec, rotations = self.spec, seed["rotations"]
        lag = min(max(round(self.settings.smoothing_ms * spec.fps / 1000), 1), spec.seed_frames - 1)
        before, last = (g.rotvec_to_quat(ops.take(rotations[:, at, None], spec.modelled, 2)) for at in (-1 - lag, -1))
        velocity = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(before), last)) / lag
        rate = 1000 / (self.settings.damping_ms * spec.fps)
        travelled = ops.cumsum(ops.exp(-rate * (ops.cast(ops.arange(horizon), "float32") + 0.5)))
        future = g.quat_multiply(last, g.rotvec_to_quat(velocity * travelled[:, None, None]))
        return {"rotations": self.with_joints(rotations[:, -1:], g.quat_to_rotvec(future), spec.modelled)}
