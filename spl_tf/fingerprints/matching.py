"""Finds activity curves that share a stretch, in time that grows little faster than their total length.

Each peak and dip of a curve is a landmark. A k-d tree finds the landmarks of other curves that look most like it, and
each such pair says how the two curves would line up. They match if they then agree closely enough for long enough.
"""

from collections.abc import Sequence

import numpy as np

from spl_tf.fingerprints.activity import RATE, STEP

_AROUND = np.arange(-3, 4)  # The values that describe a landmark.
_NEIGHBOURS = 6  # Landmarks tried for each one.
_NEAR = 0.25  # The distance beyond which two landmarks are not worth trying.
_SHORTEST = 6  # Values in the shortest curve that is compared.
# Values compared at most: first a few, which is quick, and then more, since steady motion can agree by chance.
_STRETCHES = (round(3 * RATE), round(10 * RATE))
_OVERLAP = round(2 * RATE)  # Curves must share this many, unless one lies within the other.
# How far curves may differ, as a share of how much they vary, by the number of values that they share. A short
# stretch of two walks can be much alike, and a long one cannot.
_TOLERANCES = {_SHORTEST: 0.02, 12: 0.06, 16: 0.1, 24: 0.15, 32: 0.17}
_GAIN_WEIGHT = 0.2  # A steady ratio between curves counts for less: resampling slows all quick motion a little.
_PADDING = 8  # Values between curves, so that the spline of one does not reach into the next.
_CHUNK = 1024  # Pairs compared at once.


class _Curves:
    """Curves laid end to end as one spline. A place is a fractional index into it."""

    def __init__(self, curves: Sequence[np.ndarray]) -> None:
        from scipy import ndimage

        self.numbers = np.array([number for number, curve in enumerate(curves) if len(curve) >= _SHORTEST], int)
        kept = [STEP * curves[number] for number in self.numbers]
        lengths = np.array([len(curve) for curve in kept], int)
        self.lasts = np.cumsum(lengths + 2 * _PADDING) - _PADDING - 1
        self.firsts = self.lasts - lengths + 1
        padded = [np.pad(curve, _PADDING, "reflect", reflect_type="odd") for curve in kept]
        values = np.concatenate([*padded, np.zeros(_PADDING)])
        self._spline = ndimage.spline_filter1d(values)
        self.places, self.owners = self._landmarks(values)
        self.looks = self.at(self.places[:, None] + _AROUND)

    def at(self, places: np.ndarray) -> np.ndarray:
        """The values at `places`, of any shape."""
        from scipy import ndimage

        return ndimage.map_coordinates(self._spline, places[None], prefilter=False)

    def _landmarks(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place and the curve of each peak and dip, and of each curve's middle, since a short one may have none."""
        slopes = np.diff(values)
        turns = np.flatnonzero((slopes[:-1] > 0) != (slopes[1:] > 0))
        places = turns + 0.5 + slopes[turns] / (slopes[turns] - slopes[turns + 1])  # Where the slope is zero.
        places = np.concatenate([places, (self.firsts + self.lasts) / 2])
        owners = np.searchsorted(self.firsts, places) - 1
        inside = owners >= 0
        inside[inside] = places[inside] < self.lasts[owners[inside]]
        return places[inside], owners[inside]


def similar(curves: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> set[tuple[int, int]]:
    """The pairs of a number in `curves` and one in `others` that share a stretch."""
    from scipy.spatial import KDTree

    ours = _Curves(curves)
    theirs = ours if others is curves else _Curves(others)
    if not (len(ours.places) and len(theirs.places)):
        return set()
    distances, nearest = KDTree(theirs.looks).query(ours.looks, _NEIGHBOURS, distance_upper_bound=_NEAR)
    near = np.isfinite(distances)
    tried = np.stack([np.nonzero(near)[0], nearest[near]], axis=1)
    if theirs is ours:
        tried = tried[ours.owners[tried[:, 0]] != ours.owners[tried[:, 1]]]
    pairs: set[tuple[int, int]] = set()
    for start in range(0, len(tried), _CHUNK):
        ones, twos = tried[start : start + _CHUNK].T
        for stretch in _STRETCHES:
            agree = _mismatch(ours, ones, theirs, twos, stretch) < 1
            ones, twos = ones[agree], twos[agree]
        found = ours.numbers[ours.owners[ones]], theirs.numbers[theirs.owners[twos]]
        pairs.update(zip(*(numbers.tolist() for numbers in found)))
    return pairs


def _mismatch(ours: _Curves, ones: np.ndarray, theirs: _Curves, twos: np.ndarray, stretch: int) -> np.ndarray:
    """How far curves differ when landmarks `ones` are laid on landmarks `twos`. Under 1 is a match."""
    here, there = ours.places[ones], theirs.places[twos]
    before = np.stack([here - ours.firsts[ours.owners[ones]], there - theirs.firsts[theirs.owners[twos]]])
    after = np.stack([ours.lasts[ours.owners[ones]] - here, theirs.lasts[theirs.owners[twos]] - there])
    shared = before.min(axis=0) + after.min(axis=0)
    counts = np.minimum(np.floor(shared + 1e-6) + 1, stretch)
    enough = (counts >= _OVERLAP) | (shared > (before + after).min(axis=0) - 1)

    first = np.clip(-(counts - 1) / 2, -before.min(axis=0), after.min(axis=0) - (counts - 1))
    offsets = first[:, None] + np.arange(stretch)
    weights = (np.arange(stretch) < counts[:, None]) / counts[:, None]

    def mean(values: np.ndarray) -> np.ndarray:
        return (weights * values).sum(axis=1, keepdims=True)

    one, two = ours.at(here[:, None] + offsets), theirs.at(there[:, None] + offsets)
    gain = mean(one - two)
    misses = one - two - gain
    # A flat peak has no exact place, so take out what a small shift in time explains.
    slopes = ours.at(here[:, None] + offsets + 0.25) - ours.at(here[:, None] + offsets - 0.25)
    shift = mean(misses * slopes) / (mean(slopes**2) + 1e-12)
    misses -= np.clip(shift, -1, 1) * slopes

    error = np.sqrt(mean(misses**2) + (_GAIN_WEIGHT * gain) ** 2 + (STEP / 4) ** 2)[:, 0]
    variation = np.sqrt(mean(slopes**2))[:, 0] * 2
    allowed = variation * np.interp(counts, list(_TOLERANCES), list(_TOLERANCES.values()), left=0)
    return error / np.maximum(allowed * enough, 1e-12)
