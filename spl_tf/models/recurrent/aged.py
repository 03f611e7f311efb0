"""AGED (Gui et al., 2018): a geodesic loss and two discriminators."""

import dataclasses
from typing import Any

import keras
from keras import ops

from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import Linear
from spl_tf.models.recurrent.backbones import Stack
from spl_tf.models.recurrent.model import RecurrentForecaster, RecurrentSettings
from spl_tf.specs import Spec


class Discriminator(keras.layers.Layer):
    """Tells true futures from predicted ones, after reading the seed if it is given one."""

    def __init__(self, units: int, channels: int) -> None:
        super().__init__()
        self.stack, self.verdict = Stack(units, "gru", input_units=units), Linear(1)
        self.verdict(self.stack(ops.zeros((1, 1, channels)))[0])
        self.built = True

    def cross_entropy(self, true: Tensor, predicted: Tensor, seed: Tensor = None) -> Tensor:
        """-log D(true) - log(1 - D(predicted)) for each window, from channels `(frames, batch, channels)`."""
        state = None if seed is None else [ops.concatenate([s, s]) for s in self.stack(seed, training=True)[1]]
        _, (last,) = self.stack(ops.concatenate([true, predicted], axis=1), state=state, training=True)
        on_true, on_predicted = ops.split(ops.cast(self.verdict(last)[:, 0], "float32"), 2)
        return ops.softplus(-on_true) + ops.softplus(on_predicted)


@dataclasses.dataclass(frozen=True)
class AdversarialSettings(RecurrentSettings):
    """The options of `aged`."""

    discriminator_units: int = 1024
    adversarial_weight: float = 0.6


@keras.saving.register_keras_serializable(package="spl_tf")
class AdversarialForecaster(RecurrentForecaster):
    """A recurrent forecaster that also learns to fool a fidelity and a continuity discriminator.

    One backward pass serves both sides: the discriminators descend their cross-entropy, and its gradient reaches the
    predictor reversed and times `adversarial_weight`. Forecasts and exports do not use the discriminators.
    """

    settings_class = AdversarialSettings
    settings: AdversarialSettings

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        self.fidelity = Discriminator(self.settings.discriminator_units, self.codec.channels)
        self.continuity = Discriminator(self.settings.discriminator_units, self.codec.channels)

    def extra_loss(self, window: Tensor, predicted: Tensor) -> Tensor:
        seed, true = window[: self.spec.seed_frames], window[self.spec.seed_frames :]
        frames = ops.shape(true)[0]
        frozen = ops.stop_gradient(predicted[-frames:])
        reversed_ = frozen - self.settings.adversarial_weight * (predicted[-frames:] - frozen)
        both = self.fidelity.cross_entropy(true, reversed_) + self.continuity.cross_entropy(true, reversed_, seed)
        return both / ops.cast(frames, "float32")  # The paper sums the geodesic loss over frames; ours is a mean.


def aged(spec: Spec, units: int = 1024, cell: str = "gru", **options: Any) -> AdversarialForecaster:
    """Seq2seq-sampling with an input layer, trained on the geodesic and adversarial losses."""
    defaults: dict[str, Any] = {
        "head": "linear",
        "pose_loss": "geodesic",
        "discriminator_units": units,
        "decay": 0.95,
        "clip": 5.0,
    }
    return AdversarialForecaster(spec, backbone=Stack(units, cell, input_units=units), **defaults | options)
