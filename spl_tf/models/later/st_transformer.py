"""The ST-Transformer (Aksan et al., 3DV 2021): attention over time and over joints, side by side."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from spl_tf import specs
from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.linear import dense_per_joint
from spl_tf.layers.recurrent import State
from spl_tf.models.recurrent.backbones import Backbone
from spl_tf.models.recurrent.model import RecurrentForecaster
from spl_tf.specs import Spec

_HEAD_WIDTH = 16
_FARTHEST = 50  # Frames that lie further apart share one relative position.


def _sinusoid(frames: int, units: int) -> np.ndarray:
    """The position code `(frames, 1, units)`."""
    index = np.arange(units)
    angles = np.arange(frames)[:, None, None] / 10_000 ** (index // 2 * 2 / units)
    return np.where(index % 2, np.cos(angles), np.sin(angles)).astype(np.float32)


def _attend(projections: list[Tensor], causal: bool, relative: list[Tensor]) -> Tensor:
    """Attention along axis 2 of a query, a key and a value `(batch, groups, length, units)`.

    `relative` is what each pair of places adds to the key and to the value, or is empty.
    """
    _, groups, length, units = projections[0].shape
    width = min(units, _HEAD_WIDTH)
    query, key, value = (ops.reshape(x, (-1, length, units // width, width)) for x in projections)
    scores = ops.einsum("nthw,nshw->nhts", query, key)
    if relative:
        scores = scores + ops.einsum("nthw,tsw->nhts", query, relative[0])
    if causal:
        scores = scores - ops.cast(1e4 * np.triu(np.ones((length, length), np.float32), 1), scores.dtype)
    weights = ops.softmax(scores * width**-0.5) if length > 1 else ops.ones_like(scores)  # Keras warns of one.
    mixed = ops.einsum("nhts,nshw->nthw", weights, value)
    if relative:
        mixed = mixed + ops.einsum("nhts,tsw->nthw", weights, relative[1])
    return ops.reshape(mixed, (-1, groups, length, units))


class _Block(keras.layers.Layer):
    """One layer, on `(batch, frames, joints, units)`. Its norms take in time, joints and features together."""

    def __init__(self, joints: int, units: int, dropout: float) -> None:
        super().__init__()
        # Each is the query, key, value and output projections.
        self.temporal = [dense_per_joint(joints, units, units) for _ in range(4)]
        self.spatial = [dense_per_joint(joints, units, units), *(layers.Dense(units) for _ in range(3))]
        self.widen = dense_per_joint(joints, units, 2 * units, activation="relu")
        self.narrow = dense_per_joint(joints, 2 * units, units)
        self.norms = [layers.GroupNormalization(groups=1, epsilon=1e-12) for _ in range(3)]
        self.dropout = layers.Dropout(dropout)
        self.built = True

    def call(self, x: Tensor, relative: list[Tensor], training: bool = False) -> Tensor:
        timed = x + ops.cast(_sinusoid(x.shape[1], x.shape[3]), x.dtype) if relative else x
        by_joint = [ops.swapaxes(project(timed), 1, 2) for project in self.temporal[:3]]
        over_time = self.temporal[3](ops.swapaxes(_attend(by_joint, causal=True, relative=relative), 1, 2))
        over_joints = self.spatial[3](_attend([project(x) for project in self.spatial[:3]], causal=False, relative=[]))

        def add(norm: keras.Layer, skipped: Tensor, branch: Tensor) -> Tensor:
            return norm(skipped + self.dropout(branch, training=training))

        x = add(self.norms[0], x, over_time) + add(self.norms[1], x, over_joints)
        return add(self.norms[2], x, self.narrow(self.widen(x)))


@keras.saving.register_keras_serializable(package="spl_tf")
class SpatioTemporal(Backbone):
    """Reads its whole window again for each new frame. Its state is that window.

    Args:
        joints: How many the channels hold.
        units: The width of each joint's features.
        blocks: How many layers.
        dropout: On the embeddings and on each branch.
        relative: Give each temporal attention the position code and learned relative positions, as published for
            Human3.6M. Otherwise the code is added once, to the embeddings.
    """

    per_joint = True

    def __init__(self, joints: int, units: int, blocks: int, dropout: float, relative: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if min(units, blocks) < 1 or units % min(units, _HEAD_WIDTH) or not 0 <= dropout < 1:
            raise SplError(
                f"Expected `units` under {_HEAD_WIDTH} or a multiple of it, `blocks` of at least 1 and `block_dropout` "
                f"from 0 to under 1, but got {units}, {blocks} and {dropout}."
            )
        self.joints, self.units, self.relative = joints, units, relative
        self.dropout = layers.Dropout(dropout)
        self.blocks = [_Block(joints, units, dropout) for _ in range(blocks)]
        shape = (2 * _FARTHEST + 1, min(units, _HEAD_WIDTH))
        self.tables = [self.add_weight(shape, "glorot_uniform", name=name) for name in ("keys", "values") if relative]

    def build(self, inputs_shape: tuple[int, ...]) -> None:
        size, rest = divmod(inputs_shape[-1], self.joints)
        if rest:
            raise SplError("The ST-Transformer reads joints alone, so it cannot take `uses_action`.")
        self.embedding = dense_per_joint(self.joints, size, self.units)
        super().build(inputs_shape)

    def call(self, inputs: Tensor, state: State | None = None, training: bool = False) -> tuple[Tensor, State]:
        window = ops.concatenate([state[0], inputs]) if state else inputs
        frames, new = window.shape[0], inputs.shape[0]
        x = ops.reshape(ops.swapaxes(window, 0, 1), (-1, frames, self.joints, window.shape[-1] // self.joints))
        x = self.embedding(x)
        if not self.relative:
            x = x + ops.cast(_sinusoid(frames, self.units), x.dtype)
        x = self.dropout(x, training=training)
        apart = np.clip(np.arange(frames) - np.arange(frames)[:, None], -_FARTHEST, _FARTHEST) + _FARTHEST
        relative = [ops.take(ops.cast(table, x.dtype), apart, axis=0) for table in self.tables]
        for block in self.blocks:
            x = block(x, relative, training=training)
        features = ops.reshape(x[:, -new:], (-1, new, self.joints * self.units))
        return ops.swapaxes(features, 0, 1), [window[new:] if state else window]

    def get_config(self) -> dict[str, Any]:
        sizes = {"joints": self.joints, "units": self.units, "blocks": len(self.blocks)}
        return {**super().get_config(), **sizes, "dropout": self.dropout.rate, "relative": self.relative}


def st_transformer(
    spec: Spec,
    units: int = 128,
    blocks: int = 8,
    block_dropout: float = 0.1,
    relative: bool | None = None,
    **options: Any,
) -> RecurrentForecaster:
    """The size for AMASS, on rotation matrices. That for Human3.6M is `units=64, blocks=4`, and is `relative`."""
    if relative is None:
        relative = spec.skeleton.names == specs.H36M.skeleton.names
    backbone = SpatioTemporal(len(spec.modelled), units, blocks, block_dropout, relative)
    defaults: dict[str, Any] = {
        "head": "linear",
        "representation": "rotmat",
        "feeding": "truth",
        "loss_on_seed": True,
        "schedule": "inverse_sqrt",
        "learning_rate": 0.01 * units**-0.5,
    }
    return RecurrentForecaster(spec, backbone, **defaults | options)
