"""LSTM and GRU cores with the arithmetic and the weights of Keras's, and a faster backward pass.

The inputs of all frames are projected in one product, which leaves only h U in the loop. The backward loop carries
only the state's gradient; the recurrent kernel's is formed afterwards, in one product over all frames.
"""

from typing import Any

import keras
from keras import ops, tree

from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.linear import on_rows, rows
from spl_tf.layers.loops import scan

State = list[Tensor]


def _times_transposed(x: Tensor, matrix: Tensor) -> Tensor:
    """x matrix^T. For a large matrix and one batch of rows, TensorFlow's CPU kernel is faster with the matrix first."""
    return ops.transpose(ops.matmul(matrix, ops.transpose(x)))


class Core(keras.layers.Layer):
    """A recurrent layer, time first: `(frames, batch, features)`, state -> `(frames, batch, units)`, state.

    Args:
        units: Width of the state.
        learn_state: Learn the state that a sequence starts from, in place of zeros.
    """

    gates: int
    states: int

    def __init__(self, units: int, learn_state: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units < 1:
            raise SplError(f"`units` must be positive, but is {units}.")
        self.units = units
        self.learn_state = learn_state

    def build(self, inputs_shape: tuple[int, ...]) -> None:
        width = self.gates * self.units
        self.kernel = self.add_weight((inputs_shape[-1], width), "glorot_uniform", name="kernel")
        self.recurrent_kernel = self.add_weight((self.units, width), "glorot_uniform", name="recurrent_kernel")
        self.bias = self._make_bias()
        if self.learn_state:
            self.start = self.add_weight((self.states, self.units), keras.initializers.RandomNormal(0, 0.01), name="h0")

    def _make_bias(self) -> keras.Variable:
        raise NotImplementedError

    def _biases(self) -> tuple[Tensor, Tensor]:
        """What is added to the projected input, and what the cell adds itself."""
        raise NotImplementedError

    def _forward(self, xw: Tensor, hu: Tensor, bias: Tensor, state: State) -> tuple[State, list[Tensor]]:
        """One frame. Returns the next state, whose first entry is the output, and what `_backward` needs."""
        raise NotImplementedError

    def _backward(self, saved: list[Tensor], d_state: State, kernel: Tensor) -> tuple[State, list[Tensor]]:
        """One frame backwards. Returns the earlier state's gradient, and those of x W and h U (once if equal)."""
        raise NotImplementedError

    def call(self, inputs: Tensor, state: State | None = None, training: bool = False) -> tuple[Tensor, State]:
        if state is None:
            zeros = ops.zeros((ops.shape(inputs)[1], self.units), self.compute_dtype)
            state = [zeros + self.start[k] if self.learn_state else zeros for k in range(self.states)]
        input_bias, cell_bias = self._biases()
        projected = on_rows(lambda x: ops.matmul(x, self.kernel) + input_bias, inputs)
        kernel = ops.reshape(self.recurrent_kernel, (self.units, -1))  # Read once, outside the loop.
        arguments = (projected, kernel, cell_bias, *state)
        if training:
            outputs, *state = ops.custom_gradient(self._sweep_with_gradient)(*arguments)
        else:
            state, (outputs,) = self._sweep(*arguments, save=False)
        return outputs, list(state)

    def _sweep(
        self, projected: Tensor, kernel: Tensor, bias: Tensor, *state: Tensor, save: bool
    ) -> tuple[State, State]:
        transposed = None if projected.shape[0] == 1 else ops.transpose(kernel)  # One frame does not repay it.

        def step(old: State, now: list[Tensor]) -> tuple[State, list[Tensor]]:
            hu = ops.matmul(old[0], kernel) if transposed is None else _times_transposed(old[0], transposed)
            new, saved = self._forward(now[0], hu, bias, old)
            return new, [new[0], *saved] if save else [new[0]]

        return scan(step, list(state), [projected])

    def _sweep_with_gradient(self, projected: Tensor, kernel: Tensor, bias: Tensor, *state: Tensor) -> Any:
        last, (outputs, *saved) = self._sweep(projected, kernel, bias, *state, save=True)

        def gradient(*upstream: Any) -> tuple[Tensor, ...]:
            d_outputs, *d_last = map(ops.convert_to_tensor, tree.flatten(upstream))

            def step(d_state: State, now: list[Tensor]) -> tuple[State, list[Tensor]]:
                return self._backward(now[1:], [d_state[0] + now[0], *d_state[1:]], kernel)

            d_state, d_products = scan(step, d_last, [d_outputs, *saved], reverse=True)
            earlier = rows(ops.concatenate([ops.expand_dims(state[0], 0), outputs[:-1]]))
            d_hu = rows(d_products[-1])
            return (d_products[0], ops.matmul(ops.transpose(earlier), d_hu), ops.sum(d_hu, axis=0), *d_state)

        return (outputs, *last), gradient

    def compute_output_shape(self, inputs_shape: tuple[int, ...]) -> Any:
        return (*inputs_shape[:2], self.units), [(inputs_shape[1], self.units)] * self.states

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "learn_state": self.learn_state}


