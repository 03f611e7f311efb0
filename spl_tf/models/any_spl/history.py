"""From frames at any rate, with gaps, to each point's track at fixed times before the present."""

from typing import NamedTuple

import numpy as np

from spl_tf.geometry.arrays import Tensor, indicator, namespace

_SIXTIETHS = [0, 1, 2, 4, 6, *range(8, 117, 4)]
LAGS = np.array(_SIXTIETHS, np.float32) / 60  # Seconds before the last frame.
# Two choices among them: one that is evenly spaced, and one that thins out with age, as the past matters less.
EVEN_LAGS = [_SIXTIETHS.index(lag) for lag in range(0, 117, 4)]
THINNING_LAGS = [_SIXTIETHS.index(lag) for lag in (0, 1, 2, 4, 6, 8, 12, 16, 20, 28, 36, 44, 52, 64, 80, 96, 116)]
TURN_LAGS = 8  # Turns are read at this many of them.
_COAST_SECONDS = 0.1  # A point that is lost at the end keeps its recent velocity for about this long.
_NEVER = 100.0  # Seconds. Longer than any seed.


class Seed(NamedTuple):
    """Raw frames of points, oldest first. The last is the present, and z is up.

    Attributes:
        ages: `(batch or 1, frames)`, in seconds before the last frame.
        points: World positions `(batch, frames, points, 3)`. They must be finite, also where they are not seen.
        seen: `(batch, frames, points or 1)`, 1 or 0; None if all are seen.
        turns: `(batch, frames, points, 3)`, each point's world rotation against its last; None for bare points.
            Of the frames that `frames_to_read` names, the last `TURN_LAGS` + 1 are enough.
        has_turns: `(batch,)`, 1 or 0, where only some windows of a batch have turns.
    """

    ages: Tensor
    points: Tensor
    seen: Tensor = None
    turns: Tensor = None
    has_turns: Tensor = None


class History(NamedTuple):
    """A seed at `LAGS`, newest first.

    Attributes:
        points: `(batch, points, 3, lags)`.
        turns: `(batch, points, 3, TURN_LAGS)`, zero for bare points.
        staleness: `(batch, points, lags)`, the seconds from each lag to the nearest frame that saw the point.
        present: `(batch, points)`, 1 if the point was seen at all.
        has_turns: `(batch, points)`, 1 or 0.
    """

    points: Tensor
    turns: Tensor
    staleness: Tensor
    present: Tensor
    has_turns: Tensor


def frames_to_read(fps: np.ndarray | float) -> np.ndarray:
    """The frame at or just before each lag, counted back from the last, oldest first: `(...)` -> `(..., frames)`.

    Where two lags share a frame another is taken, so that the count is the same at every rate.
    """
    wanted = np.ceil(np.multiply.outer(fps, LAGS) - 1e-3)
    order = np.arange(wanted.shape[-1])
    return (np.maximum.accumulate(wanted - order, axis=-1) + order)[..., ::-1].astype(int)


def read(seed: Seed) -> History:
    """Interpolates each point between the frames that saw it."""
    xp = namespace(seed.points)
    tracks = xp.transpose(seed.points, (0, 2, 3, 1))
    ones = xp.ones_like(tracks[:, :, 0, 0])
    ages = seed.ages[:, None]
    weights, to_older, to_newer = _weights(ages, xp.ones_like(ages), LAGS)
    weights, staleness = weights[:, 0], xp.minimum(to_older, to_newer)
    sag = xp.swapaxes(xp.where(to_older + to_newer < _NEVER, to_older * to_newer, 0.0), 1, 2) * weights
    seen = None
    if seed.seen is None:
        points, present = _at_lags(tracks, weights), ones
    else:
        seen = xp.transpose(seed.seen, (0, 2, 1)) * ones[..., None]
        points, staleness = _across_gaps(tracks, ages, seen, weights)
        present = xp.max(seen, axis=-1)
    if tracks.shape[-1] > 2:
        points = points - _at_lags(_bends(tracks, ages, seen), sag)
    if seed.turns is None:
        turns, has_turns = xp.zeros_like(points[..., :TURN_LAGS]), 0 * ones
    else:
        has_turns = ones if seed.has_turns is None else ones * seed.has_turns[:, None]
        recent = weights[:, :TURN_LAGS, -seed.turns.shape[1] :]
        turns = _at_lags(xp.transpose(seed.turns, (0, 2, 3, 1)), recent) * has_turns[..., None, None]
    return History(points, turns, staleness * ones[..., None], present, has_turns)


