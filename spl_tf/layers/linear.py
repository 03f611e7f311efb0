"""Dense layers as one two-dimensional product."""

from collections.abc import Callable

import keras
from keras import ops

from spl_tf.geometry.arrays import Tensor


def rows(x: Tensor) -> Tensor:
    """`(..., size)` -> `(rows, size)`."""
    return x if len(x.shape) == 2 else ops.reshape(x, (-1, x.shape[-1]))


def on_rows(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Applies a function of `(rows, size)` to `(..., size)`."""
    y = function(rows(x))
    return y if len(x.shape) == 2 else ops.reshape(y, (*ops.shape(x)[:-1], y.shape[-1]))


def scaled_glorot(scale: float) -> keras.Initializer:
    """Glorot uniform, times `scale`."""
    return keras.initializers.VarianceScaling(scale**2, "fan_avg", "uniform")


@keras.saving.register_keras_serializable(package="spl_tf")
class Linear(keras.layers.Dense):
    """`Dense` on flattened leading axes, so that the kernel's gradient is one product and not one for each frame."""

    def call(self, inputs: Tensor) -> Tensor:
        return on_rows(super().call, inputs)
