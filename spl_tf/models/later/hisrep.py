"""HisRepItself (Mao et al., ECCV 2020): LearnTrajDep, which is also shown what followed similar moments of the seed."""

import dataclasses
from typing import Any, ClassVar

import keras
import numpy as np
from keras import layers, ops

from spl_tf.geometry.arrays import Tensor
from spl_tf.models.later.base import NO_CLIP
from spl_tf.models.later.ltd import GraphForecaster, LtdSettings
from spl_tf.specs import Spec

_LEAST_SCORE = 1e-15  # The encoders end in ReLU, so all scores can be zero.


@dataclasses.dataclass(frozen=True)
class HisrepSettings(LtdSettings):
    """The options of `hisrep`."""

    dropout: float = 0.3
    decay: float = 0.1 ** (1 / 275.5)  # A tenth over the original's 275,500 steps.
    clip: float = NO_CLIP


def _encoder(units: int, frames: int) -> keras.Layer:
    """Two convolutions that together sum up each stretch of `frames` frames."""
    widths = (frames // 2 + 1, frames - frames // 2)
    return keras.Sequential([layers.Conv1D(units, width, activation="relu", use_bias=False) for width in widths])


@keras.saving.register_keras_serializable(package="spl_tf")
class Hisrep(GraphForecaster):
    """Attention from the last frames to each earlier stretch of the seed, and then the graph network."""

    settings_class = HisrepSettings
    recipe: ClassVar[dict[str, Any]] = GraphForecaster.recipe | {"steps": 275_500}

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        observed = min(self.settings.observed, spec.seed_frames - self.span)
        terms = self.settings.terms or observed + self.span
        self.query_encoder = _encoder(self.settings.units, observed)
        self.key_encoder = _encoder(self.settings.units, observed)
        self.make_network(observed, terms, features=2 * terms)

    def node_features(self, history: Tensor) -> Tensor:
        metres = history / self.units_per_metre
        query = ops.cast(self.query_encoder(metres[:, -self.observed :]), "float32")
        keys = ops.cast(self.key_encoder(metres[:, : -self.span]), "float32")
        scores = ops.sum(query * keys, axis=-1) + _LEAST_SCORE
        weights = scores / ops.sum(scores, axis=1, keepdims=True)  # Not a softmax.
        # A key's value is its own frames and the `span` that followed them.
        stretches = np.arange(keys.shape[1])[:, None] + np.arange(self.observed + self.span)
        attended = ops.einsum("bs,bstc->btc", weights, ops.take(history, stretches, axis=1))
        recalled = ops.einsum("btc,kt->bck", attended, self.transform)
        return ops.concatenate([super().node_features(history), recalled], axis=-1)
