"""Structural-RNN (Jain et al., 2016): recurrent networks on the nodes and edges of a graph of body parts."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from spl_tf.errors import choose
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import LSTM, Linear
from spl_tf.layers.recurrent import State
from spl_tf.models.recurrent.backbones import Backbone, join, resume
from spl_tf.models.recurrent.lstm_3lr import NOISE_CURRICULUM
from spl_tf.models.recurrent.model import RecurrentForecaster
from spl_tf.models.recurrent.representations import REPRESENTATIONS
from spl_tf.specs import Spec


def body_parts(parents: Sequence[int]) -> tuple[list[int], list[list[list[int]]]]:
    """Splits a tree into a torso and kinds of limb. Sibling branches of the same shape are limbs of one kind."""

    def children(joint: int) -> list[int]:
        return [child for child, parent in enumerate(parents) if parent == joint]

    def shape(joint: int) -> tuple:
        return tuple(sorted(map(shape, children(joint))))

    def branch(joint: int) -> list[int]:
        return [joint, *(below for child in sorted(children(joint), key=shape) for below in branch(child))]

    torso, kinds = [-1], []
    for joint in torso:
        alike: dict[tuple, list[int]] = {}
        for child in children(joint):
            alike.setdefault(shape(child), []).append(child)
        for siblings in alike.values():
            if len(siblings) > 1:
                kinds.append([branch(sibling) for sibling in siblings])
            else:
                torso.append(siblings[0])
    return (torso[1:], kinds) if torso[1:] else (list(range(len(parents))), [])


class Factor(keras.layers.Layer):
    """Dense layers, then an LSTM whose output is joined to its input, then more Dense layers; each is optional."""

    def __init__(self, before: int, units: int, after: Sequence[int] = ()) -> None:
        super().__init__()
        self.before = [Linear(before, "relu"), Linear(before)] if before else []
        self.core = LSTM(units) if units else None
        self.after = [Linear(width, "relu") for width in after]
        self.built = True

    def run(self, nodes: list[Tensor], old: State | None, new: State, training: bool) -> list[Tensor]:
        """Applies the network to each node's inputs, as one batch. Each node keeps its own state."""
        values = ops.concatenate(nodes, axis=1)
        for layer in self.before:
            values = layer(values)
        if self.core:
            values = join([resume(self.core, values, old, new, training), values])
        for layer in self.after:
            values = layer(values)
        return ops.split(values, len(nodes), axis=1)


@keras.saving.register_keras_serializable(package="spl_tf")
class BodyGraph(Backbone):
    """Edges join the torso to each limb, and limbs of one kind to each other. Limbs of one kind share weights.

    The features are the last hidden layers of all node networks. An action label goes to the torso.
    """

    xla_on_cpu = True

    def __init__(self, parents: Sequence[int], joint_size: int, units: int = 512, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parents, self.joint_size, self.units = tuple(parents), joint_size, units
        kinds, half = len(body_parts(parents)[1]), max(units // 2, 1)
        self.own = [Factor(half, 0) for _ in range(kinds + 1)]
        self.nodes = [Factor(0, units, [half, max(units * 100 // 512, 4)]) for _ in range(kinds + 1)]
        self.torso_edges = [Factor(half, units) for _ in range(kinds)]
        self.limb_edges = [Factor(half, units) for _ in range(kinds)]

    def call(self, inputs: Tensor, state: State | None = None, training: bool = False) -> tuple[Tensor, State]:
        size, (torso_joints, kinds) = self.joint_size, body_parts(self.parents)
        new: State = []

        def run(factor: Factor, nodes: list[Tensor]) -> list[Tensor]:
            return factor.run(nodes, state, new, training)

        def part(joints: list[int], extra: Sequence[int] = ()) -> Tensor:
            return ops.take(inputs, [*(joint * size + k for joint in joints for k in range(size)), *extra], axis=-1)

        torso = part(torso_joints, range(len(self.parents) * size, inputs.shape[-1]))
        to_torso, features = run(self.own[-1], [torso]), []
        for kind, members in enumerate(kinds):
            limbs = [part(joints) for joints in members]
            total = sum(limbs[1:], limbs[0])  # A node sums its edges of one kind.
            pairs = [*(join([torso, limb]) for limb in limbs), join([len(limbs) * torso, total])]
            *from_torso, from_limbs = run(self.torso_edges[kind], pairs)
            across = run(self.limb_edges[kind], [join([limb, total - limb]) for limb in limbs])
            own = run(self.own[kind], limbs)
            features += run(self.nodes[kind], [join(parts) for parts in zip(own, from_torso, across)])
            to_torso.append(from_limbs)
        return join(features + run(self.nodes[-1], [join(to_torso)])), new

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "parents": self.parents, "joint_size": self.joint_size, "units": self.units}


def srnn(spec: Spec, units: int = 512, representation: str = "rotvec", **options: Any) -> RecurrentForecaster:
    """The body-part graph, trained like LSTM-3LR."""
    backbone = BodyGraph(spec.modelled_parents, choose(REPRESENTATIONS, representation, "representation").size, units)
    return RecurrentForecaster(spec, backbone, representation=representation, **NOISE_CURRICULUM | options)
