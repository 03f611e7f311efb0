"""Training windows in which each has a rig, a frame rate and a tracker of its own. Lengths are in body sizes."""

import dataclasses

import numpy as np

from spl_tf import geometry as g
from spl_tf.geometry.spanning import infer_parents
from spl_tf.models.any_spl import curves, turns
from spl_tf.models.any_spl.history import frames_to_read
from spl_tf.models.any_spl.loss import SAMPLES
from spl_tf.models.any_spl.network import NOISE
from spl_tf.training.mixed.pool import Pool

Arrays = dict[str, np.ndarray]

_LEADS = 10  # Forecasts are smooth, so the loss reads only some of the future's frames.
_LEAST_PAST, _LEAST_FUTURE = 0.1, 0.3  # Seconds.
_LOWEST_FPS = 15
_ROUNDING = 1e-4
_LEVEL = np.array([1, 1, 0], np.float32)


@dataclasses.dataclass(frozen=True)
class Variety:
    """How windows differ from the recordings. Each field but the first two is a share of the windows.

    Attributes:
        points: Points in a window.
        speed: Play each at between 1 / speed and speed times its rate.
        bare: Have points without rotations, a little off the joints.
        markers: Of those, have points on the skin, and a tree that is found from the motion.
        gaps: Of the bare ones, lose points.
        noisy: Have a tracker's noise.
        partial: Show only the upper body, or only a few points.
        short: Have less than the full seed.
        pinned: Have a root that does not travel.
        mirror: Are reflected.
        reverse: Are played backwards.
    """

    points: int = 20
    speed: float = 1.35
    bare: float = 0.4
    markers: float = 0.3
    gaps: float = 0.4
    noisy: float = 0.33
    partial: float = 0.06
    short: float = 0.12
    pinned: float = 0.1
    mirror: float = 0.5
    reverse: float = 0.0


AS_RECORDED = Variety(speed=1.0, bare=0, markers=0, gaps=0, noisy=0, partial=0, short=0, pinned=0)


class MixedSampler:
    """Random batches from a pool, each a pure function of the seed and the step."""

    def __init__(self, pool: Pool, batch_size: int, seed: int = 0, variety: Variety | None = None) -> None:
        self.pool, self.batch_size, self.seed, self.variety = pool, batch_size, seed, variety or Variety()
        self._ends = np.cumsum(pool.shares)

    def __call__(self, step: int) -> Arrays:
        """The fields of a `Seed`, its "parents", those of its `Truth` with "true_" in front, and "noise"."""
        draw = _Draw(np.random.default_rng([self.seed, step]), self.batch_size)
        pool, variety = self.pool, self.variety
        clips = np.searchsorted(self._ends, draw.uniform() * self._ends[-1])
        frames, seconds, recorded = _times(draw, pool.frames[clips], pool.fps[clips], variety)
        now = frames.shape[1] - _LEADS - 1
        bare = draw.chance(variety.bare) | ~pool.has_turns[pool.rigs[clips]]
        markers = bare & draw.chance(variety.markers)
        chosen, parents, used = _rig(draw, pool, pool.rigs[clips], bare, markers, variety)

        rows = pool.starts[clips, None] + frames * pool.counts[pool.rigs[clips], None]
        values = np.moveaxis(np.take(pool.rows, rows[..., None] + chosen[:, None], axis=0), -1, 0).copy()
        seen = recorded[..., None] & used[:, None] & np.isfinite(values[0])
        values[:3, ~seen] = 0
        points, quats = np.moveaxis(values[:3], 0, -1), np.moveaxis(values[3:], 0, -1)
        quats = g.quat_multiply(quats, g.quat_conjugate(quats[:, now, None]))
        points = points - points[:, now, None, :1] + g.quat_rotate(quats, _shifts(draw, chosen, bare, markers))
        pinned = draw.chance(variety.pinned) & pool.has_turns[pool.rigs[clips]]
        axes = np.where(draw.chance(0.5)[pinned, None, None, None], _LEVEL, np.float32(1))
        points[pinned] -= points[pinned, :, :1] * axes
        points, turned = _from_elsewhere(draw, points, turns.from_quat(quats), variety)

        past, past_turns, past_seen = points[:, : now + 1], turned[:, : now + 1], seen[:, : now + 1]
        _add_noise(draw, points, past_turns, np.flatnonzero(draw.chance(np.where(bare, 2, 0.33) * variety.noisy)))
        _lose_points(draw, past_seen, -seconds[:, : now + 1], np.flatnonzero(bare & draw.chance(variety.gaps)))
        if markers.any():
            parents[markers] = infer_parents(np.where(past_seen[markers, ::4, :, None], past[markers, ::4], np.nan))
        seed = {"ages": -seconds[:, : now + 1], "points": past, "seen": past_seen, "turns": past_turns}
        truth = {"leads": seconds, "points": points, "seen": seen, "turns": turned}
        future = {f"true_{name}": values[:, now + 1 :] for name, values in truth.items()}
        others = {"has_turns": ~bare, "noise": draw.normal(SAMPLES, NOISE)}
        return _float32(seed | future | others) | {"parents": parents.astype(np.int32)}


