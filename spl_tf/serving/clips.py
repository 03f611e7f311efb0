"""Forecasts a clip, on its own rig and at its own rate."""

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.fields import POSITIONS, ROOT_POSITIONS, ROTATIONS
from spl_tf.geometry import tree
from spl_tf.geometry.interpolation import frame_step, lerp, slerp
from spl_tf.io import Clip, Motion
from spl_tf.io.bvh import channels as bvh_channels
from spl_tf.io.clip import check_size, most_frames
from spl_tf.serving.binding import as_it_is_now, bind
from spl_tf.serving.timeline import Timeline
from spl_tf.specs import Spec

_LEAST_SECONDS = 0.1  # Of a clip, for a model that reads as much as there is.


@overload
def forecast[C: Clip](model: Any, motion: C, horizon_ms: float | None = None, *, action: str | None = None) -> C: ...
@overload
def forecast[C: Clip](
    model: Any, motion: Sequence[C], horizon_ms: float | None = None, *, action: str | None = None
) -> list[C]: ...
def forecast(model: Any, motion: Any, horizon_ms: float | None = None, *, action: str | None = None) -> Any:
    """Forecasts what follows a clip.

    Args:
        model: A forecaster from `create_model` or `load_model`.
        motion: A `Motion`, `Keypoints` or a list of them, at any rate. If the model has a rig of its own, they must be
            on that rig, though the performer's size and unit may differ.
        horizon_ms: How far to look. The default is the model's own horizon, or 400 ms if it has none.
        action: One of `model.spec.actions`, for a model that reads action labels.

    Returns:
        The forecast alone, of the clip's kind, on its rig and at its rate, from one frame after its last. Joints that
        are not modelled, and position channels other than the root's, hold their last value.
    """
    futures = [request.future(timeline, 0) for request, timeline in _answered(model, motion, horizon_ms, action)]
    return futures if isinstance(motion, list | tuple) else futures[0]


def forecast_radius(
    model: Any, clip: Any, horizon_ms: float | None = None, level: float = 0.9, *, action: str | None = None
) -> Any:
    """How sure `forecast` is: `(frames, joints)`, in the clip's unit. A list of clips gives a list.

    The true position should lie within that radius of `forecast(...).positions()` with chance `level`, from 0.5 to
    0.99. That is a measured rate on other people's motion, and no guarantee.
    """
    radii = [timeline.radius(request.leads, level) for request, timeline in _answered(model, clip, horizon_ms, action)]
    return radii if isinstance(clip, list | tuple) else radii[0]


def forecast_samples(
    model: Any, clip: Any, n: int = 20, horizon_ms: float | None = None, seed: int = 0, *, action: str | None = None
) -> list[Any]:
    """`n` independent draws of what may follow, each as `forecast` returns one. The same `seed` repeats them."""
    if isinstance(clip, list | tuple):
        return [forecast_samples(model, one, n, horizon_ms, seed, action=action) for one in clip]
    request = _Request(model, clip, horizon_ms, action)
    if not (size := request.binding.model.noise_size):
        raise SplError("This model gives one future, and cannot sample others. any_spl_human can.")
    most = most_frames(len(clip.skeleton)) // len(request.leads)
    if not all(isinstance(value, int | np.integer) for value in (n, seed)) or not 1 <= n <= most or seed < 0:
        raise SplError(f"`n` must be a whole number from 1 to {most}, and `seed` one from 0, but got {n} and {seed}.")
    timeline = request.timeline(np.random.default_rng(seed).standard_normal((n, size), np.float32))
    return [request.future(timeline, sample) for sample in range(n)]


def _answered(
    model: Any, clips: Any, horizon_ms: float | None, action: str | None
) -> list[tuple["_Request", Timeline]]:
    """For one clip or a list of them, the request and its forecast."""
    model, clips = as_it_is_now(model), clips if isinstance(clips, list | tuple) else [clips]
    answers = [(request := _Request(model, clip, horizon_ms, action), request.timeline()) for clip in clips]
    Timeline.work_out((timeline, request.leads[-1]) for request, timeline in answers)
    return answers


