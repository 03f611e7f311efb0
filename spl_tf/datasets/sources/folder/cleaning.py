"""Finds what in a clip is not motion: an added T-pose, a joint that flips, a splice between two takes.

Cutting at every jump would lose a window's length of data each time, and real fingers jump every few seconds. So one
joint's jump is bridged by interpolation, and a clip is cut only where the body as a whole does not come back.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable

import numpy as np

from spl_tf import geometry, rigs
from spl_tf.geometry.interpolation import lerp, slerp
from spl_tf.io import Motion

_BRIDGE_SECONDS = 0.5  # How long a joint may stay away and still count as a glitch; also how slowly a jump is eased.
_EDGE_SECONDS = 0.25  # A jump this near an end of the clip costs less to trim than to bridge.
_STILL = 2e-3  # Radians, or body sizes. Rounding in a file stays below it.
_POSED = math.radians(2)  # A piece that moves less than this is a held pose, such as a calibration.
Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]
Blend = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Values, and the fractional frames wanted of them.


@dataclasses.dataclass(frozen=True)
class Cleaned:
    """The unbroken pieces of a clip, and how many jumps of single joints were bridged in them."""

    pieces: list[Motion]
    bridged: int


def _length_between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.linalg.norm(one - other, axis=-1)


def turning(motion: Motion) -> np.ndarray:
    """For each joint, whether it turns."""
    return geometry.angle_between_rotvecs(motion.rotations, motion.rotations[:1]).max(axis=0) > _STILL


def clean(motion: Motion) -> Cleaned:
    """Trims a held first pose, bridges jumps and cuts at splices. A clip that never moves has no pieces."""
    tracks = {0: motion.root_positions, **motion.translations}
    parents, points = motion.skeleton.parents, motion[:: 1 + len(motion) // 32].positions()
    root = rigs.find_root(parents, points)
    carrying = np.flatnonzero(rigs.subtrees(parents)[:, root]).tolist()
    sliding = [joint for joint in carrying if joint in tracks]
    places = np.stack([tracks[joint] for joint in sliding], axis=1)
    changes = np.diff(np.concatenate([motion.rotations, places], axis=1), axis=0).any(axis=(1, 2))
    if not changes.any():
        return Cleaned([], 0)
    first = int(np.argmax(changes))
    motion, places = motion[first:], places[first:]
    rotations = motion.rotations.copy()

    # In a 30 Hz frame, people seldom turn a joint by 45 degrees or move by a fifth of their size.
    turns = _Jumps(rotations, geometry.angle_between_rotvecs, slerp, math.radians(45), motion.fps)
    slides = _Jumps(places, _length_between, lerp, 0.2 * rigs.body_size(parents, points, root), motion.fps)
    edge = math.ceil(_EDGE_SECONDS * motion.fps)
    steps = np.arange(len(motion) - 1)
    cuts = turns.lasting.any(axis=1) & ((steps < edge) | (steps >= len(steps) - edge))
    cuts |= turns.lasting[:, carrying].any(axis=1) | slides.lasting.any(axis=1)
    cuts |= turns.lasting.sum(axis=1) >= max(4, turning(motion).sum() / 4)

    bounds = [0, *(np.flatnonzero(cuts) + 1), len(motion)]
    spans = [(start, stop) for start, stop in itertools.pairwise(bounds) if stop - start > (edge if cuts.any() else 1)]
    bridged = turns.bridged + slides.bridged + sum(turns.ease(start, stop) for start, stop in spans)
    moved = dict(zip(sliding, places.swapaxes(0, 1)))
    motion = motion.replace(rotations=rotations, root_positions=moved.pop(0), translations=motion.translations | moved)
    pieces = [motion[start:stop] for start, stop in spans]
    if cuts.any():
        pieces = [
            piece
            for piece in pieces
            if geometry.angle_between_rotvecs(piece.rotations, piece.rotations[:1]).max() > _POSED
        ]
    return Cleaned(pieces, bridged)


class _Jumps:
    """Bridges, in place, each jump in `values` `(frames, tracks, 3)` that soon comes back.

    Attributes:
        bridged: How many there were.
        lasting: `(frames - 1, tracks)`, true for each step that jumps and does not come back.
    """

    def __init__(self, values: np.ndarray, distance: Distance, blend: Blend, fast: float, fps: float) -> None:
        self._values, self._blend, self._reach = values, blend, math.ceil(_BRIDGE_SECONDS * fps)
        steps = distance(values[1:], values[:-1])
        self.lasting = _stand_out(steps, fast, fps)
        self.bridged = 0
        for step, track in np.argwhere(self.lasting):
            if not self.lasting[step, track]:
                continue
            ahead = slice(step + 1, step + 1 + self._reach)
            away = distance(values[1:][ahead, track], values[step : step + 1, track])
            back = (steps[ahead, track] > steps[step, track] / 2) & (away < steps[step, track] / 2)
            back &= away < 0.25 * fast * np.arange(2, len(away) + 2)  # The bridge must not be a jump itself.
            if back.any():
                self._bridge(track, step, step + 2 + int(np.argmax(back)))
                self.bridged += 1

    def ease(self, start: int, stop: int) -> int:
        """Spreads each lasting jump within these frames over the time after it. Returns how many there were."""
        jumps = np.argwhere(self.lasting[start : stop - 1])
        for step, track in jumps + np.array([start, 0]):
            end = min(step + self._reach, stop - 1)
            self._bridge(track, step, end, share=(end - step) / self._reach)
        return len(jumps)

    def _bridge(self, track: int, first: int, last: int, share: float = 1.0) -> None:
        ends = self._values[[first, last], track : track + 1]
        self._values[first : last + 1, track] = self._blend(ends, np.linspace(0, share, last + 1 - first))[:, 0]
        self.lasting[first:last, track] = False


def _stand_out(steps: np.ndarray, fast: float, fps: float) -> np.ndarray:
    """Which steps are jumps, where `fast` is a large step at 30 Hz.

    Real motion builds up over several frames, so the smaller a step is, the further it must exceed its neighbours.
    """
    jumps = steps > fast * np.clip(60 / fps, 1, 3)
    limit = fast * np.clip(30 / fps, 2 / 3, 4 / 3)
    step, track = np.nonzero(steps > 0.45 * limit)
    around = np.pad(steps, ((2, 2), (0, 0)), mode="reflect")[step[:, None] + np.arange(5), track[:, None]]
    size = steps[step, track]
    jumps[step, track] |= size > np.median(around, axis=1) * np.where(size > limit, 3, 10)
    return jumps