@keras.saving.register_keras_serializable(package="spl_tf")
class LSTM(Core):
    """`keras.layers.LSTM`, time first. The state is `[h, c]`."""

    gates, states = 4, 2

    def _make_bias(self) -> keras.Variable:
        bias = self.add_weight((4 * self.units,), "zeros", name="bias")
        bias.assign(ops.repeat(ops.convert_to_tensor([0.0, 1.0, 0.0, 0.0]), self.units))  # Start by remembering.
        return bias

    def _biases(self) -> tuple[Tensor, Tensor]:
        return self.bias, ops.zeros(self.bias.shape, self.compute_dtype)

    def _forward(self, xw: Tensor, hu: Tensor, bias: Tensor, state: State) -> tuple[State, list[Tensor]]:
        i, f, g, o = ops.split(xw + hu, 4, axis=1)
        i, f, g, o = ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)
        c = f * state[1] + i * g
        squashed = ops.tanh(c)
        return [o * squashed, c], [i, f, g, o, state[1], squashed]

    def _backward(self, saved: list[Tensor], d_state: State, kernel: Tensor) -> tuple[State, list[Tensor]]:
        i, f, g, o, earlier, squashed = saved
        dh, dc = d_state
        dh = dh * o
        dc = dc + dh * (1 - squashed * squashed)
        di, df = dc * i, dc * f
        dz = ops.concatenate([di * g * (1 - i), df * earlier * (1 - f), di * (1 - g * g), dh * squashed * (1 - o)], 1)
        return [_times_transposed(dz, kernel), df], [dz]


@keras.saving.register_keras_serializable(package="spl_tf")
class GRU(Core):
    """`keras.layers.GRU` with `reset_after=True`, time first. The state is `[h]`."""

    gates, states = 3, 1

    def _make_bias(self) -> keras.Variable:
        return self.add_weight((2, 3 * self.units), "zeros", name="bias")

    def _biases(self) -> tuple[Tensor, Tensor]:
        return self.bias[0], self.bias[1]

    def _forward(self, xw: Tensor, hu: Tensor, bias: Tensor, state: State) -> tuple[State, list[Tensor]]:
        (xz, xr, xn), (hz, hr, hn) = ops.split(xw, 3, axis=1), ops.split(hu + bias, 3, axis=1)
        z, r = ops.sigmoid(xz + hz), ops.sigmoid(xr + hr)
        n = ops.tanh(xn + r * hn)
        gap = state[0] - n
        return [n + z * gap], [z, r, n, hn, gap]

    def _backward(self, saved: list[Tensor], d_state: State, kernel: Tensor) -> tuple[State, list[Tensor]]:
        z, r, n, hn, gap = saved
        kept = d_state[0] * z
        dn = (d_state[0] - kept) * (1 - n * n)
        dhn = dn * r
        dz, dr = kept * gap * (1 - z), dhn * hn * (1 - r)
        d_hu = ops.concatenate([dz, dr, dhn], axis=1)
        return [kept + _times_transposed(d_hu, kernel)], [ops.concatenate([dz, dr, dn], axis=1), d_hu]


CORES = {"lstm": LSTM, "gru": GRU}
