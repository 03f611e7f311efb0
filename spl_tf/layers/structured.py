"""The structured prediction layer of Aksan, Kaufmann and Hilliges, ICCV 2019."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf.errors import SplError, choose
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.linear import affine, on_rows, rows

# How many of its nearest ancestors a joint reads.
_REACH = {"dense": None, "sparse": 1, "independent": 0}

# Joints are put in order by cutting and joining, whose gradient is quick. XLA takes minutes to compile many more parts.
_MOST_PARTS = 40

# The connectivity that each name of a model's `head` stands for.
HEADS = {"spl": "dense", "sparse_spl": "sparse", "independent": "independent"}


def _split(values: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    """Parts of these sizes. TensorFlow cannot split at an empty list of places, as a tree of one level would ask."""
    return ops.split(values, np.cumsum(sizes)[:-1].tolist(), axis=axis) if len(sizes) > 1 else [values]


@keras.saving.register_keras_serializable(package="spl_tf")
class StructuredPrediction(keras.layers.Layer):
    """Predicts a pose joint by joint down a tree: p(pose) is the product of p(joint | its ancestors, context).

    Each joint has its own Dense(hidden_units, ReLU) and Dense(joint_size), which read the context and the outputs of
    its ancestors. The layer takes the place of a Dense output layer: `(..., features)` -> `(..., joints * joint_size)`.

    >>> StructuredPrediction(parents=[-1, 0, 1], joint_size=9)(np.zeros((4, 32))).shape
    TensorShape([4, 27])

    Args:
        parents: Each joint's parent, -1 for a root. Any order, and any number of roots.
        joint_size: Outputs for each joint.
        hidden_units: Width of each joint's hidden layer.
        connectivity: "dense" reads all ancestors, "sparse" the parent alone, "independent" none.
        per_joint_context: The input is `(..., joints * features)`, and each joint reads only its own features.
        output_scale: Scales the first output weights. Under a residual connection, a small value starts near zero.

    All joints' weights are kept in five arrays. Along their joint axis, place k belongs to joint `order[k]`.
    """

    def __init__(
        self,
        parents: Sequence[int],
        joint_size: int,
        hidden_units: int = 64,
        connectivity: str = "dense",
        per_joint_context: bool = False,
        output_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if joint_size < 1 or hidden_units < 1:
            raise SplError(f"`joint_size` and `hidden_units` must be positive, but are {joint_size}, {hidden_units}.")
        self.parents = tuple(map(int, parents))
        self.joint_size = joint_size
        self.hidden_units = hidden_units
        self.connectivity = connectivity
        self.per_joint_context = per_joint_context
        self.output_scale = output_scale
        self._plan()  # Refuses a bad tree now, and not at the first call.

    def _plan(self) -> tuple[list[list[int]], list[tuple[int, int]]]:
        """The groups of joints that are computed together, and every (ancestor, joint) link."""
        reach = choose(_REACH, self.connectivity, "connectivity")
        links = [(above, joint) for joint, chain in enumerate(tree.ancestors(self.parents)) for above in chain[:reach]]
        return tree.levels(self.parents), links

    @property
    def order(self) -> list[int]:
        """The joints by depth, as the weights hold them."""
        return [joint for level in tree.levels(self.parents) for joint in level]

    def build(self, input_shape: tuple[int, ...]) -> None:
        joints, hidden, size = len(self.parents), self.hidden_units, self.joint_size
        features, rest = divmod(input_shape[-1], joints if self.per_joint_context else 1)
        if rest:
            raise SplError(f"A per-joint context needs a multiple of {joints} features, but has {input_shape[-1]}.")

        def glorot(fans: int, scale: float = 1.0) -> keras.Initializer:
            limit = scale * (6 / fans) ** 0.5
            return keras.initializers.RandomUniform(-limit, limit)

        links = len(self._plan()[1])
        self.context_kernel = self.add_weight((features, joints, hidden), glorot(features + hidden), name="context")
        self.hidden_bias = self.add_weight((joints, hidden), "zeros", name="hidden_bias")
        if links:
            self.ancestor_kernel = self.add_weight((links, size, hidden), glorot(features + hidden), name="ancestors")
        output = glorot(hidden + size, self.output_scale)
        self.output_kernel = self.add_weight((joints, hidden, size), output, name="output")
        self.output_bias = self.add_weight((joints, size), "zeros", name="output_bias")

    def _read(self, weight: keras.Variable) -> Tensor:
        return ops.cast(weight, self.compute_dtype)

    def _stages(self) -> list[tuple[int, Tensor, Tensor, Tensor]]:
        """For each depth: the first depth that it reads, and its joints' weights as block matrices and biases."""
        levels, links = self._plan()
        link_index = {link: index for index, link in enumerate(links)}
        sizes = [len(level) for level in levels]
        own = [_split(self._read(w), sizes, axis=0) for w in (self.output_kernel, self.output_bias)]
        # One more row, of zeros, stands for each pair of joints that has no link.
        padded = rows(ops.pad(self._read(self.ancestor_kernel), [[0, 1], [0, 0], [0, 0]])) if links else None
        channels = np.arange(self.joint_size, dtype="int32")[:, None]
        stages = []
        for depth, (level, kernel, bias) in enumerate(zip(levels, *own)):
            first, incoming = (depth - 1 if self.connectivity == "sparse" else 0), None
            if links and depth:
                sources = [joint for above in levels[first:depth] for joint in above]
                index = np.array([[link_index.get((a, b), len(links)) for b in level] for a in sources], "int32")
                incoming = ops.take(padded, self.joint_size * index[:, None] + channels, axis=0)
                incoming = ops.reshape(incoming, (len(sources) * self.joint_size, -1))
            blocks = ops.expand_dims(kernel, 2) * ops.cast(np.eye(len(level))[:, None, :, None], self.compute_dtype)
            blocks = ops.reshape(blocks, (len(level) * self.hidden_units, -1))
            stages.append((first, incoming, blocks, ops.reshape(bias, (-1,))))
        return stages

    def bind(self, training: bool = False) -> Callable[[Tensor], Tensor]:
        """The layer as a function of `(rows, features)`. A rollout calls this once, and the result at every frame."""
        joints, order, stages = len(self.parents), self.order, self._stages()
        kernel, hidden_bias = self._read(self.context_kernel), ops.reshape(self._read(self.hidden_bias), (-1,))
        if not self.per_joint_context:
            kernel = ops.reshape(kernel, (kernel.shape[0], -1))
        widths = [stage[2].shape[0] for stage in stages]

        def reorder(values: Tensor, index: Sequence[int]) -> Tensor:
            if list(index) == list(range(joints)):
                return values
            if joints > _MOST_PARTS:
                by_joint = ops.reshape(values, (-1, joints, values.shape[1] // joints))
                return ops.reshape(ops.take(by_joint, list(index), axis=1), (-1, values.shape[1]))
            parts = ops.split(values, joints, axis=1)
            return ops.concatenate([parts[k] for k in index], axis=1)

        def apply(context: Tensor) -> Tensor:
            context = ops.cast(context, self.compute_dtype)
            if self.per_joint_context:
                context = ops.reshape(reorder(context, order), (-1, joints, kernel.shape[0]))
                projected = ops.reshape(ops.einsum("njf,fjh->njh", context, kernel), (-1, joints * self.hidden_units))
                projected = projected + hidden_bias
            else:
                projected = affine(context, kernel, hidden_bias, training)
            outputs: list[Tensor] = []
            for hidden, (first, incoming, blocks, bias) in zip(_split(projected, widths, axis=1), stages):
                if incoming is not None:
                    hidden = hidden + ops.matmul(ops.concatenate(outputs[first:], axis=1), incoming)
                outputs.append(ops.matmul(ops.relu(hidden), blocks) + bias)
            return reorder(ops.concatenate(outputs, axis=1), np.argsort(order).tolist())

        return apply

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return on_rows(self.bind(training), inputs)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape[:-1], len(self.parents) * self.joint_size)

    def get_config(self) -> dict[str, Any]:
        names = ("parents", "joint_size", "hidden_units", "connectivity", "per_joint_context", "output_scale")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
