"""From what the tokens see to their future velocities. The joints share most of the weights."""

from collections.abc import Sequence

import keras
from keras import ops

from spl_tf.errors import choose
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers import Linear, StructuredPrediction
from spl_tf.layers.linear import scaled_glorot
from spl_tf.layers.structured import HEADS
from spl_tf.models.fast_spl.body import Observation

_ACCELERATIONS = 6
_ACCELERATION_SCALE = _POSE_SCALE = 2  # Bring these inputs near unit size.
_SLOW_GAIN, _SQUARED_SLOWNESS = 2.1, 9  # Motion counts as slow up to 1 / sqrt(9) a second.
_SPL_SCALE = 0.2  # Slows SPL, whose weights each see one joint's data, against the shared ones.


def normalized(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + 1e-4)


def compress(velocities: Tensor) -> Tensor:
    """Linear for slow motion, and like a square root for fast motion, which would otherwise swamp it."""
    return _SLOW_GAIN * velocities * ops.rsqrt(ops.sqrt(1 + _SQUARED_SLOWNESS * velocities * velocities))


def _series(velocities: Tensor) -> Tensor:
    """`(tokens, 3, intervals, batch)` -> `(tokens, batch, 3, values)`, with the newest accelerations appended."""
    count = min(_ACCELERATIONS, velocities.shape[2] - 1)
    if count:
        changes = velocities[:, :, :count] - velocities[:, :, 1 : count + 1]
        velocities = ops.concatenate([velocities, _ACCELERATION_SCALE * changes], axis=2)
    return ops.transpose(velocities, (0, 3, 1, 2))


class Block(keras.layers.Layer):
    """Mixes tokens `(tokens, batch, units)` by a learned joint-by-joint matrix, then applies one MLP to each."""

    def __init__(self, tokens: int, units: int) -> None:
        super().__init__()
        self.mixing = self.add_weight((tokens, tokens), keras.initializers.RandomNormal(0, 0.02), name="mixing")
        self.up, self.down = Linear(2 * units), Linear(units, kernel_initializer=scaled_glorot(0.5))
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        tokens, _, units = x.shape
        x = x + ops.reshape(ops.matmul(self.mixing, ops.reshape(normalized(x), (tokens, -1))), (tokens, -1, units))
        hidden = self.up(normalized(x))
        return x + self.down(hidden * ops.sigmoid(hidden))  # TensorFlow's own SiLU makes a SavedModel warn as it loads.


class Network(keras.layers.Layer):
    """Predicts `terms` coefficients of each token's turning and spin.

    They are the sum of a linear readout, SPL's correction down the tree, and linear filters of the token's own past
    velocities, which the network gates. The filters scale with the motion, so they carry over to unseen speeds.
    """

    def __init__(
        self, parents: Sequence[int], terms: int, units: int, blocks: int, filters: int, head: str, head_units: int
    ) -> None:
        super().__init__(autocast=False)
        self.tokens, self.terms, self.gates = len(parents), terms, filters
        self.embed = Linear(units)
        self.identity = self.add_weight((self.tokens, 1, units), keras.initializers.RandomNormal(0, 0.3), name="joints")
        self.blocks = [Block(self.tokens, units) for _ in range(blocks)]
        self.readout = Linear(2 * (3 * terms + filters), kernel_initializer=scaled_glorot(0.05))
        connectivity = choose({"linear": None, **HEADS}, head, "head")
        self.structured = connectivity and StructuredPrediction(
            parents, 6 * terms, head_units, connectivity, per_joint_context=True, output_scale=0.05
        )
        small = keras.initializers.RandomNormal
        # In float32 under any policy: they extrapolate from small differences. The first of each is always on.
        self.filters = [
            Linear((filters + 1) * terms, use_bias=False, kernel_initializer=small(0, 0.01), dtype="float32", name=name)
            for name in ("turning_filters", "spin_filters")
        ]
        self.built = True

    def call(self, observed: Observation, flags: Tensor) -> list[Tensor]:
        """Returns turning and spin, each `(3, tokens, terms, batch)`. `flags` `(tokens, batch, n)` are more inputs."""
        tokens, terms = self.tokens, self.terms
        series = [_series(velocities) for velocities in (observed.turning, observed.spin, observed.speed)]
        flat = [ops.reshape(values, (tokens, -1, 3 * values.shape[-1])) for values in series]
        compressed = list(map(compress, flat))
        x = self.embed(ops.concatenate([*compressed, _POSE_SCALE * observed.pose, flags], axis=-1))
        x = x + ops.cast(self.identity, x.dtype)
        for block in self.blocks:
            x = block(x)
        x = normalized(x)
        direct, gates = ops.split(ops.cast(self.readout(x), "float32"), [6 * terms], axis=-1)
        if self.structured:
            own = self.structured(ops.reshape(ops.transpose(x, (1, 0, 2)), (-1, tokens * x.shape[-1])))
            direct += _SPL_SCALE * ops.transpose(
                ops.reshape(ops.cast(own, "float32"), (-1, tokens, 6 * terms)), (1, 0, 2)
            )

        outputs = []
        for kind, (part, layer) in enumerate(zip(ops.split(direct, 2, axis=-1), self.filters)):
            total, *gated = ops.split(layer(series[kind]), self.gates + 1, axis=-1)
            total += ops.reshape(part, (tokens, -1, 3, terms))
            for index, filtered in enumerate(gated):
                total += filtered * gates[..., kind * self.gates + index, None, None]
            outputs.append(ops.transpose(total, (2, 0, 3, 1)))
        return outputs
