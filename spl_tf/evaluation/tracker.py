"""Shows a model its seeds as a tracker would: as bare points, with noise and gaps."""

import dataclasses

import numpy as np

from spl_tf import fields, rigs
from spl_tf.datasets.windows import Arrays
from spl_tf.errors import SplError
from spl_tf.evaluation.protocols.base import Batch, Protocol
from spl_tf.geometry import Skeleton
from spl_tf.io import units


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

    def observe(self, rules: Protocol, batch: Batch) -> Arrays:
        """The seed's "positions" and "seen". A window gets the same faults in any batch."""
        points = rules.world_positions(batch.seed, batch.numbers)
        if self.noise_mm or self.lost:
            deviation = self.noise_mm / 1000 / _unit_metres(rules.spec.skeleton, rules.spec.root)
            for window, number in zip(points, batch.numbers):
                random = np.random.default_rng([number, 1])
                window += random.normal(0, deviation, window.shape)
                window[random.random(window.shape[:-1]) < self.lost] = np.nan
        return {fields.POSITIONS: np.nan_to_num(points), fields.SEEN: np.isfinite(points[..., 0])}


def _unit_metres(skeleton: Skeleton, root: int) -> float:
    size = rigs.body_size(skeleton.parents, rigs.rest_points(skeleton), root)
    return units.METRES.get(skeleton.unit, rigs.bones.ADULT_METRES / size)
