"""Forecasts from live input, a frame at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.fields import POSITIONS, ROOT_POSITIONS, ROTATIONS
from spl_tf.geometry import canonical_rotvec, tree
from spl_tf.geometry.interpolation import lerp, lerp_points, lerp_rotvecs
from spl_tf.io import Clip, Keypoints, Motion
from spl_tf.io.keypoints import unseen_as_nan
from spl_tf.serving import frames
from spl_tf.serving.binding import bind
from spl_tf.serving.timeline import Timeline

_STILL = 1e-3  # Of the longest offset. Position channels that change by less only hold rounding.


class Stream:
    """Keeps the last seconds of a live skeleton or of live keypoints, and forecasts from them.

    It answers from the first frame. A model with a rig of its own reads a whole seed, so at first that frame stands
    in for the ones before it. From then on the answer is `model.predict` on the last `seed_frames`.

    Args:
        model: A forecaster. It is run once here, so that the first frame does not wait for tracing.
        action: One of `model.spec.actions`, for a model that reads action labels.
        like: A clip whose joints, unit and up axis the frames will have. A model without a rig needs one, and runs at
            its rate. Without it, frames are on `model.spec.skeleton`.

    Attributes:
        fps: The rate of the forecasts that `push` returns.

    Example:
        stream = Stream(model, like=clip)
        stream.push(rotations, root_position, time=seconds)
        draw(stream.pose_at(50), stream.root_at(50))
    """

    def __init__(self, model: Any, action: str | None = None, *, like: Clip | None = None) -> None:
        self.model, self.action = model, action
        self._binding = binding = bind(model, like)
        self._spec, self.fps = binding.spec, binding.spec.fps
        self._source_fps = self.fps if like is None else like.fps
        self._of_points = binding.pose == POSITIONS
        self._grid = np.arange(1 - self._spec.seed_frames, 1)
        self._offsets = like[-1:].offsets()[0] if isinstance(like, Motion) else np.array(binding.skeleton.offsets)
        # From the top of the rig down to its root. Without `like`, the root's place is given as it is.
        above = tree.ancestors(binding.skeleton.parents)[binding.root] if isinstance(like, Motion) else []
        self._trunk = [*reversed(above), binding.root]
        moves = like.translations if isinstance(like, Motion) else {}
        least = _STILL * np.abs(self._offsets).max()
        self._sliding = [joint for joint in self._trunk if joint in moves and np.ptp(moves[joint], 0).max() > least]
        # Many trackers write (0, 0, 0) for a lost point, and some keep the hips there.
        self._may_be_zero = (like.points == 0).all(-1).any(0) if isinstance(like, Keypoints) else np.array(True)
        if not binding.rig_free:
            still = np.zeros((len(self._grid), len(self._offsets), 3))
            for path in (None,) if self._of_points else (None, still[:, 0]):
                Timeline(binding, still, path, action).until(1)
        self.reset()

    def reset(self) -> None:
        """Forgets every frame, as for a new performer or a cut."""
        self._clock = frames.Clock(self._source_fps, self.fps)
        self._ages = np.empty(0)  # In model frames: 0 for the newest frame, and negative before it.
        self._poses = np.empty((0, len(self._offsets), 3))
        self._roots: np.ndarray | None = None
        self._quats: np.ndarray | None = None  # The newest pose, if it came as quaternions.
        self._timeline: Timeline | None = None

    def push(
        self,
        pose: ArrayLike | Clip,
        root_position: ArrayLike | None = None,
        time: float | None = None,
        *,
        translations: Mapping[int, ArrayLike] | None = None,
        confidence: ArrayLike | None = None,
    ) -> np.ndarray:
        """Adds a frame and returns the forecast, `(horizon, joints, 3)` at the rate `fps`. Quaternions give such.

        A rotation or a root position with a NaN in it is replaced by what the last forecast expected of it. A keypoint
        with one counts as not seen, and while no point is seen at all the forecast is NaN.

        Args:
            pose: `(joints, 3)` rotation vectors or keypoints, or `(joints, 4)` xyzw quaternions. It may also be some
                frames of a clip, such as `clip[5:6]`, which bring their own positions and rate.
            root_position: `(3,)`. With `like` it is the place of joint 0, as in `Motion.root_positions`. Without, it
                is the world position of joint `spec.root`, in the scale of the spec's skeleton.
            time: In seconds, on any clock that does not run back. The default is one frame after the last, at
                the rate of `like` or else of the model. A frame with the last one's time replaces it.
            translations: `(3,)` for each other joint that has position channels, as in `Motion.translations`.
            confidence: `(points,)`, for keypoints. A point with less than 0.3 was not seen.
        """
        self.add(pose, root_position, time, translations=translations, confidence=confidence)
        return self._forecast()

    def add(
        self,
        pose: ArrayLike | Clip,
        root_position: ArrayLike | None = None,
        time: float | None = None,
        *,
        translations: Mapping[int, ArrayLike] | None = None,
        confidence: ArrayLike | None = None,
    ) -> None:
        """As `push`, but the model runs only once a forecast is asked for, as by `pose_at` or `forecast_all`."""
        if isinstance(pose, Clip):
            self._add_clip(pose, time)
        elif self._of_points:
            self._add_points(pose, confidence, time)
        else:
            self._add_rotations(pose, root_position, translations or {}, time)
        self._update()

    @staticmethod
    def forecast_all(streams: Sequence["Stream"]) -> list[np.ndarray]:
        """What `push` would have returned for each stream's newest frame. For a crowd, that is quicker at once."""
        Timeline.work_out((stream._timeline, stream._spec.horizon) for stream in streams if stream._timeline)
        return [stream._forecast() for stream in streams]

    def _forecast(self) -> np.ndarray:
        if self._timeline is None:
            nothing = np.full((self._spec.horizon, *self._poses.shape[1:]), np.nan if self._of_points else 0.0)
            return self._as_given(nothing).astype(np.float32)
        future = self._timeline.until(self._spec.horizon)[self._binding.pose][1:, 0]
        return future if self._of_points else self._as_given(future).astype(np.float32)

    def pose_at(self, lead_ms: float) -> np.ndarray:
        """The pose expected `lead_ms` after the newest frame, in the form that `push` was given. Any lead will do."""
        timeline, lead = self._at(lead_ms)
        poses = timeline.until(lead[0])[self._binding.pose][:, 0]
        if self._of_points:
            return lerp(poses, lead)[0]
        return self._as_given(lerp_rotvecs(canonical_rotvec(poses), lead))[0]

    def root_at(self, lead_ms: float) -> np.ndarray:
        """The world position `(3,)` of the joint that carries the body, expected `lead_ms` after the newest frame."""
        if self._of_points:
            return self.pose_at(lead_ms)[self._binding.root]
        if self._roots is None:
            raise SplError("The stream has no root position yet. Give `root_position` to push().")
        timeline, lead = self._at(lead_ms)
        return lerp(timeline.until(lead[0])[ROOT_POSITIONS][:, 0], lead)[0]

    def radius_at(self, lead_ms: float, level: float = 0.9) -> np.ndarray:
        """`(joints,)`: how far from its forecast world position each joint will be at most, with chance `level`."""
        timeline, lead = self._at(lead_ms)
        return timeline.radius(lead, level)[0]

    def _at(self, lead_ms: float) -> tuple[Timeline, np.ndarray]:
        lead = lead_ms * self.fps / 1000
        if self._timeline is None:
            raise SplError("The stream has no frame yet, or none in which anything was seen. Call push() first.")
        if not 0 <= lead <= limits.MAX_HORIZON:
            raise SplError(f"`lead_ms` must be 0 to {1000 * limits.MAX_HORIZON / self.fps:.0f}, not {lead_ms:g}.")
        return self._timeline, np.array([lead])

    def _as_given(self, rotations: np.ndarray) -> np.ndarray:
        """Poses `(frames, joints, 3)` as quaternions if the newest came as such, with signs that follow on from it."""
        if self._quats is None:
            return rotations
        quats = geometry.continuous_quat(geometry.rotvec_to_quat(rotations), anchor=0)
        return np.where((quats[0] * self._quats).sum(axis=-1, keepdims=True) < 0, -quats, quats)

    def _add_clip(self, clip: Clip, time: float | None) -> None:
        """Adds its frames at its own rate, so that the last falls at `time`."""
        if clip.skeleton.names != self._binding.skeleton.names or isinstance(clip, Keypoints) != self._of_points:
            raise SplError(f"The stream is for {self._binding.skeleton}, but got {clip}. Make it with `like=clip`.")
        end = (self._clock.time or 0.0) + len(clip) / clip.fps if time is None else time
        clip = clip[-int(len(self._grid) * clip.fps / self.fps) - 2 :]
        places = clip.positions()
        for frame, moment in enumerate(end - np.arange(len(clip))[::-1] / clip.fps):
            elapsed = self._clock.advance(moment)
            if isinstance(clip, Motion):
                self._append(elapsed, clip.rotations[frame], places[frame, self._binding.root])
            else:
                self._append(elapsed, places[frame], None)
        self._quats = None

    def _add_points(self, pose: ArrayLike, confidence: ArrayLike | None, time: float | None) -> None:
        points = frames.vectors(unseen_as_nan(pose, confidence), self._offsets.shape, "pose")
        points[~points.any(axis=-1) & ~self._may_be_zero] = np.nan
        self._append(self._clock.advance(time), points, None)

    def _add_rotations(
        self, pose: ArrayLike, top: ArrayLike | None, translations: Mapping[int, ArrayLike], time: float | None
    ) -> None:
        rotations, quats = frames.rotation_vectors(pose, len(self._offsets))
        offsets = self._trunk_offsets(top, translations)
        elapsed, lost = self._clock.advance(time), np.isnan(rotations[:, 0])
        coast = np.array([min(elapsed, self._spec.horizon)])
        self._quats = quats
        if self._timeline is None:
            if lost.all():
                self._clock.time = None
                return
            rotations[lost] = 0
        elif lost.any():
            expected = canonical_rotvec(self._timeline.until(coast[0])[ROTATIONS][:, 0])
            rotations[lost] = lerp_rotvecs(expected, coast)[0, lost]
        root = offsets[0]
        if len(offsets) > 1:
            turns = geometry.rotvec_to_rotmat(rotations[self._trunk])
            root = geometry.forward_kinematics(turns, range(-1, len(offsets) - 1), offsets)[1][-1]
        if np.isfinite(root).all():
            self._append(elapsed, rotations, root)
        else:
            self._append(elapsed, rotations, None if self._roots is None else self.root_at(1000 * coast[0] / self.fps))

    def _trunk_offsets(self, top: ArrayLike | None, translations: Mapping[int, ArrayLike]) -> np.ndarray:
        """Where each joint down to the root is in its parent's frame, with NaN if the body's place is not given."""
        offsets = self._offsets[self._trunk]
        if top is not None or not translations:
            offsets[0] = np.nan if top is None else frames.vectors(top, (3,), "root_position")
        for place, joint in enumerate(self._trunk[1:], 1):
            if joint in translations:
                offsets[place] = frames.vectors(translations[joint], (3,), "translations")
            elif top is not None and joint in self._sliding:
                raise SplError(
                    f"On this rig the body travels by the position channels of {self._binding.skeleton.names[joint]}. "
                    f"Push the frame as `clip[t : t + 1]`, or also give `translations={{{joint}: ...}}`."
                )
        return offsets

    def _append(self, elapsed: float, pose: np.ndarray, root: np.ndarray | None) -> None:
        """Keeps the window, and the one frame before it that interpolation may need."""
        ages = self._ages - elapsed
        kept = slice(max(0, int(ages.searchsorted(self._grid[0], "right")) - 1), ages.searchsorted(0))
        if root is not None:
            roots = np.tile(root, (len(ages), 1)) if self._roots is None else self._roots
            self._roots = np.concatenate([roots[kept], root[None]])
        self._ages = np.concatenate([ages[kept], [0]])
        self._poses = np.concatenate([self._poses[kept], (pose if self._of_points else canonical_rotvec(pose))[None]])

    def _update(self) -> None:
        """Reads the kept frames at the model's rate. One without a rig is given no more than has been seen."""
        if not len(self._ages):
            return
        known = len(self._grid) - int(self._grid.searchsorted(self._ages[0] - 1e-6))
        self._binding = self._binding.with_window(known, self._spec.horizon)
        at = np.interp(self._grid[-self._binding.spec.seed_frames :], self._ages, np.arange(len(self._ages)))
        poses = lerp_points(self._poses, at) if self._of_points else lerp_rotvecs(self._poses, at)
        path = None if self._roots is None else lerp(self._roots, at)
        is_seen = not self._of_points or np.isfinite(poses[:, self._binding.joints]).any()
        self._timeline = Timeline(self._binding, poses, path, self.action) if is_seen else None
