"""A loop over frames that trains and exports on every back end."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops, tree

from spl_tf.geometry.arrays import Tensor

Step = Callable[[list[Tensor], list[Tensor]], tuple[list[Tensor], list[Tensor]]]


def scan(
    step: Step, state: list[Tensor], inputs: list[Tensor], reverse: bool = False, weights: Sequence[Any] = ()
) -> tuple[list[Tensor], list[Tensor]]:
    """Runs `state, outputs = step(state, inputs)` along the first axis of `inputs`, and stacks the outputs.

    This is `keras.ops.scan`, except on TensorFlow, where that needs outputs shaped like the state and has no gradient
    under XLA. `weights` are the variables that `step` reads. They are read once, before the loop: else its gradient
    would keep a copy of them for each step.
    """
    if keras.backend.backend() != "tensorflow":
        return ops.scan(lambda old, now: step(list(old), list(now)), state, inputs, reverse=reverse)
    import tensorflow as tf

    inputs = [ops.convert_to_tensor(x) for x in inputs]
    static = inputs[0].shape[0]
    if static == 1 or tf.executing_eagerly():
        direction, collected = -1 if reverse else 1, []
        for now in list(zip(*map(tf.unstack, inputs)))[::direction]:
            state, outputs = step(state, list(now))
            collected.append(outputs)
        return state, [tf.stack(series[::direction]) for series in zip(*collected)]

    length = static or tf.shape(inputs[0])[0]
    first = [x[0] for x in inputs]
    if static is None and not weights:  # An export's open horizon. One trace gives both the shapes and the loop's body.
        traced = tf.function(step, autograph=False).get_concrete_function(state, first)
        step, examples = traced, traced.structured_outputs[1]
    else:
        examples = step(state, first)[1]  # Only traced, for its types and shapes.

    values = [(weight, tf.identity(weight.value)) for weight in weights]

    def body(count: Tensor, old: list[Tensor], stacks: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        at = length - 1 - count if reverse else count
        with keras.StatelessScope(values) if values else contextlib.nullcontext():
            new, outputs = step(old, [x[at] for x in inputs])
        new = tree.map_structure(lambda value, before: tf.ensure_shape(value, before.shape), new, old)
        return count + 1, new, [stack.write(at, output) for stack, output in zip(stacks, outputs)]

    stacks = [tf.TensorArray(example.dtype, length, element_shape=example.shape) for example in examples]
    _, state, stacks = tf.while_loop(
        lambda count, *_: count < length, body, (0, state, stacks), maximum_iterations=length
    )
    return state, [tf.ensure_shape(stack.stack(), (static, *like.shape)) for stack, like in zip(stacks, examples)]
