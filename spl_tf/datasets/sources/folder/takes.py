"""Reads one file of a folder, and sums it up so that all files can be compared without holding them in memory."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from spl_tf import fields, geometry, io, rigs
from spl_tf.datasets.sources.folder import glitches
from spl_tf.datasets.sources.rates import read
from spl_tf.fingerprints import fingerprint

_STILL = 2e-3  # Radians. Rounding in a file stays below it.
_CHUNK_FRAMES = 2**13  # Handled at once, so that a long take needs little memory.
_JUDGED_FRAMES = 32  # For the root and the size.


@dataclasses.dataclass(frozen=True)
class Take:
    """A summary of one file.

    Attributes:
        sample: A few of its frames, spread evenly. It has the file's rig and rate.
        frames: Its length, without held poses at its ends; 0 if it never moves.
        dropped: How many frames those poses had.
        glitches: The frames from which the step to the next is a fault of the recording.
        fingerprint: By which copies of it are known.
        root: The joint that carries its body.
        size: Its body's size.
        moves: For each joint, whether it turns. Keypoints all count as moving.
    """

    sample: io.Clip
    frames: int
    dropped: int
    glitches: np.ndarray
    fingerprint: bytes
    root: int
    size: float
    moves: np.ndarray

    @property
    def pose(self) -> str:
        """The field that holds its pose."""
        return fields.ROTATIONS if isinstance(self.sample, io.Motion) else fields.POSITIONS


def look(
    name: str, path: Path, *, rates: Mapping[str, float], fps: float | None, animation: str | int | None, samples: int
) -> tuple[Take, io.Clip]:
    """Reads a file. Returns its summary, with `samples` frames, and its clip."""
    clip = read(path, rates.get(name), fps, animation)
    parents, recorded = clip.skeleton.parents, len(clip)
    points = np.concatenate([part.positions().astype(np.float32) for part in chunks(clip)])
    judged = points[_spread(recorded, _JUDGED_FRAMES)]
    root = rigs.find_root(parents, judged)
    size = rigs.body_size(parents, judged, root)
    if isinstance(clip, io.Motion):
        points = points[:, rigs.subtrees(parents)[root]]  # Props and IK targets may jump as they like.
    points /= size
    found = (glitches.in_joints if isinstance(clip, io.Motion) else glitches.in_keypoints)(points, clip.fps)
    if points.shape[1] == 1:  # A single joint has no size by which to judge a jump.
        found = found[:0]
    kept = glitches.without_held_ends(points, found, clip.fps)
    travels = glitches.reach(points[kept]) > 0
    del points

    clip = cut(clip, kept)
    if isinstance(clip, io.Motion):
        moves, known = _turning(clip), fingerprint(clip.rotations, clip.fps)
    else:
        moves, known = np.full(len(parents), travels), fingerprint(clip.positions(), clip.fps, fields.POSITIONS)
    take = Take(
        sample=clip.at(_spread(len(clip), samples), clip.fps),
        frames=len(clip) if travels or moves.any() else 0,
        dropped=recorded - len(clip),
        glitches=found[(found >= kept.start) & (found < kept.stop - 1)] - kept.start,
        fingerprint=known,
        root=root,
        size=size,
        moves=moves,
    )
    return take, clip


def cut[C: io.Clip](clip: C, frames: slice) -> C:
    """Some frames of a clip. Unlike a slice, it shares the memory of a motion's arrays."""
    if not isinstance(clip, io.Motion):
        return clip[frames]
    translations = {joint: values[frames] for joint, values in clip.translations.items()}
    return clip.replace(
        rotations=clip.rotations[frames], root_positions=clip.root_positions[frames], translations=translations
    )


def chunks[C: io.Clip](clip: C) -> Iterator[C]:
    """A clip in consecutive parts that are small enough for forward kinematics."""
    if len(clip) <= _CHUNK_FRAMES:
        return iter([clip])
    return (cut(clip, slice(first, first + _CHUNK_FRAMES)) for first in range(0, len(clip), _CHUNK_FRAMES))


def _spread(frames: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * frames / count).astype(int)


def _turning(motion: io.Motion) -> np.ndarray:
    turns = np.zeros(len(motion.skeleton), bool)
    for part in chunks(motion):
        # A few frames settle it for most joints.
        for rotations in (part.rotations[_spread(len(part), 4)], part.rotations):
            angles = geometry.angle_between_rotvecs(rotations[:, ~turns], motion.rotations[:1, ~turns])
            turns[~turns] = (angles > _STILL).any(axis=0)
    return turns
