"""Random changes to training windows that stand in for other people, other trackers and other kinds of motion."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import noise
from spl_tf.specs import Spec

_SLOWEST_HERTZ, _HERTZ_RANGE = 1.5, 5  # A shake's frequency lies between the first and their product.
_WANDER_CYCLES, _WANDER_RATE = 0.15, 4  # Its phase drifts by about this much, at up to so many radians a second.
_OVERTONES = 0.5  # The largest distortion of its sine, in radians of phase.
_SWELL, _SWELL_RATE = 0.5, 6  # Its size varies by up to this share, at up to so many radians a second.
_SIZE_AT_ONE_HERTZ = 1.2  # In radians, at most. Quicker shakes are smaller.
_MEAN_STRIDE = 12  # A rough mean pose is enough.


class _Draws:
    """Random numbers that hold for a whole window: `(batch, 1, joints, axes)`."""

    def __init__(self, batch: Any, seeds: Any) -> None:
        self.batch = batch
        self.seeds = seeds

    def normal(self, joints: int, axes: int = 3) -> Tensor:
        return keras.random.normal((self.batch, 1, joints, axes), seed=self.seeds)

    def uniform(self, joints: int = 1) -> Tensor:
        return keras.random.uniform((self.batch, 1, joints, 1), seed=self.seeds)

    def wave(self, seconds: np.ndarray, highest_rate: float) -> Tensor:
        """A sine of random rate and phase."""
        return ops.sin(highest_rate * self.uniform() * seconds + math.tau * self.uniform())


def _shaking(window: Tensor, fps: float, draw: _Draws) -> Tensor:
    """What to add to a window so that its joints oscillate together, each in its own plane and by its own amount."""
    frames, joints = window.shape[1:3]
    seconds = (np.arange(frames) / fps).astype("float32")[:, None, None]
    hertz = _SLOWEST_HERTZ * _HERTZ_RANGE ** draw.uniform()
    wander = _WANDER_CYCLES * draw.normal(joints=1, axes=1) * draw.wave(seconds, _WANDER_RATE)
    phase = math.tau * (hertz * seconds + wander)
    phase = phase + _OVERTONES * draw.uniform() * ops.sin(phase + math.tau * draw.uniform())
    swell = 1 + _SWELL * draw.uniform() * draw.wave(seconds, _SWELL_RATE)
    size = swell * draw.uniform() * ops.square(draw.uniform(joints)) * _SIZE_AT_ONE_HERTZ / hertz
    # People mostly shake on the spot, so the recorded motion is damped.
    mean_pose = ops.mean(window[:, ::_MEAN_STRIDE], axis=1, keepdims=True)
    damping = (window - mean_pose) * (1 - draw.uniform() ** 2)
    return size * (draw.normal(joints) * ops.sin(phase) + draw.normal(joints) * ops.cos(phase)) - damping


def perturb(
    past: Tensor,
    future: Tensor,
    spec: Spec,
    joints: Sequence[int],
    seeds: Any,
    *,
    rest_noise: float = 0.0,
    shake: float = 0.0,
    jitter: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Changes rotation vectors `(batch, frames, joints, 3)`. `FastSplSettings` describes the three amounts.

    The first two change only `joints`.
    """
    draw = _Draws(ops.shape(past)[0], seeds)
    if rest_noise or shake:
        window = g.unwrap_rotvec(ops.concatenate([past, future], axis=1), spec.seed_frames - 1)
        change = 2 * rest_noise * draw.uniform() * draw.normal(spec.joints)
        if shake:
            shaking = _shaking(window, spec.fps, draw)
            change = change + ops.cast(draw.uniform() < shake, "float32") * shaking
        window = window + change * np.isin(range(spec.joints), joints).astype("float32")[:, None]
        past, future = window[:, : spec.seed_frames], window[:, spec.seed_frames :]
    if jitter:
        white = noise.normal((draw.batch, spec.seed_frames, spec.joints * 3), seeds)
        deviation = jitter * ops.relu(2 * draw.uniform() - 1)  # Zero in half of the windows.
        past = past + deviation * ops.reshape(white, ops.shape(past))
    return past, future
