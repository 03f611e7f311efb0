"""Stands clips upright on one floor, and projects them to the page."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spl_tf import fields, io, rigs
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import bridge_gaps
from spl_tf.io import Keypoints, Motion
from spl_tf.specs import Spec

# A Motion or Keypoints; or, with a spec, poses `(frames, joints, 3)` or a dict of a window's fields.
Drawable = io.Clip | np.ndarray | Mapping[str, np.ndarray]
Forecast = Drawable | Sequence[io.Clip]  # A list is a fan of sampled futures.
Forecasts = Forecast | Mapping[str, Forecast]

_SPHERES = 6  # On a person: the hips, the head, the hands and the feet. More would hide the figure.
_CIRCLE = np.stack([wave(np.linspace(0, 2 * np.pi, 40)) for wave in (np.cos, np.sin)], axis=-1)
_ELEVATION = np.radians(14)
_OFF_PROFILE = np.radians(35)


@dataclasses.dataclass(frozen=True)
class Scene:
    """Clips as bones `(frames, bones, 2, 3)`: x to the right, y away from the camera, and z up from the floor.

    Lengths are in body sizes, and the first point of the first bone is the root. A lost point is NaN.

    Attributes:
        seed: What was observed.
        forecasts: By title. Of a fan of futures, this is the first.
        fans: The other futures of each fan, `(futures, frames, bones, 2, 3)`.
        truth: What followed, if it is known.
        fps: Frames a second.
        outlines: The spheres about the forecast on the page, `(frames, spheres, corners, 2)`, with the root's
            `ground` not yet taken off.
    """

    seed: np.ndarray
    forecasts: dict[str, np.ndarray]
    fans: dict[str, np.ndarray]
    truth: np.ndarray | None
    fps: float
    outlines: np.ndarray | None


def project(points: np.ndarray) -> np.ndarray:
    """Points of a scene `(..., 3)` -> the page `(..., 2)`, seen from a little above."""
    return points @ np.array([[1, 0], [0, np.sin(_ELEVATION)], [0, np.cos(_ELEVATION)]])


def ground(bones: np.ndarray) -> np.ndarray:
    """The point on the floor below the root: `(..., bones, 2, 3)` -> `(..., 1, 1, 3)`."""
    return bones[..., :1, :1, :] * (1, 1, 0)


def _as_clip(clip: Any, spec: Spec | None) -> io.Clip:
    if isinstance(clip, io.Clip):
        return clip
    if spec is None:
        raise SplError("To draw arrays, also give `spec=`, such as `model.spec`.")
    arrays = clip if isinstance(clip, Mapping) else {spec.pose: clip}
    poses, rig = np.asarray(arrays[spec.pose]), spec.skeleton
    if poses.shape[1:] != (spec.joints, 3):
        raise SplError(f"Draw one window at a time, of shape (frames, {spec.joints}, 3), not {poses.shape}.")
    if spec.pose == fields.POSITIONS:
        return Keypoints(poses, spec.fps, names=rig.names, parents=rig.parents, confidence=arrays.get(fields.SEEN))
    motion = Motion(rig, poses, np.zeros((len(poses), 3)), spec.fps)
    if fields.ROOT_POSITIONS in arrays:
        motion = motion.replace(root_positions=arrays[fields.ROOT_POSITIONS] - motion.positions()[:, spec.root])
    return motion


def _body(clip: io.Clip, root: int) -> list[int]:
    """The joints to draw. Those above a rig's root only say where the world's origin is."""
    return np.flatnonzero(rigs.subtrees(clip.skeleton.parents)[root] | isinstance(clip, Keypoints)).tolist()


def _anchor(places: np.ndarray, root: int) -> np.ndarray:
    """The root's path `(frames, 3)`, bridged where it is lost, so that the camera has something to follow."""
    shown = np.isfinite(places[..., 0])
    if not shown.any():
        raise SplError("There is nothing to draw: no point of the clip was seen.")
    point = root if shown[:, root].any() else shown.sum(axis=0).argmax()
    return bridge_gaps(places[:, point])


def _bones(clip: io.Clip, root: int) -> np.ndarray:
    """The body's bones in the world, end sites included, after one of no length at the root."""
    places, parents, body = clip.positions(), clip.skeleton.parents, _body(clip, root)
    pairs = [(_anchor(places, root),) * 2]
    pairs += [(places[:, parents[joint]], places[:, joint]) for joint in body if parents[joint] in body]
    if isinstance(clip, Motion):
        turns, tips = clip.transforms()[0], [(joint, offset) for joint, offset in clip.end_sites if joint in body]
        pairs += [(places[:, joint], places[:, joint] + turns[:, joint] @ offset) for joint, offset in tips]
    return np.array(pairs).transpose(2, 0, 1, 3)