class _Draw:
    """Random float32 values, with one row for each window."""

    def __init__(self, random: np.random.Generator, windows: int) -> None:
        self.random, self.windows = random, windows

    def uniform(self, *shape: int) -> np.ndarray:
        return self.random.random((self.windows, *shape), np.float32)

    def normal(self, *shape: int) -> np.ndarray:
        return self.random.standard_normal((self.windows, *shape), np.float32)

    def chance(self, share: float | np.ndarray, *shape: int) -> np.ndarray:
        return self.uniform(*shape) < share

    def between(self, low: float | np.ndarray, high: float | np.ndarray, *shape: int) -> np.ndarray:
        """Evenly on a logarithmic scale."""
        return low * (high / low) ** self.uniform(*shape)

    def only(self, windows: np.ndarray) -> "_Draw":
        return _Draw(self.random, len(windows))


def _float32(arrays: Arrays) -> Arrays:
    return {name: np.ascontiguousarray(values, np.float32) for name, values in arrays.items()}


def _times(draw: _Draw, lengths: np.ndarray, fps: np.ndarray, variety: Variety) -> tuple[np.ndarray, ...]:
    """The frames of each window's clip, their seconds after the present, and whether the window has them."""
    strides = np.maximum(np.rint(fps / draw.between(1.2 * _LOWEST_FPS, np.maximum(1.3 * fps, _LOWEST_FPS))), 1)
    rates = fps / strides * draw.between(1 / variety.speed, variety.speed)
    first, last = np.ceil(_LEAST_PAST * fps), lengths - np.ceil(_LEAST_FUTURE * fps)
    present = np.floor(first + draw.uniform() * (last - first))
    leads = curves.unwarped((np.arange(_LEADS) + draw.uniform(_LEADS)) / _LEADS) * 1.02 - 0.01
    leads = np.clip(np.rint(leads * rates[:, None]), 0, np.floor(curves.SPAN * rates[:, None]))
    steps = np.concatenate([-frames_to_read(rates), leads], axis=1)
    frames, seconds = present[:, None] + strides[:, None] * steps, steps / rates[:, None]
    history = np.where(draw.chance(variety.short), draw.between(_LEAST_PAST, 1.5), np.inf)
    recorded = (frames >= 0) & (frames < lengths[:, None]) & (-seconds <= history[:, None])
    frames = np.where(draw.chance(variety.reverse, 1), lengths[:, None] - 1 - frames, frames)
    return frames.clip(0, lengths[:, None] - 1).astype(int), seconds, recorded


