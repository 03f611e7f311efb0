"""LSTM and GRU cores with the arithmetic and the weights of Keras's, and faster loops.

A sweep over a batch keeps the batch on the last axis: with the kernel on the left, a CPU multiplies at its peak and
need not repack the kernel at each frame. The backward loop carries only the state's gradient; the kernels' are formed
afterwards, in one product over all frames.
"""

from typing import Any

import keras
from keras import ops, tree

from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.linear import affine_gradients, on_rows, rows
from spl_tf.layers.loops import scan

State = list[Tensor]


def _swap(x: Tensor) -> Tensor:
    return ops.swapaxes(x, -1, -2)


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

    def _forward(self, xw: Tensor, hu: Tensor, state: State, axis: int) -> tuple[State, list[Tensor]]:
        """One frame, with the units along `axis`. Returns the next state, output first, and what `_backward` needs."""
        raise NotImplementedError

    def _backward(self, saved: list[Tensor], old: State, d_state: State, kernel: Tensor) -> tuple[State, list[Tensor]]:
        """One frame backwards. Returns the earlier state's gradient, and those of x W and h U (once if equal)."""
        raise NotImplementedError

    def call(self, inputs: Tensor, state: State | None = None, training: bool = False) -> tuple[Tensor, State]:
        if state is None:
            zeros = ops.zeros((ops.shape(inputs)[1], self.units), self.compute_dtype)
            state = [zeros + self.start[k] if self.learn_state else zeros for k in range(self.states)]
        weights = (self.kernel, self.recurrent_kernel, *self._biases())
        arguments = (inputs, *(ops.cast(weight, self.compute_dtype) for weight in weights), *state)  # Read once.
        if inputs.shape[0] == 1 or (inputs.shape[1] in (1, None) and not training):
            outputs, *state = self._batch_first_sweep(*arguments)
        elif training:
            outputs, *state = ops.custom_gradient(self._sweep_with_gradient)(*arguments)
        else:
            (outputs, *state), _ = self._sweep(*arguments, save=False)
        return outputs, list(state)

    def _batch_first_sweep(
        self, inputs: Tensor, w: Tensor, u: Tensor, w_bias: Tensor, u_bias: Tensor, *state: Tensor
    ) -> State:
        """For one frame, or what may be one window, which do not repay transposing the kernels."""

        def step(old: State, now: list[Tensor]) -> tuple[State, list[Tensor]]:
            new, _ = self._forward(now[0], ops.matmul(old[0], u) + u_bias, old, axis=1)
            return new, new[:1]

        last, outputs = scan(step, list(state), [on_rows(lambda x: ops.matmul(x, w) + w_bias, inputs)])
        return [*outputs, *last]

    def _sweep(
        self, inputs: Tensor, w: Tensor, u: Tensor, w_bias: Tensor, u_bias: Tensor, *state: Tensor, save: bool
    ) -> tuple[State, list[Tensor]]:
        w, u = _swap(w), _swap(u)

        def step(old: State, now: list[Tensor]) -> tuple[State, list[Tensor]]:
            xw, hu = ops.matmul(w, now[0]) + w_bias[:, None], ops.matmul(u, old[0]) + u_bias[:, None]
            new, saved = self._forward(xw, hu, old, axis=0)
            return new, [new[0], *old, *saved] if save else new[:1]

        last, (outputs, *saved) = scan(step, list(map(_swap, state)), [_swap(inputs)])
        return list(map(_swap, [outputs, *last])), saved

    def _sweep_with_gradient(self, inputs: Tensor, w: Tensor, u: Tensor, *others: Tensor) -> Any:
        results, saved = self._sweep(inputs, w, u, *others, save=True)

        def step(d_state: State, now: list[Tensor]) -> tuple[State, list[Tensor]]:
            old, own = now[1 : 1 + self.states], now[1 + self.states :]
            d_state, d_products = self._backward(own, old, [d_state[0] + now[0], *d_state[1:]], u)
            return d_state, list(map(_swap, d_products))

        def gradient(*upstream: Any) -> tuple[Tensor, ...]:
            d_outputs, *d_last = (_swap(ops.convert_to_tensor(x)) for x in tree.flatten(upstream))
            d_state, d_products = scan(step, d_last, [d_outputs, *saved], reverse=True)
            d_xw, d_hu = rows(d_products[0]), rows(d_products[-1])
            earlier = ops.reshape(ops.swapaxes(saved[0], 0, 1), (self.units, -1))
            d_inputs = ops.reshape(ops.matmul(d_xw, _swap(w)), ops.shape(inputs))
            if len(d_products) == 1:
                both, d_w_bias = affine_gradients(ops.concatenate([_swap(rows(inputs)), earlier]), d_xw)
                d_w, d_u, d_u_bias = both[: -self.units], both[-self.units :], d_w_bias
            else:
                d_w, d_w_bias = affine_gradients(_swap(rows(inputs)), d_xw)
                d_u, d_u_bias = affine_gradients(earlier, d_hu)
            return (d_inputs, d_w, d_u, d_w_bias, d_u_bias, *map(_swap, d_state))

        return tuple(results), gradient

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

    def _forward(self, xw: Tensor, hu: Tensor, state: State, axis: int) -> tuple[State, list[Tensor]]:
        gates = xw + hu
        i, f, g, o = self._activate(gates, axis)
        c = f * state[1] + i * g
        return [o * ops.tanh(c), c], [gates]

    def _activate(self, gates: Tensor, axis: int) -> list[Tensor]:
        i, f, g, o = ops.split(gates, 4, axis)
        return [ops.sigmoid(i), ops.sigmoid(f), ops.tanh(g), ops.sigmoid(o)]

    def _backward(self, saved: list[Tensor], old: State, d_state: State, kernel: Tensor) -> tuple[State, list[Tensor]]:
        i, f, g, o = self._activate(saved[0], 0)
        squashed = ops.tanh(f * old[1] + i * g)
        dh = d_state[0] * o
        dc = d_state[1] + dh * (1 - squashed * squashed)
        di, df = dc * i, dc * f
        dz = ops.concatenate([di * g * (1 - i), df * old[1] * (1 - f), di * (1 - g * g), dh * squashed * (1 - o)])
        return [ops.matmul(kernel, dz), df], [dz]


