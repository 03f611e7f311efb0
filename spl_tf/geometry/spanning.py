"""A tree for points that come without one, found from how they move."""

import numpy as np

_DEVIATIONS = 3  # How much a changing distance counts against a pair, beside its mean.
_MOST_FRAMES = 64


def infer_parents(points: np.ndarray) -> np.ndarray:
    """Joins points that stay near each other at a steady distance: `(..., frames, points, 3)` -> `(..., points)`.

    It is the minimum spanning tree, rooted at the point nearest to all others. NaN marks a lost point, and one that
    is never seen hangs from the root.
    """
    *leading, frames, count, _ = points.shape
    some = np.linspace(0, frames - 1, min(frames, _MOST_FRAMES)).astype(int)
    costs = _link_costs(points[..., some, :, :].reshape(-1, len(some), count, 3))
    known = np.isfinite(costs)
    remoteness = np.where(known, costs, 0).sum(axis=-1) / np.maximum(known.sum(axis=-1) - 1, 1)
    roots = np.where(known.any(axis=-1), remoteness, np.inf).argmin(axis=-1)
    return _spanning_trees(costs, roots).reshape(*leading, count)


def _link_costs(points: np.ndarray) -> np.ndarray:
    """`(clips, frames, points, 3)` -> `(clips, points, points)`, infinite for a pair that is never seen together."""
    lengths = np.sqrt(sum(np.square(axis[..., None] - axis[..., None, :]) for axis in np.moveaxis(points, -1, 0)))
    seen = np.isfinite(lengths)
    together = np.maximum(seen.sum(axis=1), 1)
    mean = np.where(seen, lengths, 0).sum(axis=1) / together
    variance = np.where(seen, np.square(lengths - mean[:, None]), 0).sum(axis=1) / together
    return np.where(seen.any(axis=1), mean + _DEVIATIONS * np.sqrt(variance), np.inf)


def _spanning_trees(costs: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Prim's algorithm on each of `costs` `(clips, points, points)`, from `roots` `(clips,)`."""
    clips, count = np.arange(len(costs)), costs.shape[-1]
    parents = np.repeat(roots[:, None], count, axis=1)
    parents[clips, roots] = -1
    waiting = parents >= 0
    cheapest = costs[clips, roots]
    for _ in range(count - 1):
        joined = np.where(waiting, np.minimum(cheapest, np.finfo(costs.dtype).max), np.inf).argmin(axis=1)
        waiting[clips, joined] = False
        links = costs[clips, joined]
        nearer = waiting & (links < cheapest)
        parents = np.where(nearer, joined[:, None], parents)
        cheapest = np.where(nearer, links, cheapest)
    return parents
