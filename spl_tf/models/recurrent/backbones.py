"""Recurrent networks that summarise the frames so far."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from spl_tf.errors import SplError, choose
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import Linear
from spl_tf.layers.recurrent import CORES, State


class Backbone(keras.layers.Layer):
    """The base of any network that `RecurrentForecaster` can roll out.

    `call(inputs, state=None, training=False)` takes `(frames, batch, channels)` and the state so far, or None at the
    start. It returns `(frames, batch, features)` and the new state, a flat list of tensors. It must be causal, and
    may draw random numbers only with `feeding="truth"`, since it otherwise trains inside a loop.
    """

    xla_on_cpu = False  # Whether XLA is the faster path without a GPU.
    per_joint = False  # Whether the features are each joint's own, one joint after another.

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # The layers inside follow the precision policy themselves.

    def build(self, inputs_shape: tuple[int, ...]) -> None:
        """Builds the layers inside, by running one frame."""
        self.call(ops.zeros((1, 1, inputs_shape[-1])))


def resume(core: keras.Layer, inputs: Tensor, old: State | None, new: State, training: bool) -> Tensor:
    """Runs one of several cores that share a flat state: its part is next in `old`, and is appended to `new`."""
    outputs, state = core(inputs, state=old and list(old[len(new) : len(new) + core.states]), training=training)
    new.extend(state)
    return outputs


def join(parts: Sequence[Tensor]) -> Tensor:
    """Concatenates features in the precision of the first."""
    return ops.concatenate([ops.cast(part, parts[0].dtype) for part in parts], axis=-1)


@keras.saving.register_keras_serializable(package="spl_tf")
class Stack(Backbone):
    """An optional Dense(ReLU), then recurrent layers.

    Args:
        units: Width of each recurrent layer.
        cell: "lstm" or "gru".
        layers: How many.
        input_units: Width of the first Dense layer; 0 for none.
        skips: Each upper layer also reads the stack's input, and the output joins all layers'.
        learn_state: Learn the first state.
    """

    xla_on_cpu = True

    def __init__(
        self,
        units: int,
        cell: str = "lstm",
        layers: int = 1,
        input_units: int = 0,
        skips: bool = False,
        learn_state: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if layers < 1:
            raise SplError(f"`layers` must be positive, but is {layers}.")
        self.units, self.cell, self.input_units = units, cell, input_units
        self.skips, self.learn_state = skips, learn_state
        self.embedding = Linear(input_units, "relu") if input_units else None
        self.cores = [choose(CORES, cell, "cell")(units, learn_state) for _ in range(layers)]

    def call(self, inputs: Tensor, state: State | None = None, training: bool = False) -> tuple[Tensor, State]:
        inputs = self.embedding(inputs) if self.embedding else inputs
        new: State = []
        outputs = [resume(self.cores[0], inputs, state, new, training)]
        for core in self.cores[1:]:
            outputs.append(
                resume(core, join([outputs[-1], inputs]) if self.skips else outputs[-1], state, new, training)
            )
        return join(outputs) if self.skips else outputs[-1], new

    def get_config(self) -> dict[str, Any]:
        names = ("units", "cell", "input_units", "skips", "learn_state")
        return {**super().get_config(), "layers": len(self.cores), **{name: getattr(self, name) for name in names}}
