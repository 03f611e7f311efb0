"""What `any_spl` is trained to lower. Errors are in body sizes."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from spl_tf.geometry.arrays import Tensor, indicator, namespace
from spl_tf.models.any_spl import curves, history, network
from spl_tf.models.any_spl.view import NO_SIZE, Tree, View, length, over_points

SAMPLES = 8  # Futures that are sampled for a window.
_WORLD_WEIGHT = 0.4
_ROOT_WEIGHT = 0.15
_TURN_WEIGHT = 0.06  # As if a joint carried a point this far out.
_RADIUS_WEIGHT = 0.015
_LATE_WEIGHT = 0.3
_CALM_PACE, _USUAL_PACE = 0.1, 0.6
_BEST_DRAW_WEIGHT = 1.0
_SAMPLED_TURN_WEIGHT = 0.1


@dataclasses.dataclass(frozen=True)
class Emphasis:
    """The loss's settings.

    Attributes:
        balance: Weigh each window by how fast its seed moves, to the power of minus this.
        sampled: For how many windows of a batch futures are sampled. They train the sampling weights alone.
    """

    balance: float = 0.5
    sampled: int = 16


class Truth(NamedTuple):
    """What followed a seed, with z up.

    Attributes:
        leads: `(batch or 1, leads)`, rising, in seconds after the last seed frame.
        points: World positions `(batch, leads, points, 3)`.
        seen: `(batch, leads, points)`, 1 or 0.
        turns: Each point's world rotation against its last in the seed, `(batch, leads, points, 3)`; or None.
    """

    leads: Tensor
    points: Tensor
    seen: Tensor
    turns: Tensor = None


def unpack(batch: Mapping[str, Tensor]) -> tuple[history.Seed, Tree, Truth]:
    """The parts of a batch from `MixedSampler`."""
    seed = history.Seed(*(batch[name] for name in history.Seed._fields))
    return seed, Tree.of(batch["parents"]), Truth(*(batch[f"true_{name}"] for name in Truth._fields))


def true_moves(view: View, truth: Truth) -> Tensor:
    """Each point's true displacement in the body's terms, `(batch, points, 3, leads)`."""
    moves = namespace(truth.points).transpose(truth.points, (0, 2, 3, 1)) - view.last[..., None]
    return view.to_body(moves) / view.size[:, None, None, None]


def window_losses(
    net: network.Network, emphasis: Emphasis, reading: network.Reading, tree: Tree, truth: Truth, noise: Tensor
) -> Tensor:
    """Each window's loss, `(batch,)`. `noise` `(batch, SAMPLES, NOISE)` decides the sampled futures."""
    view, _, forecast = reading
    moves = true_moves(view, truth)
    turned = curves.displacements(forecast.turns, truth.leads)
    known = truth.turns is not None
    turns = view.to_body(ops.transpose(truth.turns, (0, 2, 3, 1))) if known else ops.stop_gradient(turned)
    seen = ops.transpose(truth.seen, (0, 2, 1)) * indicator(view.size > NO_SIZE)[:, None, None]
    shares = seen / ops.maximum(ops.sum(seen, axis=1, keepdims=True), 1.0)

    misses = curves.displacements(forecast.moves, truth.leads, forecast.grip) - moves
    root_misses, distances = over_points(tree.root[:, None], misses), length(misses)
    errors = length(misses - root_misses) + _WORLD_WEIGHT * distances + _ROOT_WEIGHT * length(root_misses)
    errors += _TURN_WEIGHT * length(turned - turns)
    calm = (_USUAL_PACE / (_CALM_PACE + view.mean_pace())) ** emphasis.balance
    losses = _total(shares * _urgency(truth.leads[:, None]) * errors) * calm

    radii = curves.log_radii(forecast.radius, truth.leads)
    losses += _RADIUS_WEIGHT * _total(shares * _pinball(radii, ops.stop_gradient(distances)))
    if not emphasis.sampled:
        return losses
    parts = (reading, tree, noise, truth.leads, moves, turns, shares)
    some = keras.tree.map_structure(lambda values: ops.stop_gradient(values[: emphasis.sampled]), parts)
    return ops.concatenate([losses[: emphasis.sampled] + _sampling(net, *some), losses[emphasis.sampled :]])


def _urgency(leads: Tensor) -> Tensor:
    """Early errors are small, but count as much. Late ones count less, as a forecast takes its later frames anew."""
    early = ops.sigmoid(16 * (0.55 - leads))
    return (leads / 0.4 + 0.1) ** -0.75 * (early + _LATE_WEIGHT * (1 - early))


def _total(errors: Tensor) -> Tensor:
    """Sums `(batch, points, leads)` over the points, and averages over the leads."""
    return ops.mean(ops.sum(errors, axis=1), axis=-1)


def _pinball(log_radii: Tensor, distances: Tensor) -> Tensor:
    """Least where each level's radius `(batch, points, levels, leads)` holds that share of the `distances`."""
    levels = np.array(curves.LEVELS, "float32")[:, None]
    excess = ops.log(distances + 1e-4)[:, :, None] - log_radii
    return ops.sum(ops.maximum(levels * excess, (levels - 1) * excess) / ops.sqrt(4 * levels * (1 - levels)), axis=2)


def _sampling(
    net: network.Network,
    reading: network.Reading,
    tree: Tree,
    noise: Tensor,
    leads: Tensor,
    moves: Tensor,
    turns: Tensor,
    shares: Tensor,
) -> Tensor:
    """The samples' energy score, which is least for draws from the true distribution, plus the best one's error."""
    root = tree.root[..., None, None, None]
    sampled_moves, sampled_turns = network.sample(net, reading, tree, noise)
    move_misses = curves.displacements(sampled_moves, leads, reading.likeliest.grip[:, :, None]) - moves[:, :, None]
    of_root = ops.sum(root * move_misses, axis=1, keepdims=True)
    misses = [
        move_misses - of_root + root * of_root,
        _SAMPLED_TURN_WEIGHT * (curves.displacements(sampled_turns, leads) - turns[:, :, None]),
    ]

    def distance(moves: Tensor, turns: Tensor) -> Tensor:
        squares = ops.square(moves) + ops.square(turns)
        squares = squares[:, :, :, 0] + squares[:, :, :, 1] + squares[:, :, :, 2]
        return ops.mean(ops.sqrt(ops.sum(squares * shares[:, :, None], axis=1) + 1e-8), axis=-1)

    to_truth, spread = distance(*misses), distance(*(part[:, :, 1:] - part[:, :, :-1] for part in misses))
    return ops.mean(to_truth, axis=1) - ops.mean(spread, axis=1) / 2 + _BEST_DRAW_WEIGHT * ops.min(to_truth, axis=1)
