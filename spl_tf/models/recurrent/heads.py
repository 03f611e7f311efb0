"""From a backbone's features to a pose."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from spl_tf.errors import choose
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import Linear, StructuredPrediction
from spl_tf.layers.linear import scaled_glorot
from spl_tf.layers.structured import HEADS


class DenseHead(keras.layers.Layer):
    """The usual head: an optional Dense(ReLU), then a linear layer."""

    def __init__(self, outputs: int, hidden_units: int, output_scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = Linear(hidden_units, "relu") if hidden_units else None
        self.last = Linear(outputs, kernel_initializer=scaled_glorot(output_scale))

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.call(keras.ops.zeros((1, input_shape[-1])))

    def bind(self, training: bool = False) -> Callable[[Tensor], Tensor]:
        """See `StructuredPrediction.bind`."""
        return partial(self.__call__, training=training)

    def call(self, inputs: Tensor) -> Tensor:
        return self.last(self.hidden(inputs) if self.hidden else inputs)


def make_head(kind: str, parents: tuple[int, ...], joint_size: int, units: int | None, scale: float) -> keras.Layer:
    """A head by name. `units` is the width of its hidden layer, by default the paper's."""
    units = units or choose({"linear": 0, "dense": 960, **dict.fromkeys(HEADS, 64)}, kind, "head")
    if kind in ("linear", "dense"):
        return DenseHead(len(parents) * joint_size, units if kind == "dense" else 0, scale)
    return StructuredPrediction(parents, joint_size, units, choose(HEADS, kind, "head"), output_scale=scale)
