"""Shows a model its seeds as a tracker would: as bare points, with noise and gaps."""

import dataclasses

import numpy as np

from spl_tf import rigs
from spl_tf.errors import SplError
from spl_tf.evaluation.protocols.base import Batch, Protocol


@dataclasses.dataclass(frozen=True)
class Tracker:
    """How good the seeds are.

    Attributes:
        noise_mm: The standard deviation of the noise on each coordinate.
        lost: The chance that a point is not seen in a frame.
    """

    noise_mm: float = 0.0
    lost: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.noise_mm < np.inf and 0 <= self.lost < 1):
            raise SplError(f"`noise_mm` must be 0 or more and `lost` from 0 to under 1, but got {self}.")

    def observe(self, rules: Protocol, batch: Batch) -> np.ndarray:
        """The seed's points, with NaN for the lost ones. A window gets the same faults in any batch."""
        points = rules.world_positions(batch.seed, batch.numbers)
        if self.noise_mm or self.lost:
            deviation = self.noise_mm / 1000 / rigs.metres_per_unit(rules.spec.skeleton, rules.spec.root)
            for window, number in zip(points, batch.numbers):
                random = np.random.default_rng([number, 1])
                window += random.normal(0, deviation, window.shape)
                window[random.random(window.shape[:-1]) < self.lost] = np.nan
        return points
