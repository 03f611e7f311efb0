"""The curves of which a forecast is made. They are functions of the lead in seconds, so no frame rate enters.

Time is warped to be fine at the start and coarse at the end. In warped time a velocity is a sum of cosines.
"""

import math
from collections.abc import Sequence

import numpy as np

from spl_tf.geometry.arrays import Tensor, namespace

SPAN = 1.2  # Seconds that the curves cover.
TERMS, TURN_TERMS, SAMPLE_TERMS, RADIUS_TERMS = 12, 7, 8, 4
LEVELS = (0.5, 0.9, 0.99)  # The shares of the truth for which the network gives a radius.
_WARP_SECONDS = 0.35
_WARPED_SPAN = math.log(1 + SPAN / _WARP_SECONDS)
_SHIFT_SECONDS = 0.05
KNOTS = 20  # Between these even steps of warped time, a velocity is linear.
_TIMES = np.linspace(0, 1, KNOTS, dtype=np.float32)
_COSINES = np.cos(np.pi * np.arange(TERMS - 1, dtype=np.float32)[:, None] * _TIMES)
_STRETCH = np.exp(_TIMES * _WARPED_SPAN)  # A velocity in warped time, over that in seconds.
_BEFORE_START = np.eye(KNOTS, 1, dtype=np.float32) / 2


def warped(leads: Tensor) -> Tensor:
    """Seconds from 0 to `SPAN` -> 0 to 1."""
    return namespace(leads).log(1 + leads / _WARP_SECONDS) / _WARPED_SPAN


def unwarped(times: np.ndarray) -> np.ndarray:
    """The inverse of `warped`."""
    return _WARP_SECONDS * np.expm1(times * _WARPED_SPAN)


def velocities(coefficients: Tensor) -> Tensor:
    """Coefficients `(batch, ..., terms)` -> the velocity in warped time at each knot, `(batch, ..., KNOTS)`."""
    return _combine(coefficients[..., 1:], _COSINES[None, : coefficients.shape[-1] - 1])


def displacements(coefficients: Tensor, leads: Tensor, grip: Tensor = None) -> Tensor:
    """Coefficients `(batch, ..., 3, terms)` at `leads` `(batch or 1, leads)` -> `(batch, ..., 3, leads)`.

    The first term is a constant, which corrects a last position that was noisy or lost. `grip` `(batch, ..., 2)` stops
    a point while it is slow, as the floor stops a foot: it holds the share of a slow speed that is taken away, and the
    speed that counts as slow.
    """
    xp = namespace(coefficients, leads)
    at_knots = velocities(coefficients)
    if grip is not None:
        x, y, z = (at_knots[..., axis, :] for axis in range(3))
        slowness = 1 / (1 + xp.square((x * x + y * y + z * z) / xp.square(grip[..., 1:] * _STRETCH)))
        at_knots = at_knots * (1 - grip[..., :1] * slowness)[..., None, :]
    past_knot = xp.clip(warped(leads)[:, None] * (KNOTS - 1) - np.arange(KNOTS, dtype=np.float32)[:, None], -1.0, 1.0)
    areas = 0.5 + past_knot - past_knot * xp.abs(past_knot) / 2 - _BEFORE_START  # Under each knot's tent.
    travel = _combine(at_knots, areas * (_WARP_SECONDS * _WARPED_SPAN / (KNOTS - 1)))
    return travel + _SHIFT_SECONDS * coefficients[..., :1]


def log_radii(coefficients: Tensor, leads: Tensor, correction: Tensor = None) -> Tensor:
    """`(batch, points, levels, terms)` -> the logarithm of each level's radius in sizes, `(..., levels, leads)`.

    `correction` `(levels, terms)` has coefficients of `correction_basis`.
    """
    xp = namespace(coefficients, leads)
    raw = _combine(coefficients, _waves(range(RADIUS_TERMS), leads))
    if correction is not None:
        raw = raw + _combine(correction[None] + 0 * leads[:, :1, None], correction_basis(leads))[:, None]
    logs = [raw[:, :, 0] + xp.log(0.2 * leads + 0.003)[:, None]]
    for level in range(1, coefficients.shape[2]):  # A higher level never has a smaller radius.
        logs.append(logs[-1] + 0.7 * xp.exp(raw[:, :, level] / 2))
    return xp.stack(logs, axis=2)


def correction_basis(leads: Tensor) -> Tensor:
    """`(batch, terms, leads)`: a constant, and the first waves that are too fine for the network's own radius."""
    return _waves([0, *range(RADIUS_TERMS, 2 * RADIUS_TERMS - 1)], leads)


def _waves(orders: Sequence[int], leads: Tensor) -> Tensor:
    xp = namespace(leads)
    return xp.cos(np.pi * np.array(orders, np.float32)[:, None] * xp.sqrt(warped(leads))[:, None])


def _combine(coefficients: Tensor, basis: Tensor) -> Tensor:
    xp, (*middle, terms) = namespace(coefficients, basis), coefficients.shape[1:]
    flat = xp.matmul(xp.reshape(coefficients, (-1, math.prod(middle), terms)), basis)
    return xp.reshape(flat, (-1, *middle, basis.shape[-1]))
