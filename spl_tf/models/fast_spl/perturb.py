"""Random changes to training windows that stand in for other people, other trackers and other kinds of motion."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import noise
from spl_tf.models.fast_spl.body import Body

_MEAN_STRIDE = 12  # A rough mean pose is enough.


def perturb(
    past: Tensor, future: Tensor, body: Body, seeds: Any, rest_noise: float, shake: float, jitter: float
) -> tuple[Tensor, Tensor]:
    """Changes rotation vectors `(batch, frames, joints, 3)`. `FastSpl` describes the three amounts."""
    spec, batch = body.spec, ops.shape(past)[0]

    def normal(joints: int = spec.joints, axes: int = 3) -> Tensor:
        return keras.random.normal((batch, 1, joints, axes), seed=seeds)

    def uniform(joints: int = 1) -> Tensor:
        return keras.random.uniform((batch, 1, joints, 1), seed=seeds)

    if rest_noise or shake:
        window = g.unwrap_rotvec(ops.concatenate([past, future], axis=1), spec.seed_frames - 1)
        change = 2 * rest_noise * uniform() * normal()
        if shake:
            seconds = (np.arange(window.shape[1]) / spec.fps).astype("float32")[:, None, None]
            hertz = 1.5 * 5 ** uniform()
            wander = 0.15 * normal(joints=1, axes=1) * ops.sin(4 * uniform() * seconds + math.tau * uniform())
            phase = math.tau * (hertz * seconds + wander)
            phase = phase + 0.5 * uniform() * ops.sin(phase + math.tau * uniform())  # Overtones.
            swell = 1 + 0.5 * uniform() * ops.sin(6 * uniform() * seconds + math.tau * uniform())
            size = swell * uniform() * ops.square(uniform(spec.joints)) * 1.2 / hertz
            # People mostly shake on the spot, so the recorded motion is damped.
            damping = (window - ops.mean(window[:, ::_MEAN_STRIDE], axis=1, keepdims=True)) * (1 - uniform() ** 2)
            shaking = size * (normal() * ops.sin(phase) + normal() * ops.cos(phase)) - damping
            change = change + ops.cast(uniform() < shake, "float32") * shaking
        window = window + change * np.isin(range(spec.joints), body.joints[1:]).astype("float32")[:, None]
        past, future = window[:, : spec.seed_frames], window[:, spec.seed_frames :]
    if jitter:
        white = noise.normal((batch, spec.seed_frames, spec.joints * 3), seeds)
        past = past + jitter * ops.relu(2 * uniform() - 1) * ops.reshape(white, ops.shape(past))
    return past, future
