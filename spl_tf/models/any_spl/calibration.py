"""Measures a network on held-out windows, and corrects its radius so that each level holds its share of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from spl_tf.models.any_spl import curves, history, loss, network
from spl_tf.models.any_spl.view import length, observe

_LONGEST_LEAD = 1.0  # Seconds. The error is measured up to here, where forecasts are most used.
_ROUNDS = 20
_WIDEST_CORRECTION = 3.0


def measure(net: network.Network, batches: Sequence[Mapping[str, np.ndarray]]) -> tuple[float, np.ndarray]:
    """The mean distance from the truth in body sizes, and the "calibration" weight, from batches of `MixedSampler`."""
    distances, radii, leads, seen = map(np.concatenate, zip(*(_misses(net, batch) for batch in batches)))
    error = distances[seen & (leads[:, None] <= _LONGEST_LEAD)].mean()
    correction = np.zeros_like(net.weights["calibration"])
    for level, share in enumerate(curves.LEVELS):  # Each level's radius builds on the one before.
        low, high = -_WIDEST_CORRECTION, _WIDEST_CORRECTION
        for _ in range(_ROUNDS):
            correction[level, 0] = middle = (low + high) / 2
            inside = distances <= np.exp(curves.log_radii(radii + correction, leads)[:, :, level])
            low, high = (middle, high) if inside[seen].mean() < share else (low, middle)
    return float(error), correction


def _misses(net: network.Network, batch: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """The distances `(windows, points, leads)`, the radius's coefficients, the leads, and where the truth is known."""
    seed, tree, truth = loss.unpack(batch)
    view = observe(history.read(seed), tree)
    forecast = network.predict(net, network.encode(net, view), view, tree)
    distances = length(curves.displacements(forecast.moves, truth.leads, forecast.grip) - loss.true_moves(view, truth))
    return distances, forecast.radius, truth.leads, (truth.seen.swapaxes(1, 2) > 0) & (truth.leads[:, None] > 0)