def _rig(
    draw: _Draw, pool: Pool, rigs: np.ndarray, bare: np.ndarray, markers: np.ndarray, variety: Variety
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A random choice of each rig's points, root first, with their tree and which of them are in use.

    Limbs are likelier to be kept than the short bones of the trunk. A point may come several times, as a cluster.
    """
    slots, most = variety.points, pool.chains.shape[1]
    chains, partial = pool.chains[rigs], draw.chance(variety.partial)
    exists = np.arange(most) < pool.counts[rigs, None]
    upper = partial & draw.chance(0.6)
    exists &= ~(upper[:, None] & (pool.heights[rigs] < -0.12))
    near_a_tip = chains.sum(axis=1) <= 4
    rank = draw.uniform(most) + 0.35 * near_a_tip - 0.6 * pool.is_tip[rigs] - 10 * ~exists
    rank[:, 0] = 10
    order = np.argsort(-rank, axis=1)

    distinct = np.where(bare & draw.chance(0.6), np.rint(draw.between(0.6 * slots, slots)), slots)
    distinct = np.minimum(distinct, exists.sum(axis=1)).astype(int)[:, None]
    slot = np.arange(slots)
    cluster = np.floor(np.where(draw.chance(0.5, 1), draw.uniform(slots), draw.uniform(1)) * distinct).astype(int)
    chosen = np.take_along_axis(order, np.where(slot < distinct, slot, cluster), axis=1)
    count = np.where(markers | draw.chance(0.5), slots, distinct[:, 0])
    count = np.where(partial & ~upper, np.rint(draw.between(3, 0.6 * slots)), count)

    used = slot < count[:, None]
    above = chains[np.arange(len(rigs))[:, None, None], chosen[..., None], chosen[:, None]]
    above &= (used & (slot < distinct))[:, None] & (slot != slot[:, None])
    depth = np.take_along_axis(chains.sum(axis=2), chosen, axis=1)
    parents = np.argmax(above * depth[:, None], axis=2)
    parents[:, 0] = -1
    return chosen, np.where(used, parents, 0), used


def _shifts(draw: _Draw, chosen: np.ndarray, bare: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """How far each point is from its joint, `(windows, 1, points, 3)`. It turns with the joint."""
    slots = chosen.shape[1]
    repeated = np.tril(chosen[..., None] == chosen[:, None], -1).any(axis=2)
    usual = draw.uniform() * np.where(markers, 0.06, np.where(bare, 0.03, 0.015))
    deviations = np.where(repeated, 0.07 * draw.uniform(1), usual[:, None]).astype(np.float32)
    return (deviations[..., None] * draw.normal(slots, 3))[:, None]


def _from_elsewhere(
    draw: _Draw, points: np.ndarray, turned: np.ndarray, variety: Variety
) -> tuple[np.ndarray, np.ndarray]:
    """Tilts each window a little, as an unlevelled camera does, and reflects some."""
    tilt = draw.normal(3) * _LEVEL * 0.12 * draw.uniform(1) ** 3
    hand = np.where(draw.chance(variety.mirror), np.float32(-1), np.float32(1))[:, None, None]
    change = g.rotvec_to_rotmat(tilt) * np.where(np.arange(3) == 0, hand, 1)

    def changed(vectors: np.ndarray, by: np.ndarray) -> np.ndarray:
        return (vectors.reshape(len(vectors), -1, 3) @ by).reshape(vectors.shape)

    return changed(points, change), changed(turned, change * hand)


def _add_noise(draw: _Draw, points: np.ndarray, turned: np.ndarray, windows: np.ndarray) -> None:
    """Adds, in place, noise that is white or has been smoothed, and that is worse on some points than on others.

    `points` has the future's frames too, and `turned` only the seed's. Smoothed noise often goes on in the future:
    what such a tracker will report is all the truth that its user has.
    """
    draw, (_, frames, slots, _), past = draw.only(windows), points.shape, turned.shape[1]
    noise = draw.normal(frames, slots, 3)
    noise *= 1 + 5 * (draw.chance(0.04, frames, slots, 1) & draw.chance(0.4, 1, 1, 1))  # Outliers.
    memory = (draw.chance(0.5, 1, 1) * 0.95 * np.sqrt(draw.uniform(1, 1))).astype(np.float32)
    for frame in range(1, frames):
        noise[:, frame] = memory * noise[:, frame - 1] + np.sqrt(1 - memory**2) * noise[:, frame]
    noise *= (0.002 + 0.033 * draw.uniform(1, 1, 1) ** 1.5) * np.exp(
        0.8 * draw.uniform(1, 1, 1) ** 2 * draw.normal(1, slots, 1)
    )
    noise[:, past:] *= (memory[:, None] > 0) & draw.chance(0.6, 1, 1, 1)
    points[windows] += noise
    spin = 4 * np.roll(noise[:, :past], 1, axis=2)
    turned[windows] += spin - spin[:, -1:]


def _lose_points(draw: _Draw, seen: np.ndarray, ages: np.ndarray, windows: np.ndarray) -> None:
    """Hides, in place, single points at random, and some points for a stretch that may last until the present."""
    draw, (_, frames, slots) = draw.only(windows), seen.shape
    lost = draw.uniform(frames, slots) < 0.35 * draw.uniform(1, 1) * draw.chance(0.75, 1, 1)
    found_again = np.where(draw.chance(0.5, 1, slots), 0, draw.uniform(1, slots))
    since = ages[windows, :, None] - found_again
    hidden = draw.uniform(1, slots) < 0.3 * draw.uniform(1, 1) ** 2
    lost |= hidden & (since >= -_ROUNDING) & (since < draw.between(0.05, 4.0, 1, slots))
    lost[:, -1, 0] &= (seen[windows] & ~lost)[:, :, 1:].any(axis=(1, 2))  # A window never loses everything.
    seen[windows] &= ~lost
