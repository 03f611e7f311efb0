"""siMLPe (Guo et al., "Back to MLP", WACV 2023): linear layers that mix the frames of a cosine transform."""

import dataclasses
from typing import Any, ClassVar

import keras
from keras import layers, ops

from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.linear import scaled_glorot
from spl_tf.models.later.base import NO_CLIP, PositionForecaster, PositionSettings, dct, mean_distance, uniform
from spl_tf.specs import Spec

# Together they make each block start as the identity, and the model as zero-velocity.
_FIRST_SCALE, _EPSILON = 1e-8, 1e-5


@dataclasses.dataclass(frozen=True)
class SimlpeSettings(PositionSettings):
    """The options of `simlpe`."""

    blocks: int = 48
    l2: float = 1e-4  # This share of each weight is added to its gradient, unlike `weight_decay`.
    learning_rate: float = 3e-4
    schedule: str = "drop"
    clip: float = NO_CLIP

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.l2 < 0:
            raise SplError(f"`l2` must not be negative, but is {self.l2}.")


@keras.saving.register_keras_serializable(package="spl_tf")
class Simlpe(PositionForecaster):
    """A Dense layer across the coordinates, residual blocks across time, and another across the coordinates."""

    settings_class = SimlpeSettings
    settings: SimlpeSettings
    recipe: ClassVar[dict[str, Any]] = PositionForecaster.recipe | {"steps": 40_000, "reverse": 0.5}

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        frames, channels, blocks = spec.seed_frames, self.channels, range(self.settings.blocks)
        self.first = layers.Dense(channels, kernel_initializer=uniform(channels), bias_initializer=uniform(channels))
        self.mixers = [
            layers.EinsumDense(
                "btc,ts->bsc", (frames, channels), bias_axes="s", kernel_initializer=scaled_glorot(_FIRST_SCALE)
            )
            for _ in blocks
        ]
        self.norms = [layers.LayerNormalization(epsilon=_EPSILON) for _ in blocks]
        self.last = self.structured_head(joint_size=3, output_scale=_FIRST_SCALE) or layers.Dense(
            channels, kernel_initializer=scaled_glorot(_FIRST_SCALE)
        )
        self.one_pass(ops.zeros((1, frames, channels)), training=False)

    def one_pass(self, history: Tensor, training: bool) -> Tensor:
        transform = dct(self.spec.seed_frames)
        terms = self.first(ops.einsum("btc,kt->bkc", history, transform))
        for mixer, norm in zip(self.mixers, self.norms):
            terms = terms + norm(mixer(terms))
        terms = ops.cast(self.last(terms), "float32")
        return history[:, -1:] + ops.einsum("bkc,kt->btc", terms, transform[:, : self.span])

    def pose_loss(self, true: Tensor, predicted: Tensor, known: Tensor) -> Tensor:
        true_steps, steps = (points[:, 1:] - points[:, :-1] for points in (true, predicted))
        loss = mean_distance(true, predicted, known) + mean_distance(true_steps, steps, known[:, 1:] * known[:, :-1])
        penalty = self.settings.l2 / 2 * sum(ops.sum(ops.square(weight)) for weight in self.trainable_weights)
        return loss + (penalty - ops.stop_gradient(penalty))  # It acts on the gradient, and stays out of the log.
