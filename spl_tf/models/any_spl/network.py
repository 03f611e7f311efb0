"""The network: attention over one token a point, then SPL down the tree. All points share all weights.

It is a function of a dict of weights, so that one definition runs on NumPy and on Keras.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from spl_tf.errors import SplError, choose
from spl_tf.geometry.arrays import Tensor, namespace
from spl_tf.models.any_spl.curves import LEVELS, RADIUS_TERMS, SAMPLE_TERMS, SPAN, TERMS, TURN_TERMS
from spl_tf.models.any_spl.history import History
from spl_tf.models.any_spl.view import FEATURES, FILTERED, RELATIONS, TURN_SERIES, Tree, View, observe, over_points

Weights = Mapping[str, Tensor]
NOISE = 16  # Standard normal values that decide one sampled future.
_MODES = 12
_FILTERS = 8
_SLOW = 0.1  # In sizes a second.
_IGNORED = 1e4  # Taken from an attention score, it hides a point.
_RELATION_GAIN = 4.0  # Speeds up the learning of the few weights that lay out the attention.
_READOUT = {
    "moves": 3 * TERMS,
    "turns": 3 * TURN_TERMS,
    "gates": _FILTERS + 1,
    "follow": 2,
    "grip": 2,
    "radius": len(LEVELS) * RADIUS_TERMS,
}


@dataclasses.dataclass(frozen=True)
class Shape:
    """The network's sizes.

    Attributes:
        units: Width of a token.
        blocks: How many times the tokens attend to each other.
        heads: Attention heads, which must divide `units`.
        head: "spl", where each point reads its parent's forecast, or "independent", where it reads the root's.
        pass_seconds: After so long, a forecast goes on from its own frames.
    """

    units: int = 96
    blocks: int = 5
    heads: int = 4
    head: str = "spl"
    pass_seconds: float = 0.4

    def __post_init__(self) -> None:
        choose(dict.fromkeys(["spl", "independent"]), self.head, "head")
        if min(self.units, self.blocks, self.heads) < 1 or self.units % self.heads:
            raise SplError(f"`units`, `blocks` and `heads` must be positive, and `heads` must divide `units`: {self}.")
        if not 0.1 <= self.pass_seconds <= SPAN:
            raise SplError(f"`pass_seconds` must be from 0.1 to {SPAN}, but is {self.pass_seconds}.")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Shape":
        """From a model's options, which may hold others too."""
        return cls(**{field.name: options.get(field.name, field.default) for field in dataclasses.fields(cls)})


class Network(NamedTuple):
    """Weights by the names in `layout`, as NumPy arrays or as variables, and the sizes that they have."""

    weights: Weights
    shape: Shape


class Coefficients(NamedTuple):
    """A forecast in the body's axes and sizes, as coefficients of the curves in curves.py.

    Attributes:
        moves: `(batch, points, 3, terms)`, for each point's displacement.
        turns: `(batch, points, 3, terms)`, for its world rotation against the last.
        radius: `(batch, points, levels, terms)`, for how far the truth may be.
        grip: `(batch, points, 2)`, for how a slow point sticks.
    """

    moves: Tensor
    turns: Tensor
    radius: Tensor
    grip: Tensor


class Reading(NamedTuple):
    """What the network makes of a history: its view, the tokens `(batch, points, units)` and the likeliest future."""

    view: View
    tokens: Tensor
    likeliest: Coefficients


def layout(shape: Shape) -> dict[str, tuple[tuple[int, ...], float]]:
    """Each weight's shape, and the deviation of its first values."""
    units = shape.units

    def dense(name: str, inputs: int, outputs: int, gain: float = 1.0) -> dict[str, tuple[tuple[int, ...], float]]:
        return {f"{name}_kernel": ((inputs, outputs), gain / inputs**0.5), f"{name}_bias": ((outputs,), 0.0)}

    weights = dense("input", FEATURES, units)
    weights["relation_filters"] = ((RELATIONS, shape.blocks * shape.heads), 0.2)
    for block in range(shape.blocks):
        weights |= dense(f"block{block}_attend", units, 3 * units, 0.7)
        weights |= dense(f"block{block}_merge", units, units, 0.3)
        weights |= dense(f"block{block}_up", units, 2 * units)
        weights |= dense(f"block{block}_down", 2 * units, units, 0.5)
    weights |= dense("readout", units, sum(_READOUT.values()), 0.05)
    weights["move_filters"] = ((FILTERED, (_FILTERS + 1) * TERMS), 0.01)
    weights["turn_filters"] = ((TURN_SERIES, 2 * TURN_TERMS), 0.01)
    weights |= dense("modes_hidden", units, units)
    weights |= dense("modes", units, _MODES * 3 * (SAMPLE_TERMS + TURN_TERMS), 0.1)
    weights |= dense("draw_pool", units, units)
    weights |= dense("draw_context", units, units)
    weights |= dense("draw_noise", NOISE, units)
    weights |= dense("draw_mix", units, _MODES)
    weights["calibration"] = ((len(LEVELS), RADIUS_TERMS), 0.0)
    return weights