def _view(bones: np.ndarray) -> np.ndarray:
    """A turn about z that shows travel from left to right, or else the body's wide side, a little off square."""
    travel = bones[-1, 0, 0, :2] - bones[0, 0, 0, :2]
    if np.linalg.norm(travel) < 0.3:
        spread = np.nan_to_num(bones - ground(bones))[..., :2].reshape(-1, 2)
        travel = np.linalg.eigh(spread.T @ spread)[1][:, -1]
    angle = -np.arctan2(travel[1], travel[0]) - _OFF_PROFILE
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _extremities(clip: io.Clip, root: int) -> list[int]:
    """The root, and then each time the joint that is farthest along the bones from those chosen."""
    parents, body = clip.skeleton.parents, _body(clip, root)
    distances = rigs.bones.tree_distances(parents, rigs.bone_lengths(parents, clip.positions()))
    chosen = [root]
    for _ in range(_SPHERES - 1):
        chosen.append(body[distances[chosen][:, body].min(axis=0).argmax()])
    return sorted(set(chosen))


def _spheres(forecasts: list[io.Clip], radius: ArrayLike, root: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres `(frames, spheres, 3)` and the radii of the spheres to draw."""
    radius, clip = np.asarray(radius), forecasts[0]
    if len(forecasts) > 1 or radius.shape != (len(clip), len(clip.skeleton)):
        raise SplError(f"`radius` goes with one forecast, and must have its shape {(len(clip), len(clip.skeleton))}.")
    joints = _extremities(clip, root)
    return clip.positions()[:, joints], radius[:, joints]


def stage(
    seed: Drawable,
    forecast: Forecasts,
    truth: Drawable | None,
    spec: Spec | None,
    up: str | None,
    radius: ArrayLike | None = None,
) -> Scene:
    """Puts a seed and what follows it in one scene."""
    is_titled = isinstance(forecast, Mapping) and not set(fields.POSES) & set(forecast)
    titled: Any = forecast if is_titled else {"": forecast}
    fans = {
        str(title): [_as_clip(clip, spec) for clip in (clips if isinstance(clips, list | tuple) else [clips])]
        for title, clips in titled.items()
    }
    if not (fans and all(fans.values())) or any(len({len(clip) for clip in fan}) > 1 for fan in fans.values()):
        raise SplError("Give at least one forecast to draw. The futures of a fan must be equally long.")
    first, last = _as_clip(seed, spec), None if truth is None else _as_clip(truth, spec)
    futures = [clip for fan in fans.values() for clip in fan]
    for other in (*futures, last or first):
        if other.skeleton.parents != first.skeleton.parents or not np.isclose(other.fps, first.fps, rtol=1e-3):
            raise SplError(f"Clips in one picture need one skeleton and one frame rate, but got {first} and {other}.")
    fits = spec and spec.skeleton.names == first.skeleton.names
    root = spec.root if spec and fits else first.root_joint()
    upright = rigs.upright(up or first.up or (spec.up if spec and fits else first.up_axis()))

    observed = _bones(first, root) @ upright.T
    extents = np.nanmax(observed, axis=(1, 2)) - np.nanmin(observed, axis=(1, 2))
    size = np.median(extents.max(axis=-1)) or 1.0
    to_scene = _view(observed / size) @ upright / size
    floor = np.percentile(np.nanmin(observed[..., 2], axis=(1, 2)), 10) / size
    # Where the root's path is not known, each pose stands on the floor. Otherwise a jump must leave it.
    travels = any(np.ptp(_bones(clip, root)[:, 0, 0], axis=0).max() > 1e-9 * size for clip in (first, *futures))

    def floors(clip: io.Clip) -> np.ndarray:
        lowest = np.full(len(clip), floor) if travels else np.nanmin(_bones(clip, root) @ to_scene[2], axis=(1, 2))
        return lowest[:, None, None] * [0, 0, 1]

    def placed(clip: io.Clip) -> np.ndarray:
        return _bones(clip, root) @ to_scene.T - floors(clip)[:, None]

    outlines = None
    if radius is not None:
        centres, radii = _spheres(futures, radius, root)
        outlines = project(centres @ to_scene.T - floors(futures[0]))[:, :, None]
        outlines = outlines + radii[..., None, None] / size * _CIRCLE
    return Scene(
        seed=placed(first),
        forecasts={title: placed(fan[0]) for title, fan in fans.items()},
        fans={title: np.stack([placed(clip) for clip in fan[1:]]) for title, fan in fans.items() if fan[1:]},
        truth=None if last is None else placed(last),
        fps=first.fps,
        outlines=outlines,
    )
