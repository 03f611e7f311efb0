"""Finds the steps of a clip that are not motion: an added T-pose, a limb that flips, a splice between two takes.

Only where the joints go counts, so an arm that twists about its own bone is no glitch, however fast. Real motion builds
up over several frames, and a glitch does not. Nothing here changes a value. `points` are `(frames, joints, 3)`, in body
sizes, and a glitch is the number of the frame from which the step to the next is wrong.
"""

import numpy as np

from spl_tf.datasets.store import between

# A step is a glitch if it departs from the steps around it by more than the sum of these three.
_SLACK = 0.02  # Body sizes, about 4 cm.
_SLACK_SPEED = 1.1  # Body sizes a second. At a low rate, real motion changes more from one frame to the next.
_SLACK_SHARE = 1.5  # Of the steps around it.
_AROUND = 2  # Steps on each side.
_TOP_SPEED = 15  # Body sizes a second, against the rest of the body: about that of a pitcher's hand.
_ABSENCE_SECONDS = 0.5  # With no point seen for longer than this, nobody is there.
_STRAY_SECONDS = 0.25  # A shorter stretch at an end of a clip is no motion either.
_HELD = 0.01  # Body sizes. A stretch that moves less is a held pose, such as a calibration.


def in_joints(points: np.ndarray, fps: float) -> np.ndarray:
    """The glitches of a rig, in which no joint may jump."""
    return _jumps(np.diff(points, axis=0), fps)


def in_keypoints(points: np.ndarray, fps: float) -> np.ndarray:
    """The glitches of a tracker. Single points jump all the time, so only the body as a whole counts."""
    steps = np.ma.median(np.ma.masked_invalid(np.diff(points, axis=0)), axis=1, keepdims=True)
    seen = np.flatnonzero(np.isfinite(points[..., 0]).any(axis=1))
    absences = np.diff(seen, prepend=-1, append=len(points)) - 1 > _ABSENCE_SECONDS * fps
    lasts, nexts = np.r_[0, seen][absences], np.r_[seen, len(points) - 1][absences]
    return np.unique(np.concatenate([_jumps(steps.filled(0), fps), *map(np.arange, lasts, nexts)]))


def _jumps(steps: np.ndarray, fps: float) -> np.ndarray:
    slack = _SLACK + _SLACK_SPEED / fps
    lengths = np.sqrt(np.einsum("tjc,tjc->tj", steps, steps))
    step, joint = np.nonzero(lengths > slack)
    if not step.size:
        return step
    neighbours = np.pad(np.arange(len(steps)), _AROUND, "reflect")[step[:, None] + np.arange(2 * _AROUND + 1)]
    usual = np.median(steps[neighbours, joint[:, None]], axis=1)
    departure = np.linalg.norm(steps[step, joint] - usual, axis=-1)
    sudden = departure > slack + _SLACK_SHARE * np.linalg.norm(usual, axis=-1)
    against_body = np.linalg.norm(steps[step, joint] - steps.mean(axis=1)[step], axis=-1)
    return np.unique(step[sudden | (against_body > slack + _TOP_SPEED / fps)])


def without_held_ends(points: np.ndarray, glitches: np.ndarray, fps: float) -> slice:
    """The frames that are left without the held poses, such as a T-pose, that a glitch parts from the motion."""
    stretches = between(glitches.tolist(), len(points))
    long = [frames for frames in stretches if frames.stop - frames.start > _STRAY_SECONDS * fps]
    moving = [frames for frames in long if reach(points[frames]) > _HELD]
    moving = moving or [max(stretches, key=lambda frames: frames.stop - frames.start)]
    return slice(moving[0].start, moving[-1].stop)


def reach(points: np.ndarray) -> float:
    """How far the point that moves most goes along any axis. Those that were not seen do not count."""
    return float(np.nan_to_num(np.fmax.reduce(points) - np.fmin.reduce(points)).max())


def resampled(glitches: np.ndarray, step: float, frames: int) -> np.ndarray:
    """The glitches of a clip of `frames` frames that was read from this one at every `step`-th frame."""
    firsts, stops = np.floor(glitches / step + 1e-6), np.ceil((glitches + 1) / step - 1e-6)
    touched = np.unique(np.concatenate([[], *map(np.arange, firsts, stops)])).astype(int)
    return touched[touched < frames - 1]