class _Request:
    """A clip as the model reads it, and the way back from the model's frames to the clip's.

    Attributes:
        binding: The model on the clip's rig.
        leads: When each frame of the result falls, in model frames after the clip's last.
    """

    def __init__(self, model: Any, clip: Clip, horizon_ms: float | None, action: str | None) -> None:
        binding = bind(model, clip)
        step = frame_step(clip.fps, binding.spec.fps)
        frames = _frame_count(binding.spec, clip.fps, horizon_ms)
        check_size(frames, len(clip.skeleton))
        if binding.rig_free:
            least = max(round(_LEAST_SECONDS * clip.fps), 2)
            binding = binding.with_window(int(np.clip(len(clip), least, binding.spec.seed_frames)), frames)
        self.binding, self.leads = binding, np.arange(1, frames + 1) / step
        self._seed, self._action = _seed(binding.spec, clip, step), action
        self._held = clip.at(np.full(frames, len(clip) - 1), clip.fps)

    def timeline(self, noise: np.ndarray | None = None) -> Timeline:
        seed = self._seed
        if isinstance(seed, Motion):
            return Timeline(self.binding, seed.rotations, seed.path(self.binding.root), self._action, noise)
        return Timeline(self.binding, seed.positions(), None, self._action, noise)

    def future(self, timeline: Timeline, sample: int) -> Clip:
        future = {name: values[:, sample] for name, values in timeline.until(self.leads[-1]).items()}
        if not isinstance(self._held, Motion):
            return self._held.replace(points=lerp(future[POSITIONS], self.leads))
        spec = self.binding.spec
        moving = [self.binding.joints[joint] for joint in sorted({spec.root, *spec.modelled})]
        posed = _posed(self._held, moving, slerp(future[ROTATIONS][:, moving], self.leads))
        return _carried(posed, self.binding.root, lerp(future[ROOT_POSITIONS], self.leads))


def _frame_count(spec: Spec, fps: float, horizon_ms: float | None) -> int:
    """Horizon times rate, rounded to the nearest frame."""
    if horizon_ms is None:
        return max(1, math.floor(spec.horizon * frame_step(fps, spec.fps) + 0.5))
    shortest, longest = 500 / fps, 1000 * limits.MAX_HORIZON / spec.fps
    if not shortest <= horizon_ms <= longest:
        raise SplError(f"`horizon_ms` must be {shortest:.4g} to {longest:.0f} at {fps:.5g} Hz, but is {horizon_ms:g}.")
    return math.floor(horizon_ms * fps / 1000 + 0.5)


def _seed(spec: Spec, clip: Clip, step: float) -> Clip:
    """The frames that the model reads: at its rate, and ending exactly on the clip's last."""
    needed = math.ceil((spec.seed_frames - 1) * step - 1e-6) + 1
    if len(clip) < needed:
        raise SplError(
            f"The clip is too short. The model needs {spec.seed_frames} frames at {spec.fps:g} Hz, which takes "
            f"{needed} frames at the clip's {clip.fps:.5g} Hz, but the clip has {len(clip)}."
        )
    return clip.at(len(clip) - 1 - step * np.arange(spec.seed_frames)[::-1], spec.fps)


def _posed(held: Motion, joints: list[int], rotations: np.ndarray) -> Motion:
    """Gives `joints` of a held pose new rotations, as far as their channels go, with no jump from that pose."""
    result = held.rotations.copy()
    result[:, joints] = rotations
    for joint in joints if held.channels else ():
        angles = held.tracks.get(bvh_channels.EULER_TRACK)
        start = np.zeros(3) if angles is None else angles[0, joint]
        result[:, joint] = bvh_channels.confine_rotations(result[:, joint], held.channels[joint], start)
    previous = held.rotations[0]
    if np.abs(np.diff(result, axis=0, prepend=previous[None])).max() > 1:  # An equivalent vector is 2 pi away.
        for frame, pose in enumerate(result):
            previous = result[frame] = geometry.nearest_rotvec(pose, previous)
    return held.replace(rotations=result)


def _carried(motion: Motion, root: int, path: np.ndarray) -> Motion:
    """Takes joint `root` along a world `path`, by the nearest position channels at or above it."""
    parents = motion.skeleton.parents
    carrier = next((j for j in (root, *tree.ancestors(parents)[root]) if j in motion.translations), 0)
    if parents[carrier] < 0:
        shift = path - motion.path(root)
    else:
        turns, places = motion.transforms()
        shift = np.einsum("tji,tj->ti", turns[:, parents[carrier]], path - places[:, root])
    if motion.channels:
        shift *= [name in motion.channels[carrier] for name in bvh_channels.POSITIONS]
    if carrier == 0:
        return motion.replace(root_positions=motion.root_positions + shift)
    return motion.replace(translations={**motion.translations, carrier: motion.translations[carrier] + shift})