def read(network: Network, past: History, tree: Tree) -> Reading:
    """Runs the network."""
    view = observe(past, tree)
    tokens = _encode(network, view)
    return Reading(view, tokens, _predict(network, tokens, view, tree))


def _encode(network: Network, view: View) -> Tensor:
    weights, shape = network
    xp, (_, count, _) = namespace(view.features), view.features.shape
    biases = _product(view.relations, _RELATION_GAIN * weights["relation_filters"])
    biases = xp.transpose(biases, (0, 3, 1, 2)) - _IGNORED * (1 - view.present[:, None, None])
    tokens = _dense(weights, "input", xp.reshape(view.features, (-1, FEATURES)))
    for block in range(shape.blocks):
        bias = biases[:, block * shape.heads : (block + 1) * shape.heads]
        attended = _attention(_dense(weights, f"block{block}_attend", _normalized(tokens)), bias)
        tokens = tokens + _dense(weights, f"block{block}_merge", attended)
        hidden = _silu(_dense(weights, f"block{block}_up", _normalized(tokens)))
        tokens = tokens + _dense(weights, f"block{block}_down", hidden)
    return xp.reshape(_normalized(tokens), (-1, count, shape.units))


def _predict(network: Network, tokens: Tensor, view: View, tree: Tree) -> Coefficients:
    """The likeliest future.

    A point's own part is a readout, scaled by how fast the point has been moving, plus linear filters of its past
    velocities, which the network gates. The filters scale with the motion, so they carry over to unseen speeds.
    """
    xp, count, (weights, shape) = namespace(tokens), tokens.shape[1], network
    readout = _dense(weights, "readout", tokens)
    ends = np.cumsum(list(_READOUT.values())).tolist()
    parts = {name: readout[..., end - width : end] for (name, width), end in zip(_READOUT.items(), ends)}
    gates = parts["gates"][:, :, None]
    vigour = xp.sqrt(view.pace + 0.02)[..., None, None]

    filtered = _product(view.velocities, weights["move_filters"])
    moves = vigour * xp.reshape(parts["moves"], (-1, count, 3, TERMS)) + filtered[..., -TERMS:]
    for index in range(_FILTERS):
        moves = moves + gates[..., index, None] * filtered[..., index * TERMS : (index + 1) * TERMS]
    is_root, follow = tree.root[..., None, None], parts["follow"]
    of_root, moves = over_points(tree.root[:, None], moves), moves * (1 - is_root)
    if shape.head == "spl":
        moves = over_points(_inheritance(follow[..., 0], tree), moves)
    moves = moves + of_root * (1 + (1 - is_root) * follow[..., 1, None, None])

    filtered = _product(view.spins, weights["turn_filters"])
    turns = 3 * vigour * xp.reshape(parts["turns"], (-1, count, 3, TURN_TERMS))
    turns = turns + filtered[..., :TURN_TERMS] + gates[..., -1:] * filtered[..., TURN_TERMS:]
    radius = xp.reshape(parts["radius"], (-1, count, len(LEVELS), RADIUS_TERMS))
    strength, threshold = parts["grip"][..., 0], parts["grip"][..., 1]
    grip = xp.stack([(1 + xp.tanh(strength)) / 2, _SLOW * xp.exp(2 * xp.tanh(threshold / 2))], axis=-1)
    return Coefficients(moves, turns, radius, grip)