def _bends(tracks: Tensor, ages: Tensor, seen: Tensor) -> Tensor:
    """Half the acceleration at each frame, or 0 beside a gap. It makes the interpolation cubic.

    Straight lines between frames would show the network the frame rate more than the motion.
    """
    xp, ages = namespace(tracks), ages[:, :, None]
    slopes = (tracks[..., 1:] - tracks[..., :-1]) / (ages[..., :-1] - ages[..., 1:])
    bends = (slopes[..., 1:] - slopes[..., :-1]) / (ages[..., :-2] - ages[..., 2:])
    if seen is not None:
        bends = bends * (seen[..., 2:] * seen[..., 1:-1] * seen[..., :-2])[:, :, None]
    return xp.concatenate([bends[..., :1], bends, bends[..., -1:]], axis=-1)


def _at_lags(tracks: Tensor, weights: Tensor) -> Tensor:
    """Tracks `(batch, points, 3, frames)` and weights `(batch or 1, lags, frames)` -> `(batch, points, 3, lags)`."""
    xp, (_, points, _, frames) = namespace(tracks), tracks.shape
    flat = xp.matmul(xp.reshape(tracks, (-1, 3 * points, frames)), xp.swapaxes(weights, 1, 2))
    return xp.reshape(flat, (-1, points, 3, weights.shape[1]))


def _weights(ages: Tensor, seen: Tensor, lags: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Linear interpolation between seen frames, which holds the ends.

    Takes `ages` and `seen` `(batch, points, frames)`, and `lags` `(..., lags)`. Returns each frame's weight
    `(batch, points, lags, frames)`, and how far the seen frames before and after are, `(batch, points, lags)`.
    """
    xp = namespace(ages, seen)
    offsets = ages[:, :, None] - lags[..., None]
    unseen = (1 - seen[:, :, None]) * _NEVER
    back = xp.where(offsets >= 0, offsets + unseen, _NEVER)
    ahead = xp.where(offsets < 0, unseen - offsets, _NEVER)
    to_older = xp.min(back, axis=-1, keepdims=True)
    to_newer = xp.min(ahead, axis=-1, keepdims=True)
    has_older, has_newer = indicator(to_older < _NEVER), indicator(to_newer < _NEVER)
    older_share = has_older * (1 - has_newer * to_older / (to_older + to_newer))
    weights = indicator(back <= to_older) * older_share + indicator(ahead <= to_newer) * has_newer * (1 - older_share)
    return weights, to_older[..., 0], to_newer[..., 0]


def _across_gaps(tracks: Tensor, ages: Tensor, seen: Tensor, all_seen: Tensor) -> tuple[Tensor, Tensor]:
    """The points at the lags, and their staleness. While a point is lost it goes along with the body."""
    xp = namespace(tracks)
    in_both = (seen[..., 1:] * seen[..., :-1])[:, :, None]
    steps = xp.sum((tracks[..., 1:] - tracks[..., :-1]) * in_both, axis=1, keepdims=True)
    steps = steps / xp.maximum(xp.sum(in_both, axis=1, keepdims=True), 1.0)
    path = xp.cumsum(xp.concatenate([xp.zeros_like(steps[..., :1]), steps], axis=-1), axis=-1)

    lost_for = xp.min(ages + (1 - seen) * _NEVER, axis=-1, keepdims=True)
    lags = xp.concatenate([LAGS + 0 * lost_for, lost_for + _COAST_SECONDS], axis=-1)
    weights, *to_seen = _weights(ages, seen, lags)
    on_body = xp.matmul(tracks - path, xp.swapaxes(weights, 2, 3))
    on_body, earlier = on_body[..., :-1], on_body[..., -1:]
    coasted = 1 - xp.exp(-xp.maximum(lost_for - LAGS, 0.0) / _COAST_SECONDS)
    on_body = on_body + (on_body[..., :1] - earlier) * coasted[:, :, None]

    present = xp.max(seen, axis=-1)[..., None, None]
    middle = xp.sum(on_body, axis=1, keepdims=True) / xp.maximum(xp.sum(present, axis=1, keepdims=True), 1.0)
    return on_body + (1 - present) * middle + _at_lags(path, all_seen), xp.minimum(*to_seen)[..., :-1]
