"""One clip of 3D points, as a camera or a marker system gives them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from spl_tf import geometry
from spl_tf.errors import SplError, choose
from spl_tf.geometry.interpolation import lerp_points
from spl_tf.io import layouts
from spl_tf.io.clip import Clip, as_array, check_fps, check_size, checked_array, checked_up
from spl_tf.io.timestamps import even_clock
from spl_tf.rigs import bones

MIN_CONFIDENCE = 0.3  # A point with less was not seen.
_FEWEST_OF_A_BODY = 12  # Fewer points, such as one arm's, may well move in a plane.
_PIXELS = 20  # A body this wide, whose third coordinates lie between 0 and 1, is pixels with a confidence.
_LEAP = 5  # Times a point's fast steps: how far it is from the origin when a tracker sends it there for being lost.
_NEEDS_3D = "spl_tf forecasts 3D points. Lift or triangulate them first, or take the tracker's 3D output."


def unseen_as_nan(points: Any, confidence: Any = None) -> np.ndarray:
    """A float64 copy of `points` `(..., 3)`, in which each point that was not seen is three NaN.

    Such a point has a coordinate that is not finite or is masked, is (-1, -1, -1), or has a low `confidence` `(...)`.
    A fourth coordinate is a confidence too.
    """
    array = as_array(points, "points")
    if array.shape[-1:] == (2,):
        raise SplError(f"The points have shape {array.shape}, so they are 2D. {_NEEDS_3D}")
    if array.shape[-1:] not in ((3,), (4,)) or array.dtype.kind not in "fiu":
        raise SplError(f"`points` must be numbers of shape (..., points, 3), but is {array.dtype} {array.shape}.")
    seen = (np.isfinite(array) & ~np.ma.getmaskarray(points))[..., :3].all(axis=-1)
    seen &= (array[..., :3] != -1).any(axis=-1)
    if array.shape[-1] == 4:
        seen &= array[..., 3] >= MIN_CONFIDENCE
    if confidence is not None:
        confidence = as_array(confidence, "confidence")
        if confidence.shape not in (seen.shape, (*seen.shape, 1)) or confidence.dtype.kind not in "fiub":
            raise SplError(f"`confidence` must be numbers of shape {seen.shape}, but has shape {confidence.shape}.")
        seen &= confidence.reshape(seen.shape) >= MIN_CONFIDENCE
    with np.errstate(invalid="ignore", over="ignore"):
        return checked_array(np.where(seen[..., None], array[..., :3], np.nan), (*seen.shape, 3), "points", gaps=True)


def _drop_leaps_to_origin(points: np.ndarray) -> None:
    """Many trackers write (0, 0, 0) for a lost point. A point that is really there stays, or gets there in steps."""
    at_origin = (points == 0).all(axis=-1)
    for point in np.flatnonzero(at_origin.any(axis=0) & ~at_origin.all(axis=0)):
        there = at_origin[:, point]
        steps = np.linalg.norm(np.diff(points[:, point], axis=0), axis=-1)
        leaps, usual = (
            steps[kind & np.isfinite(steps)] for kind in (there[1:] != there[:-1], ~there[1:] & ~there[:-1])
        )
        if leaps.size and usual.size and np.median(leaps) > _LEAP * np.quantile(usual, 0.9):
            points[there, point] = np.nan


def _check_depth(points: np.ndarray) -> None:
    """Refuses 2D points that were given a third coordinate."""
    some = bones.some_frames(points)
    seen = some[np.isfinite(some[..., 0])]
    if points.shape[1] < _FEWEST_OF_A_BODY or not seen.size:
        return
    width, height, depth = np.ptp(seen, axis=0)
    if depth == 0 and width and height and (np.abs(np.diff(some, axis=0)) > 0).any():
        raise SplError(f"Every point's third coordinate is {seen[0, 2]:g}, so they are 2D. {_NEEDS_3D}")
    if depth and min(width, height) > _PIXELS and seen[:, 2].min() >= 0 and seen[:, 2].max() <= 1:
        raise SplError(f"The points are 2D: pixels, with a confidence from 0 to 1 in third place. {_NEEDS_3D}")


@dataclasses.dataclass(frozen=True, eq=False, repr=False, init=False)
class Keypoints(Clip):
    """3D points over time. `len(clip)` counts frames, and `clip[a:b]` cuts some out.

    Args:
        points: `(frames, points, 3)`, in any unit. NaN marks a point that was not seen.
        fps: Frames a second.
        names: One for each point. They default to the layout's, or to `point_0`, `point_1` and so on.
        parents: Each point's parent, -1 for the root, which need not be point 0. The default is the layout's tree,
            or else one found from how the points move.
        layout: A key of `spl_tf.io.LAYOUTS`. By default it is recognised by the names, or by the points themselves.
        up: The up axis, such as "y" or "-z", if it is known.
        confidence: `(frames, points)`. A point with less than 0.3 was not seen.
        times: `(frames,)` in seconds, for frames that come unevenly. They are resampled to `fps`, or to their mean
            rate, and end on the last frame.
        unit: Such as "m" or "mm", or "" where the source does not say.
        tracks: Other arrays with a row for each frame, which are written back to an npz file.
        extras: Arrays that hold for the whole clip, likewise.
        source: What a reader keeps of its file, so that the clip can be written in the same form.
    """

    points: np.ndarray
    fps: float
    names: tuple[str, ...]
    parents: tuple[int, ...]
    layout: str | None
    up: str | None
    unit: str
    tracks: dict[str, np.ndarray]
    extras: dict[str, np.ndarray]
    source: object

    def __init__(
        self,
        points: Any,
        fps: float | None = None,
        *,
        names: Sequence[str] | None = None,
        parents: Sequence[int] | None = None,
        layout: str | None = None,
        up: str | None = None,
        confidence: Any = None,
        times: Any = None,
        unit: str = "",
        tracks: dict[str, np.ndarray] | None = None,
        extras: dict[str, np.ndarray] | None = None,
        source: object = None,
    ) -> None:
        shape = as_array(points, "points").shape
        if len(shape) != 3:
            raise SplError(f"`points` must have shape (frames, points, 3), but has {shape}.")
        check_size(*shape[:2])
        points, tracks = unseen_as_nan(points, confidence), tracks or {}
        _drop_leaps_to_origin(points)
        _check_depth(points)
        if any(len(track) != len(points) for track in tracks.values()):
            raise SplError(f"`tracks` must have {len(points)} frames.")
        if fps is not None:
            check_fps(fps)
        elif times is None:
            raise SplError("Keypoints need their rate: give `fps`, or `times` in seconds.")
        names, parents, layout = _structure(points, names, parents, layout)
        vars(self).update(points=points, fps=fps and float(fps), names=names, parents=parents, layout=layout)
        vars(self).update(up=checked_up(up), unit=unit, tracks=tracks, extras=extras or {}, source=source)
        vars(self).update(skeleton=geometry.Skeleton(names, parents, _usual_bones(points, parents), unit))
        if times is not None:
            frames, unseen, fps = even_clock(checked_array(times, shape[:1], "times"), fps, shape[1])
            points = np.where(unseen[:, None, None], np.nan, lerp_points(self.points, frames))
            vars(self).update(points=points, fps=float(fps), tracks=self._tracks_at(frames))

    def __len__(self) -> int:
        return len(self.points)

    def at(self, frames: np.ndarray, fps: float) -> "Keypoints":
        """The points at fractional frame indices, as a clip of rate `fps`. Beside a gap the nearer frame counts."""
        return self.replace(points=lerp_points(self.points, frames), fps=fps, tracks=self._tracks_at(frames))

    def positions(self) -> np.ndarray:
        """A copy of the points, `(frames, points, 3)`, with NaN for those that were not seen."""
        return self.points.copy()

    def _some_positions(self) -> np.ndarray:
        return bones.some_frames(self.points)

    def seen(self) -> np.ndarray:
        """`(frames, points)`: whether each point was seen."""
        return np.isfinite(self.points[..., 0])


def _structure(
    points: np.ndarray, names: Sequence[str] | None, parents: Sequence[int] | None, layout: str | None
) -> tuple[tuple[str, ...], tuple[int, ...], str | None]:
    """Fills in the names, the tree and the layout that were not given."""
    count = points.shape[1]
    if layout is None and names is None and parents is None:
        layout = layouts.layout_by_shape(points)
    if layout is not None:
        layout = layouts.simplified(layout)
        known = choose(layouts.LAYOUTS, layout, "layout")
        if len(known.names) != count:
            raise SplError(f"The layout {layout!r} has {len(known.names)} points, but the clip has {count}.")
        names, parents = known.names if names is None else names, known.parents if parents is None else parents
    for label, given in (("names", names), ("parents", parents)):
        if given is not None and len(given) != count:
            raise SplError(f"`{label}` must have one entry for each of the {count} points, but has {len(given)}.")
    names = [f"point_{index}" for index in range(count)] if names is None else [str(name) for name in names]
    if parents is None:
        parents = layouts.parents_by_names(names) or layouts.parents_by_motion(points)
    geometry.tree.ancestors(parents)
    return tuple(names), tuple(map(int, parents)), layout


def _usual_bones(points: np.ndarray, parents: Sequence[int]) -> np.ndarray:
    """Offsets for a skeleton: each bone at its usual length, in the direction in which it was first seen."""
    vectors = bones.bone_vectors(parents, bones.some_frames(points))
    first = vectors[np.isfinite(vectors[..., 0]).argmax(axis=0), np.arange(len(parents))]
    return geometry.arrays.normalize(np.nan_to_num(first)) * bones.bone_lengths(parents, points)[:, None]
