"""From a backbone's features to a pose."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from spl_tf.errors import choose
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import Linear, StructuredPrediction
from spl_tf.layers.linear import dense_per_joint, scaled_glorot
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


class PerJointHead(keras.layers.Layer):
    """A linear layer for each joint, which reads that joint's share of the features."""

    bind = DenseHead.bind

    def __init__(self, joints: int, joint_size: int, output_scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.joints, self.joint_size, self.output_scale = joints, joint_size, output_scale

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.features = input_shape[-1] // self.joints
        self.last = dense_per_joint(self.joints, self.features, self.joint_size, scale=self.output_scale)
        self.last.build((None, None, self.joints, self.features))

    def call(self, inputs: Tensor) -> Tensor:
        outputs = self.last(keras.ops.reshape(inputs, (-1, 1, self.joints, self.features)))
        return keras.ops.reshape(outputs, (-1, self.joints * self.joint_size))


def make_head(
    kind: str, parents: tuple[int, ...], joint_size: int, units: int | None, scale: float, per_joint: bool
) -> keras.Layer:
    """A head by name. `units` is the width of its hidden layer, by default the paper's.

    With `per_joint`, the features are each joint's own, one joint after another.
    """
    if per_joint and kind == "linear":
        return PerJointHead(len(parents), joint_size, scale)
    units = units or choose({"linear": 0, "dense": 960, **dict.fromkeys(HEADS, 64)}, kind, "head")
    if per_joint and kind == "dense":
        kind = "independent"
    if kind in ("linear", "dense"):
        return DenseHead(len(parents) * joint_size, units if kind == "dense" else 0, scale)
    return StructuredPrediction(parents, joint_size, units, choose(HEADS, kind, "head"), per_joint, scale)