def sample(network: Network, reading: Reading, tree: Tree, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The moves and the turns of sampled futures, as coefficients `(batch, points, samples, 3, terms)`.

    Each point proposes a few ways to depart from the likeliest future, and `noise` `(batch, samples, NOISE)` mixes them
    in the same way for the whole body. So one more sample costs next to nothing.
    """
    view, tokens, likeliest = reading
    xp, count, weights = namespace(tokens), tokens.shape[1], network.weights
    present = view.present[..., None]
    pooled = xp.sum(_silu(_dense(weights, "draw_pool", tokens)) * present, axis=1) / xp.maximum(
        xp.sum(present, axis=1), 1.0
    )
    context = _dense(weights, "draw_context", _normalized(pooled))[:, None]
    hidden = _silu(context + _dense(weights, "draw_noise", noise))
    mixture = _dense(weights, "draw_mix", hidden) + noise[..., :_MODES] / 2

    modes = _dense(weights, "modes", _silu(_dense(weights, "modes_hidden", tokens) + context))
    modes = modes * xp.sqrt(view.pace + 0.1)[..., None]
    modes = modes + (1 - tree.root[..., None]) * over_points(tree.root[:, None], modes)
    mixed = xp.matmul(mixture[:, None], xp.reshape(modes, (-1, count, _MODES, 3 * (SAMPLE_TERMS + TURN_TERMS))))
    mixed = xp.reshape(mixed, (-1, count, noise.shape[1], 3, SAMPLE_TERMS + TURN_TERMS))
    moves, turns = mixed[..., :SAMPLE_TERMS], 2 * mixed[..., SAMPLE_TERMS:]
    moves = xp.concatenate([moves, 0 * moves[..., : TERMS - SAMPLE_TERMS]], axis=-1)
    return likeliest.moves[:, :, None] + moves, likeliest.turns[:, :, None] + turns


def _inheritance(follow: Tensor, tree: Tree) -> Tensor:
    """SPL with shared weights: forecast_j = own_j + gate_j * forecast_parent, with gate_j = sigmoid(follow_j).

    A hand goes along with its elbow, and a planted foot ignores its knee. Unrolled down the tree, a point inherits
    from each ancestor by the product of the gates between them. Returns those products, `(batch, points, points)`.
    """
    xp = namespace(follow)
    log_gates = -xp.log(1 + xp.exp(-xp.clip(2 * follow, -15.0, 15.0)))
    from_root = xp.sum(tree.chain * log_gates[:, None], axis=-1)
    return tree.chain * xp.exp(tree.chain * (from_root[..., None] - from_root[:, None]))


def _attention(projected: Tensor, bias: Tensor) -> Tensor:
    """Queries, keys and values `(batch * points, 3 * units)`, and `bias` `(batch, heads, points, points)`."""
    xp, (_, heads, count, _) = namespace(projected), bias.shape
    units = projected.shape[-1] // 3
    queries, keys, values = (
        xp.transpose(xp.reshape(projected[:, at : at + units], (-1, count, heads, units // heads)), (0, 2, 1, 3))
        for at in (0, units, 2 * units)
    )
    scores = xp.matmul(queries, xp.swapaxes(keys, 2, 3)) * (heads / units) ** 0.5 + bias
    return xp.reshape(xp.transpose(xp.matmul(_softmax(scores), values), (0, 2, 1, 3)), (-1, units))


def _softmax(scores: Tensor) -> Tensor:
    if namespace(scores) is not np:
        return namespace(scores).softmax(scores)
    shares = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return shares / np.sum(shares, axis=-1, keepdims=True)


def _product(values: Tensor, kernel: Tensor) -> Tensor:
    """`(batch, ..., inputs)` times a kernel, as one two-dimensional product."""
    xp = namespace(values, kernel)
    flat = xp.matmul(xp.reshape(values, (-1, values.shape[-1])), kernel)
    return xp.reshape(flat, (-1, *values.shape[1:-1], kernel.shape[-1]))


def _dense(weights: Weights, name: str, values: Tensor) -> Tensor:
    return _product(values, weights[f"{name}_kernel"]) + weights[f"{name}_bias"]


def _normalized(values: Tensor) -> Tensor:
    xp = namespace(values)
    return values * (1 / xp.sqrt(xp.mean(values * values, axis=-1, keepdims=True) + 1e-4))


def _silu(values: Tensor) -> Tensor:
    half = values / 2
    return half + half * namespace(values).tanh(half)
