"""Stands clips upright on one floor, and projects them to the page."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from spl_tf import rigs
from spl_tf.errors import SplError
from spl_tf.io import Motion
from spl_tf.specs import Spec

# A Motion; or, with a spec, rotations `(frames, joints, 3)` or a dict of "rotations" and "root_positions".
Clip = Motion | np.ndarray | Mapping[str, np.ndarray]
Forecasts = Clip | Mapping[str, Clip]

_ELEVATION = np.radians(14)
_OFF_PROFILE = np.radians(35)


@dataclasses.dataclass(frozen=True)
class Scene:
    """Clips as bones `(frames, bones, 2, 3)`: x to the right, y away from the camera, and z up from the floor.

    Lengths are in body sizes, and the first point of the first bone is the root.
    """

    seed: np.ndarray
    forecasts: dict[str, np.ndarray]
    truth: np.ndarray | None
    fps: float


def project(points: np.ndarray) -> np.ndarray:
    """Points of a scene `(..., 3)` -> the page `(..., 2)`, seen from a little above."""
    return points @ np.array([[1, 0], [0, np.sin(_ELEVATION)], [0, np.cos(_ELEVATION)]])


def ground(bones: np.ndarray) -> np.ndarray:
    """The point on the floor below the root: `(..., bones, 2, 3)` -> `(..., 1, 1, 3)`."""
    return bones[..., :1, :1, :] * (1, 1, 0)


def _as_motion(clip: Any, spec: Spec | None) -> Motion:
    if isinstance(clip, Motion):
        return clip
    if spec is None:
        raise SplError("To draw arrays, also give `spec=`, such as `model.spec`.")
    arrays = clip if isinstance(clip, Mapping) else {"rotations": clip}
    rotations = np.asarray(arrays["rotations"])
    if rotations.shape[1:] != (spec.joints, 3):
        raise SplError(f"Draw one window at a time, of shape (frames, {spec.joints}, 3), not {rotations.shape}.")
    motion = Motion(spec.skeleton, rotations, np.zeros((len(rotations), 3)), spec.fps)
    if "root_positions" in arrays:
        motion = motion.replace(root_positions=arrays["root_positions"] - motion.positions()[:, spec.root])
    return motion


def _root_and_up(motion: Motion) -> tuple[int, str]:
    parents, points = motion.skeleton.parents, motion.positions()
    return rigs.find_root(parents, points), rigs.find_up(parents, points, rest=motion.skeleton)


def _bones(motion: Motion, root: int) -> np.ndarray:
    """World bones at and below `root`, end sites included, after one of no length at the root."""
    turns, places = motion.transforms()
    parents = motion.skeleton.parents
    below = [joint for joint in np.flatnonzero(rigs.subtrees(parents)[root]) if joint != root]
    tips = [(joint, offset) for joint, offset in motion.end_sites if joint in (root, *below)]
    pairs = [(places[:, root], places[:, root]), *((places[:, parents[j]], places[:, j]) for j in below)]
    pairs += [(places[:, joint], places[:, joint] + turns[:, joint] @ offset) for joint, offset in tips]
    return np.array(pairs).transpose(2, 0, 1, 3)


def _view(bones: np.ndarray) -> np.ndarray:
    """A turn about z that shows travel from left to right, or else the body's wide side, a little off square."""
    travel = bones[-1, 0, 0, :2] - bones[0, 0, 0, :2]
    if np.linalg.norm(travel) < 0.3:
        spread = (bones - ground(bones))[..., :2].reshape(-1, 2)
        travel = np.linalg.eigh(spread.T @ spread)[1][:, -1]
    angle = -np.arctan2(travel[1], travel[0]) - _OFF_PROFILE
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def stage(seed: Clip, forecast: Forecasts, truth: Clip | None, spec: Spec | None, up: str | None) -> Scene:
    """Puts a seed and what follows it in one scene."""
    named: Any = forecast if isinstance(forecast, Mapping) and "rotations" not in forecast else {"": forecast}
    if not named:
        raise SplError("Give at least one forecast to draw.")
    motions = [_as_motion(clip, spec) for clip in (seed, *named.values(), *([] if truth is None else [truth]))]
    first = motions[0]
    for other in motions:
        if other.skeleton.parents != first.skeleton.parents or not np.isclose(other.fps, first.fps, rtol=1e-3):
            raise SplError(f"Clips in one picture need one skeleton and one frame rate, but got {first} and {other}.")
    root, guess = (spec.root, spec.up) if spec and spec.skeleton.names == first.skeleton.names else _root_and_up(first)
    upright = rigs.upright(up or guess)
    clips = [_bones(motion, root) @ upright.T for motion in motions]

    size = np.median(np.ptp(clips[0], axis=(1, 2)).max(axis=-1)) or 1.0
    view = _view(clips[0] / size)
    clips = [clip @ view.T / size for clip in clips]
    lowest = [clip[..., 2].min(axis=(1, 2), keepdims=True)[..., None] for clip in clips]
    # Where the root's path is not known, each pose stands on the floor. Otherwise a jump must leave it.
    if any(np.ptp(clip[:, 0, 0], axis=0).max() > 1e-9 for clip in clips):
        lowest = [np.percentile(lowest[0], 10)] * len(clips)
    clips = [clip - floor * np.array([0, 0, 1]) for clip, floor in zip(clips, lowest)]
    return Scene(clips[0], dict(zip(map(str, named), clips[1:])), None if truth is None else clips[-1], first.fps)
