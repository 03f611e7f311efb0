"""Measures a network on batches of `MixedSampler`, and corrects its radius so that each level holds its share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spl_tf.models.any_spl import curves, history, loss, network
from spl_tf.models.any_spl.view import length

_LONGEST_LEAD = 1.0  # Seconds. The error is measured up to here, where forecasts are most used.
_ROUNDS = 30
_LONGEST_STEP, _WIDEST_CORRECTION = 0.5, 3.0
_DAMPING = 0.05  # Keeps the correction small at leads that the data does not have.


class Misses(NamedTuple):
    """How far a network's forecasts are from the truth.

    Attributes:
        distances: `(windows, points, leads)`, in body sizes.
        known: Where the truth is known, in that shape.
        radius: The coefficients of the radius that it gave.
        leads: `(windows, leads)`.
    """

    distances: np.ndarray
    known: np.ndarray
    radius: np.ndarray
    leads: np.ndarray

    @classmethod
    def of(cls, net: network.Network, batches: Sequence[Mapping[str, np.ndarray]]) -> "Misses":
        """Forecasts every window."""
        return cls(*map(np.concatenate, zip(*(_misses(net, batch) for batch in batches))))

    def error(self) -> float:
        """The mean distance."""
        return float(self.distances[self.known & (self.leads[:, None] <= _LONGEST_LEAD)].mean())

    def inside(self, correction: np.ndarray) -> np.ndarray:
        """Whether each level's corrected radius holds the truth, `(windows, points, levels, leads)`."""
        return self.distances[:, :, None] <= np.exp(curves.log_radii(self.radius, self.leads, correction))

    def correction(self) -> np.ndarray:
        """The "calibration" weight. Each round widens the radius at the leads where it holds too little."""
        levels, basis = np.array(curves.LEVELS)[:, None], curves.correction_basis(self.leads)
        shares = self.known / self.known.sum()
        overlaps = np.einsum("wl,wil,wjl->ij", shares.sum(axis=1), basis, basis)
        unmixing = np.linalg.inv(overlaps + _DAMPING * np.eye(len(overlaps)))
        correction = np.zeros(self.radius.shape[2:], np.float32)
        for _ in range(_ROUNDS):
            lacking = np.einsum("wpl,wpkl->wkl", shares, levels - self.inside(correction))
            step = np.einsum("wkl,wil->ki", lacking, basis) @ unmixing / (2 * levels * (1 - levels))
            correction += step.clip(-_LONGEST_STEP, _LONGEST_STEP)
            correction = correction.clip(-_WIDEST_CORRECTION, _WIDEST_CORRECTION)
        return correction


def _misses(net: network.Network, batch: Mapping[str, np.ndarray]) -> Misses:
    seed, tree, truth = loss.unpack(batch)
    view, _, forecast = network.read(net, history.read(seed), tree)
    distances = length(curves.displacements(forecast.moves, truth.leads, forecast.grip) - loss.true_moves(view, truth))
    return Misses(distances, (truth.seen.swapaxes(1, 2) > 0) & (truth.leads[:, None] > 0), forecast.radius, truth.leads)
