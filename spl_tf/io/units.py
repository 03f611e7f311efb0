"""Tells from the values which unit angles, clocks and SMPL translations are in."""

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry import humans
from spl_tf.geometry.skeleton import METRES

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_MOST_RADIANS = 16  # Two and a half turns. Only a root is ever unwrapped further.
_CLOCK_RATES = (8, 1000)  # In Hz. No two units of time give rates in this range.

_FEET = [joint for joint, name in enumerate(humans.SMPL.names) if name.endswith(("ankle", "foot"))]
_STRIDE_SECONDS = 0.1  # Speeds are measured over this long, which evens out a tracker's jitter.
_JUDGED_STEPS = 64
_SCALES = np.geomspace(3e-4, 0.1, 50)
_SCALE_TOLERANCE = 1.7
_RACING, _PLANTED = 10, 0.7  # The slower foot's speed, over what it is with no translation.
_FASTEST_FEET = 5  # In m/s against the pelvis, for the slower foot. Past it the poses are no body's, and tell nothing.
_FASTEST_ROOT = 30  # In m/s.
_FARTHEST_ROOT = 60  # In m.


def in_degrees(rotations: np.ndarray) -> bool:
    """Whether rotation vectors `(frames, joints, 3)` or `(joints, 3)` are too long to be radians."""
    if not (np.abs(rotations) > _MOST_RADIANS / 2).any():
        return False
    angles = np.linalg.norm(np.reshape(rotations, (-1, *np.shape(rotations)[-2:])), axis=-1)
    largest = np.fmax.reduce(angles[:, 1:], axis=1, initial=0)
    return bool((largest > _MOST_RADIANS).mean() >= 0.1)


def clock_unit(step: float) -> str | None:
    """The key of `SECONDS` in which `step` is a likely time between frames. A step of 1 may just count frames."""
    if 1 / _CLOCK_RATES[1] <= step <= 0.5:
        return "s"
    likely = (unit for unit, size in SECONDS.items() if 1 / _CLOCK_RATES[1] < step * size <= 1 / _CLOCK_RATES[0])
    return next(likely, None)


def translation_unit(rotations: np.ndarray, translations: np.ndarray, fps: float) -> str:
    """The key of `METRES` in which `translations` `(frames, 3)` go with SMPL's `rotations` `(frames, 22, 3)`.

    In the right unit a foot stays planted while the body moves over it. Metres hold unless they make the feet race.
    """
    lag = min(max(round(_STRIDE_SECONDS * fps), 1), len(rotations) - 1)
    if not lag:
        return "m"
    starts = np.unique(np.linspace(0, len(rotations) - 1 - lag, _JUDGED_STEPS).astype(int))
    before, after = humans.SMPL.transforms(rotations[np.stack([starts, starts + lag])])[1][:, :, _FEET]
    feet = (after - before) * fps / lag
    root = (translations[starts + lag] - translations[starts])[:, None] * fps / lag

    def slide(scale: float) -> float:
        return float(np.linalg.norm(feet + scale * root, axis=-1).min(axis=1).mean())

    in_place = slide(0)
    if not 1e-6 < in_place < _FASTEST_FEET or slide(1) < _RACING * in_place:
        return "m"
    speed, distance = np.linalg.norm(root, axis=-1).mean(), np.median(np.linalg.norm(translations, axis=-1))
    absurd = speed > _FASTEST_ROOT or distance > _FARTHEST_ROOT
    best = min(_SCALES, key=slide)
    if slide(best) < _PLANTED * in_place:
        fitting = [unit for unit, size in METRES.items() if 1 / _SCALE_TOLERANCE < best / size < _SCALE_TOLERANCE]
    elif absurd and _is_smooth(translations, lag):  # No foot is planted well, so take the unit in which none races.
        fitting = [unit for unit, size in METRES.items() if slide(size) < 2 * in_place < slide(10 * size) / 2]
    else:
        fitting = []
    if absurd and not fitting:
        raise SplError(
            f"the translation is hardly in metres: the body would be {distance:.0f} m from the origin and move at "
            f"{speed:.1f} m/s. The feet do not show whether it is in cm or mm. Convert it to metres, or state its unit "
            "as `trans_unit`: 'm', 'cm' or 'mm'."
        )
    return fitting[0] if fitting else "m"


def _is_smooth(path: np.ndarray, lag: int) -> bool:
    """Whether a path moves on from step to step. A tracker's jitter turns back instead."""
    steps = np.diff(path[::lag], axis=0)
    return bool((steps[1:] * steps[:-1]).sum() > 0.2 * np.square(steps).sum())
