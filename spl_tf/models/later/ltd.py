"""LearnTrajDep (Mao et al., ICCV 2019): a graph network whose nodes are coordinates and whose features are cosines."""

import dataclasses
from typing import Any, ClassVar

import keras
import numpy as np
from keras import layers, ops

from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.later.base import PositionForecaster, PositionSettings, dct, uniform
from spl_tf.specs import Spec


@dataclasses.dataclass(frozen=True)
class LtdSettings(PositionSettings):
    """The options of `ltd`."""

    units: int = 256
    blocks: int = 12
    dropout: float = 0.5
    observed: int = 10  # The last frames of the seed that it reads.
    terms: int | None = None  # How many cosines it keeps.
    learning_rate: float = 5e-4
    decay: float = 0.96 ** (1 / 22.8)  # Two of the original's epochs are 22,800 steps.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.dropout < 1:
            raise SplError(f"`dropout` must be at least 0 and under 1, but is {self.dropout}.")


def _graph_layer(nodes: int, width: int) -> list[keras.Layer]:
    """A H W + b, with a free matrix A between the nodes."""
    return [
        layers.Dense(width, use_bias=False, kernel_initializer=uniform(width)),
        layers.EinsumDense(
            "bkf,kj->bjf",
            (nodes, width),
            bias_axes="f",
            kernel_initializer=uniform(width),
            bias_initializer=uniform(width),
        ),
    ]


def _unit(nodes: int, width: int, dropout: float) -> keras.Layer:
    """Batch normalisation keeps statistics for each feature of each node, so it sees them flattened."""
    norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    rest = [layers.Reshape((nodes, width)), layers.Activation("tanh"), layers.Dropout(dropout)]
    return keras.Sequential([*_graph_layer(nodes, width), layers.Flatten(), norm, *rest])


class GraphForecaster(PositionForecaster):
    """Pads the last frames with copies of the last, and corrects the cosine terms of each coordinate's path.

    Attributes:
        transform: From `observed + span` frames to the terms that are kept, `(terms, frames)`.
    """

    settings: LtdSettings
    units_per_metre = 1000.0

    def make_network(self, observed: int, terms: int, features: int) -> None:
        """Makes the graph network, for `features` numbers at each node, of which the first `terms` are its own."""
        settings, nodes = self.settings, self.channels
        if terms > observed + self.span:
            raise SplError(f"`terms` can be at most the {observed + self.span} frames of a pass, but is {terms}.")
        self.observed, self.transform = observed, dct(observed + self.span)[:terms]
        self.graph_units = [_unit(nodes, settings.units, settings.dropout) for _ in range(1 + 2 * settings.blocks)]
        self.last = self.structured_head(3 * features, per_joint_context=True) or keras.Sequential(
            _graph_layer(nodes, features)
        )
        self.one_pass(ops.zeros((1, self.spec.seed_frames, nodes)), training=False)

    def node_features(self, history: Tensor) -> Tensor:
        """`(batch, frames, channels)` -> `(batch, channels, features)`."""
        padded = np.minimum(np.arange(self.observed + self.span), self.observed - 1)
        return ops.einsum("btc,kt->bck", ops.take(history[:, -self.observed :], padded, axis=1), self.transform)

    def one_pass(self, history: Tensor, training: bool) -> Tensor:
        features, (first, *others) = self.node_features(history), self.graph_units
        hidden = first(features, training=training)
        for one, two in zip(others[::2], others[1::2]):
            hidden = hidden + two(one(hidden, training=training), training=training)
        if self.settings.head != "linear":  # A joint reads the features of its three coordinates.
            hidden = ops.reshape(hidden, (-1, self.channels * self.settings.units))
        change = ops.reshape(ops.cast(self.last(hidden), "float32"), (-1, *features.shape[1:]))
        return ops.einsum("bck,kt->btc", (features + change)[..., : len(self.transform)], self.transform)


@keras.saving.register_keras_serializable(package="spl_tf")
class Ltd(GraphForecaster):
    """The graph network alone."""

    settings_class = LtdSettings
    recipe: ClassVar[dict[str, Any]] = GraphForecaster.recipe | {"steps": 570_000}

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        observed = min(self.settings.observed, spec.seed_frames)
        terms = self.settings.terms or observed // 2 + self.span
        self.make_network(observed, terms, features=terms)
