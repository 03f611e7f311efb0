"""Forecasts that need no training."""

from typing import Any

import keras
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.forecaster import Forecaster
from spl_tf.models.inputs import Frames
from spl_tf.specs import Spec


class Baseline(Forecaster):
    """A model without weights. `fit` runs, and changes nothing."""

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        return ops.zeros_like(seed["rotations"][:, 0, 0, 0])


@keras.saving.register_keras_serializable(package="spl_tf")
class ZeroVelocity(Baseline):
    """Repeats the last pose."""

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        return {"rotations": seed["rotations"][:, -1:] + ops.zeros((horizon, 1, 1))}


@keras.saving.register_keras_serializable(package="spl_tf")
class ConstantVelocity(Baseline):
    """Keeps each joint turning at its recent angular velocity, ever more slowly.

    Args:
        smoothing_ms: The velocity is the mean over this much of the seed, and at least over one frame.
        damping_ms: The time in which it falls to 1 / e.
    """

    options = ("smoothing_ms", "damping_ms")

    def __init__(self, spec: Spec, smoothing_ms: float = 35.0, damping_ms: float = 150.0, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        if damping_ms <= 0:
            raise SplError(f"`damping_ms` must be positive, but is {damping_ms}.")
        self.smoothing_ms = smoothing_ms
        self.damping_ms = damping_ms

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        spec, rotations = self.spec, seed["rotations"]
        lag = min(max(round(self.smoothing_ms * spec.fps / 1000), 1), spec.seed_frames - 1)
        before, last = (g.rotvec_to_quat(ops.take(rotations[:, at, None], spec.modelled, 2)) for at in (-1 - lag, -1))
        velocity = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(before), last)) / lag
        rate = 1000 / (self.damping_ms * spec.fps)
        travelled = ops.cumsum(ops.exp(-rate * (ops.cast(ops.arange(horizon), "float32") + 0.5)))
        future = g.quat_multiply(last, g.rotvec_to_quat(velocity * travelled[:, None, None]))
        return {"rotations": self.with_joints(rotations[:, -1:], g.quat_to_rotvec(future), spec.modelled)}
