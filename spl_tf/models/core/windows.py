"""Checks what a forecaster is given, and puts it in one form. Only `as_tensors` needs Keras."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spl_tf import fields, limits
from spl_tf.errors import SplError
from spl_tf.fields import ACTION, FIELDS, POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.specs import Spec


def as_frames(value: Any, pose: str) -> Frames:
    """A dict of fields as it is, and an array as the field `pose`."""
    return dict(value) if isinstance(value, Mapping) else {pose: value}


def in_memory(value: Any) -> bool:
    """Whether `value` is an array or a dict of arrays, and not a stream of batches."""
    return isinstance(value, Mapping) or hasattr(value, "shape")


def count(window: Frames) -> int:
    """How many windows a batch holds."""
    return len(next(iter(window.values())))


def zeros(names: Iterable[str], frames: int, joints: int, noise_size: int = 0) -> Frames:
    """One window of these fields, in which every joint is seen and all else is zero."""
    shapes = {name: FIELDS[name].shape(1, frames, joints, (noise_size,)) for name in names}
    return {name: np.full(shape, name == SEEN, FIELDS[name].dtype) for name, shape in shapes.items()}


def checked(value: Any, pose: str, spec: Spec, what: str) -> Frames:
    """A "seed" or a "future" as a dict. Raises unless it fits `spec`, and has `pose` or rotations that give it."""
    window = as_frames(value, pose)
    given = ROTATIONS if pose not in window and ROTATIONS in window else pose
    fields.check(window, given, spec.seed_frames if what == "seed" else None, spec.joints, what)
    return window


def as_tensors(value: Any, pose: str, spec: Spec, what: str) -> Frames:
    """`checked`, as tensors. Where `pose` is positions, they come with "seen", and NaN counts as not seen."""
    from keras import ops

    window = checked({name: ops.convert_to_tensor(v) for name, v in as_frames(value, pose).items()}, pose, spec, what)
    window = {name: ops.cast(values, FIELDS[name].dtype) for name, values in window.items()}
    if pose == POSITIONS:
        positions = spec.positions(window)
        seen = ops.all(ops.abs(positions) < np.inf, axis=-1)
        window[SEEN] = ops.logical_and(seen, window[SEEN]) if SEEN in window else seen
        window[POSITIONS] = ops.where(window[SEEN][..., None], positions, 0.0)
    return window


def as_arrays(seed: Any, reads: Sequence[str], spec: Spec, horizon: int) -> Frames:
    """A request for a forecast, checked, as NumPy arrays of each field's type."""
    if horizon not in range(1, limits.MAX_HORIZON + 1):
        raise SplError(f"The horizon must be 1 to {limits.MAX_HORIZON} frames, but is {horizon}.")
    arrays = checked({name: np.asarray(v) for name, v in as_frames(seed, reads[0]).items()}, reads[0], spec, "seed")
    if ACTION in reads and ACTION in arrays and not np.isin(arrays[ACTION], range(-1, len(spec.actions))).all():
        raise SplError(f"An action must be -1 for none, or an index into {spec.actions}.")
    if not count(arrays):
        raise SplError("The seed holds no windows; expected at least one.")
    return {name: values.astype(FIELDS[name].dtype, copy=False) for name, values in arrays.items()}
