"""Forecasts a `Motion`, on its own rig and at its own rate."""

import math
from typing import Any

import numpy as np

from spl_tf import geometry, limits
from spl_tf.errors import SplError
from spl_tf.geometry import tree
from spl_tf.geometry.interpolation import frame_step, lerp, slerp
from spl_tf.io import Motion
from spl_tf.io.bvh_channels import EULER_TRACK, POSITIONS, confine_rotations
from spl_tf.io.motion import check_size
from spl_tf.rigs import match_rig
from spl_tf.serving.timeline import Timeline
from spl_tf.specs import Spec


def _frame_count(spec: Spec, fps: float, horizon_ms: float | None) -> int:
    """Horizon times rate, rounded to the nearest frame."""
    if horizon_ms is None:
        return max(1, math.floor(spec.horizon * frame_step(fps, spec.fps) + 0.5))
    shortest, longest = 500 / fps, 1000 * limits.MAX_HORIZON / spec.fps
    if not shortest <= horizon_ms <= longest:
        raise SplError(f"`horizon_ms` must be {shortest:.4g} to {longest:.0f} at {fps:.5g} Hz, but is {horizon_ms:g}.")
    return math.floor(horizon_ms * fps / 1000 + 0.5)


def _seed(spec: Spec, motion: Motion, step: float) -> Motion:
    """The frames that the model reads: at its rate, and ending exactly on the clip's last."""
    needed = math.ceil((spec.seed_frames - 1) * step - 1e-6) + 1
    if len(motion) < needed:
        raise SplError(
            f"The clip is too short. The model reads {spec.seed_frames} frames at {spec.fps:g} Hz, which takes "
            f"{needed} frames at the clip's {motion.fps:.5g} Hz, but the clip has {len(motion)}."
        )
    return motion.at(len(motion) - 1 - step * np.arange(spec.seed_frames)[::-1], spec.fps)


def _posed(held: Motion, joints: list[int], rotations: np.ndarray) -> Motion:
    """Gives `joints` of a held pose new rotations, as far as their channels go, with no jump from that pose."""
    result = held.rotations.copy()
    result[:, joints] = rotations
    for joint in joints if held.channels else ():
        start = held.tracks[EULER_TRACK][0, joint] if EULER_TRACK in held.tracks else np.zeros(3)
        result[:, joint] = confine_rotations(result[:, joint], held.channels[joint], start)
    previous = held.rotations[0]
    for frame, pose in enumerate(result):
        previous = result[frame] = geometry.nearest_rotvec(pose, previous)
    return held.replace(rotations=result)


def _carried(motion: Motion, root: int, path: np.ndarray) -> Motion:
    """Takes joint `root` along a world `path`, by the nearest position channels at or above it."""
    parents = motion.skeleton.parents
    carrier = next((j for j in (root, *tree.ancestors(parents)[root]) if j in motion.translations), 0)
    turns, places = motion.transforms()
    shift = path - places[:, root]
    if parents[carrier] >= 0:
        shift = np.einsum("tji,tj->ti", turns[:, parents[carrier]], shift)
    if motion.channels:
        shift *= np.isin(POSITIONS, motion.channels[carrier])
    if carrier == 0:
        return motion.replace(root_positions=motion.root_positions + shift)
    return motion.replace(translations={**motion.translations, carrier: motion.translations[carrier] + shift})


def forecast(model: Any, motion: Motion, horizon_ms: float | None = None, *, action: str | None = None) -> Motion:
    """Forecasts what follows a clip.

    Args:
        model: A forecaster from `create_model` or `load_model`.
        motion: A clip at any rate, on the model's rig. The performer's size and unit may differ.
        horizon_ms: How far to look. The default is the model's own horizon.
        action: One of `model.spec.actions`, for a model that reads action labels.

    Returns:
        The forecast alone, on the clip's rig and at its rate, from one frame after its last. Joints that are not
        modelled, and position channels other than the root's, hold their last value.
    """
    spec = model.spec
    joints, scale = match_rig(spec.skeleton, spec.root, motion.skeleton, motion.translations)
    frames = _frame_count(spec, motion.fps, horizon_ms)
    check_size(frames, len(motion.skeleton))
    step = frame_step(motion.fps, spec.fps)
    seed = _seed(spec, motion, step)
    root = joints[spec.root]

    timeline = Timeline(model, seed.rotations[:, joints], seed.positions()[:, root] / scale, action)
    leads = np.arange(1, frames + 1) / step
    rotations, path = timeline.until(leads[-1])
    moving = sorted({spec.root, *spec.modelled})
    held = motion.at(np.full(frames, len(motion) - 1), motion.fps)
    posed = _posed(held, [joints[joint] for joint in moving], slerp(rotations[:, moving], leads))
    return _carried(posed, root, lerp(path, leads) * scale)
