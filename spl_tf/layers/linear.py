"""Dense layers as one two-dimensional product."""

from collections.abc import Callable
from typing import Any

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


def affine_gradients(columns: Tensor, upstream: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of the kernel and the bias of x W + b, from x transposed, in one product.

    The row of ones also keeps XLA from folding the transposition into the product, which halves its speed on a CPU.
    """
    both = ops.matmul(ops.concatenate([columns, ops.ones_like(columns[:1])]), upstream)
    return both[:-1], both[-1]


def affine(x: Tensor, kernel: Tensor, bias: Tensor, training: bool) -> Tensor:
    """x W + b on `(rows, size)`. In training it has a faster gradient, which an export could not hold."""

    def with_gradient(x: Tensor, kernel: Tensor, bias: Tensor) -> Any:
        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            return ops.matmul(upstream, ops.transpose(kernel)), *affine_gradients(ops.transpose(x), upstream)

        return ops.matmul(x, kernel) + bias, gradient

    if not training:
        return ops.matmul(x, kernel) + bias
    return ops.custom_gradient(with_gradient)(x, ops.cast(kernel, x.dtype), ops.cast(bias, x.dtype))


def scaled_glorot(scale: float) -> keras.Initializer:
    """Glorot uniform, times `scale`."""
    return keras.initializers.VarianceScaling(scale**2, "fan_avg", "uniform")


def dense_per_joint(
    joints: int, inputs: int, outputs: int, activation: str | None = None, scale: float = 1.0
) -> keras.Layer:
    """A Dense layer of its own for each joint, on `(batch, frames, joints, inputs)`."""
    limit = scale * (6 / (inputs + outputs)) ** 0.5  # Glorot's, for one joint.
    first = keras.initializers.RandomUniform(-limit, limit)
    equation = "btji,jio->btjo"  # With "..." in it, TensorFlow would hold a kernel's gradient for each frame.
    return keras.layers.EinsumDense(
        equation, (None, joints, outputs), activation, bias_axes="jo", kernel_initializer=first
    )


@keras.saving.register_keras_serializable(package="spl_tf")
class Linear(keras.layers.Dense):
    """`Dense` on flattened leading axes, so that the kernel's gradient is one product and not one for each frame."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        bias = self.bias if self.use_bias else ops.zeros((self.units,), self.compute_dtype)
        return on_rows(lambda x: self.activation(affine(x, self.kernel, bias, training)), inputs)
