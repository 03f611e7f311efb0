"""Finds where the past looked like the present, and guesses that what followed then will follow again.

A network learns the gaits in its data. This carries over to any motion that repeats, such as waving or a dog's trot.
"""

from typing import NamedTuple

import numpy as np

from spl_tf.geometry.arrays import Tensor, namespace
from spl_tf.models.any_spl.history import EVEN_LAGS, LAGS

_RATE = 1 / float(LAGS[EVEN_LAGS[1]])
_STEPS = len(EVEN_LAGS) - 1
_COMPARED = 6  # The newest steps, which are compared with earlier ones.
_PERIODS = np.arange(5, _STEPS - _COMPARED + 1)  # In steps: a third of a second to a second and a half.
_SHARPNESS = 12.0
_QUIET = 0.02  # A squared speed that is too low to show a rhythm.
PERIODS, AHEAD = len(_PERIODS), 15
_FOLLOWS = ((_PERIODS[:, None] - np.arange(1, AHEAD + 1)) % _PERIODS[:, None]).ravel().tolist()
# For each compared step, earlier step and period: the weight of that pair.
_PAIRS = (np.arange(_STEPS)[:, None] - np.arange(_COMPARED)[:, None, None] == _PERIODS).astype(np.float32)
_PAIRS *= 0.8 ** np.arange(_COMPARED, dtype=np.float32)[:, None, None]
_ENERGIES = _PAIRS.sum(axis=0) + np.pad(_PAIRS.sum(axis=1), [(0, _STEPS - _COMPARED), (0, 0)])


class Rhythm(NamedTuple):
    """What each point's own rhythm and the whole body's suggest, in that order on the last axis.

    Attributes:
        likeness: `(batch, points, 2 * PERIODS)`, from -1 to 1: how well the motion repeats with each period.
        guesses: `(batch, points, 3, 2 * AHEAD)`: the coming velocities, scaled down where no period fits.
    """

    likeness: Tensor
    guesses: Tensor


def find_rhythm(points: Tensor, present: Tensor) -> Rhythm:
    """From tracks `(batch, points, 3, lags)` in body sizes."""
    xp, count = namespace(points), points.shape[1]
    even = xp.take(points, EVEN_LAGS, axis=3)
    velocities = (even[..., :-1] - even[..., 1:]) * _RATE
    x, y, z = (velocities[:, :, axis] for axis in range(3))
    products = sum(part[..., :_COMPARED, None] * part[:, :, None] for part in (x, y, z))
    shared = 2 * xp.matmul(xp.reshape(products, (-1, _COMPARED * _STEPS)), _PAIRS.reshape(-1, PERIODS))
    total = xp.matmul(xp.reshape(x * x + y * y + z * z, (-1, _STEPS)), _ENERGIES)
    shared, total = (xp.reshape(part, (-1, count, PERIODS)) * present[..., None] for part in (shared, total))
    of_body = xp.mean(shared, axis=1, keepdims=True) / (xp.mean(total, axis=1, keepdims=True) + _QUIET)
    likeness = xp.stack([shared / (total + _QUIET), of_body + 0 * shared], axis=2)

    best = xp.max(likeness, axis=-1, keepdims=True)
    shares = xp.exp(_SHARPNESS * (likeness - best))
    shares = shares * xp.square(xp.maximum(best, 0.0)) / xp.sum(shares, axis=-1, keepdims=True)
    followed = xp.reshape(xp.take(velocities, _FOLLOWS, axis=3), (-1, count, 3, PERIODS, AHEAD))
    guesses = xp.matmul(shares[:, :, None], followed)
    return Rhythm(xp.reshape(likeness, (-1, count, 2 * PERIODS)), xp.reshape(guesses, (-1, count, 3, 2 * AHEAD)))
