"""An encoder that reads a seed once, and a small decoder that turns each draw of noise into a future."""

from typing import NamedTuple

import keras
from keras import ops

from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import Linear
from spl_tf.layers.linear import rows, scaled_glorot
from spl_tf.models.fast_spl.network import Block, compress, normalized
from spl_tf.models.spl_sampler.bones import Moves, Observation

_ACCELERATIONS = 4
_INPUT_SCALE = 2  # Brings poses and accelerations near unit size.
_WHOLE_BODY = 4  # The yaw, and the three components of the root's travel.


class Context(NamedTuple):
    """What all samples of a seed share.

    Attributes:
        summary: `(batch, width)`.
        proposals: Ways for each token to turn, as coefficients `(proposals + 1, 3, tokens, batch, terms)`. The first is
            part of every sample, and each sample takes its own amount of the others.
        travel: The coefficients `(3, batch, terms)` by which the root's past velocity carries on.
    """

    summary: Tensor
    proposals: Tensor
    travel: Tensor


def _with_accelerations(velocities: Tensor) -> Tensor:
    changes = (velocities[..., :-1] - velocities[..., 1:])[..., :_ACCELERATIONS]
    return ops.concatenate([velocities, _INPUT_SCALE * changes], axis=-1)


def _filters(units: int, name: str) -> Linear:
    """In float32 under any policy, since they extrapolate from small differences."""
    small = keras.initializers.RandomNormal(0, 0.03)
    return Linear(units, use_bias=False, kernel_initializer=small, dtype="float32", name=name)


class Encoder(keras.layers.Layer):
    """Mixes a token for each joint, and gives the `Context`."""

    def __init__(self, tokens: int, units: int, blocks: int, width: int, terms: int, proposals: int) -> None:
        super().__init__(autocast=False)
        self.tokens, self.terms, self.proposals = tokens, terms, proposals + 1
        self.embed = Linear(units)
        self.identity = self.add_weight((tokens, 1, units), keras.initializers.RandomNormal(0, 0.3), name="joints")
        self.blocks = [Block(tokens, units) for _ in range(blocks)]
        self.pool = Linear(width)
        self.readout = Linear(3 * self.proposals * terms, kernel_initializer=scaled_glorot(0.1))
        self.spin_filters = _filters(self.proposals * terms, "spin_filters")
        self.travel_filters = _filters(terms, "travel_filters")
        self.built = True

    def call(self, observed: Observation, root_velocity: Tensor, kept: Tensor = None) -> Context:
        """The root's velocity `(batch, 3, intervals)` reaches its own travel alone. `kept` is a dropout mask."""
        tokens = self.tokens
        spin, speed = _with_accelerations(observed.spin), _with_accelerations(observed.speed)
        flat = [compress(ops.reshape(values, (tokens, -1, 3 * values.shape[-1]))) for values in (spin, speed)]
        x = self.embed(ops.concatenate([*flat, _INPUT_SCALE * observed.pose], axis=-1))
        x = x + ops.cast(self.identity, x.dtype)
        for block in self.blocks:
            x = block(x)
        x = normalized(x)
        shape = (tokens, -1, 3, self.proposals, self.terms)
        direct = ops.reshape(ops.cast(self.readout(x), "float32"), shape)
        proposals = direct + ops.reshape(self.spin_filters(spin), shape)
        if kept is not None:
            x = x * ops.cast(kept, x.dtype)
        summary = self.pool(ops.reshape(ops.transpose(x, (1, 0, 2)), (-1, tokens * x.shape[-1])))
        travel = ops.transpose(self.travel_filters(root_velocity), (1, 0, 2))
        return Context(summary, ops.transpose(proposals, (3, 2, 0, 1, 4)), travel)


def _at_frames(basis: Tensor, coefficients: Tensor) -> Tensor:
    """`(..., batch, terms)` -> `(..., frames, 1, batch)`, where the 1 stands for the samples."""
    return ops.einsum("ft,...bt->...fb", basis, coefficients)[..., None, :]


class Decoder(keras.layers.Layer):
    """Adds noise to the summary, and reads each sample's `Moves` from a residual MLP."""

    def __init__(self, tokens: int, width: int, depth: int, terms: int, proposals: int) -> None:
        super().__init__(autocast=False)
        self.tokens, self.terms, self.proposals = tokens, terms, proposals
        self.embed = Linear(width, use_bias=False, kernel_initializer="lecun_normal")
        self.ups = [Linear(2 * width) for _ in range(depth)]
        self.downs = [Linear(width, kernel_initializer=scaled_glorot(0.5)) for _ in range(depth)]
        self.gates = Linear(proposals * tokens, kernel_initializer=scaled_glorot(0.5))
        outputs = (3 * tokens + _WHOLE_BODY) * terms
        self.readout = self.add_weight((width, outputs), scaled_glorot(0.2), name="readout", autocast=False)
        self.built = True

    def call(self, context: Context, noise: Tensor, basis: Tensor) -> Moves:
        """`noise` is `(samples, batch, size)`, and `basis` `(frames, terms)` gives each term's displacement."""
        tokens, samples, frames = self.tokens, noise.shape[0], basis.shape[0]
        x = rows(context.summary + self.embed(noise))
        for up, down in zip(self.ups, self.downs):
            hidden = up(normalized(x))
            x = x + down(hidden * ops.sigmoid(hidden))
        x = normalized(x)
        gates = ops.reshape(ops.transpose(ops.cast(self.gates(x), "float32")), (self.proposals, tokens, 1, samples, -1))
        # The basis goes into the weights first, so a sample costs only as much as the frames that are asked for.
        width = x.shape[-1]
        weights = ops.einsum("ft,wot->ofw", basis, ops.reshape(self.readout, (width, -1, self.terms)))
        columns = ops.transpose(ops.cast(x, "float32"))

        def read(first: int, count: int) -> Tensor:
            values = ops.matmul(ops.reshape(weights[first : first + count], (-1, width)), columns)
            return ops.reshape(values, (count, frames, samples, -1))

        shared, *proposals = ops.unstack(_at_frames(basis, context.proposals))
        turns = []
        for axis in range(3):
            gated = sum(gate * proposal[axis] for gate, proposal in zip(ops.unstack(gates), proposals))
            turns.append((read(axis * tokens, tokens) + shared[axis] + gated) / 4)  # From radians, for small turns.
        yaw, *travel = ops.unstack(read(3 * tokens, _WHOLE_BODY))
        carried = ops.unstack(_at_frames(basis, context.travel))
        return Moves(turns, yaw / 4, [own + part for own, part in zip(travel, carried)])