@keras.saving.register_keras_serializable(package="spl_tf")
class GRU(Core):
    """`keras.layers.GRU` with `reset_after=True`, time first. The state is `[h]`."""

    gates, states = 3, 1

    def _make_bias(self) -> keras.Variable:
        return self.add_weight((2, 3 * self.units), "zeros", name="bias")

    def _biases(self) -> tuple[Tensor, Tensor]:
        return self.bias[0], self.bias[1]

    def _forward(self, xw: Tensor, hu: Tensor, state: State, axis: int) -> tuple[State, list[Tensor]]:
        (xz, xr, xn), (hz, hr, hn) = ops.split(xw, 3, axis), ops.split(hu, 3, axis)
        z, r = ops.sigmoid(xz + hz), ops.sigmoid(xr + hr)
        n = ops.tanh(xn + r * hn)
        return [n + z * (state[0] - n)], [z, r, n, hn]

    def _backward(self, saved: list[Tensor], old: State, d_state: State, kernel: Tensor) -> tuple[State, list[Tensor]]:
        z, r, n, hn = saved
        kept = d_state[0] * z
        dn = (d_state[0] - kept) * (1 - n * n)
        dhn = dn * r
        dz, dr = kept * (old[0] - n) * (1 - z), dhn * hn * (1 - r)
        d_hu = ops.concatenate([dz, dr, dhn])
        return [kept + ops.matmul(kernel, d_hu)], [ops.concatenate([dz, dr, dn]), d_hu]


CORES = {"lstm": LSTM, "gru": GRU}
