"""What a forecaster is given: checks on its shapes, and batches from whatever `fit` accepts."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import tree

from spl_tf import limits
from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.specs import Spec

Frames = dict[str, Tensor]  # "rotations", and perhaps "root_positions" and "action".

_SAMPLE_BATCHES = 128


def as_frames(value: Any) -> Frames:
    """An array of rotations, or a dict that holds one, as a dict."""
    return dict(value) if isinstance(value, Mapping) else {"rotations": value}


def in_memory(value: Any) -> bool:
    """Whether `value` is an array or a dict of arrays, and not a stream of batches."""
    return isinstance(value, Mapping) or hasattr(value, "shape")


def check_frames(frames: Frames, spec: Spec, length: int | None, what: str) -> None:
    """Raises unless `frames` fits `spec` and has `length` frames, if that is given."""
    rotations = frames.get("rotations")
    if rotations is None or not set(frames) <= {"rotations", "root_positions", "action"}:
        raise SplError(f"A {what} needs 'rotations', and may have 'root_positions' and 'action'; got {list(frames)}.")
    batch, found_length = (*rotations.shape, None, None)[:2]
    expected = {
        "rotations": (batch, length or found_length, spec.joints, 3),
        "root_positions": (batch, found_length, 3),
        "action": (batch,),
    }
    for key, value in frames.items():
        found, wanted = tuple(value.shape), expected[key]
        if len(found) != len(wanted) or any(None not in (a, b) and a != b for a, b in zip(found, wanted)):
            shape = ", ".join(["batch", *(str(size or "frames") for size in wanted[1:])])
            raise SplError(f"The {what}'s {key} must have shape ({shape}), but the shape is {found}.")


def check_horizon(horizon: int) -> None:
    """Raises unless `horizon` is a number of frames within the limit."""
    if horizon not in range(1, limits.MAX_HORIZON + 1):
        raise SplError(f"The horizon must be 1 to {limits.MAX_HORIZON} frames, but is {horizon}.")


def sample_batches(x: Any, y: Any) -> tuple[Any, Iterator[tuple[Any, Any]]]:
    """Returns `x`, still whole, and a bounded sample of `(seed, future)` batches from the arguments of `fit`."""
    if in_memory(x):
        if y is None:
            raise SplError("`fit` on arrays needs both the seeds and the futures.")
        count = len(tree.flatten(x)[0])
        picks = np.linspace(0, count - 1, min(count, 64 * _SAMPLE_BATCHES)).astype(int)
        whole = tree.map_structure(np.asarray, (x, y))
        return x, (
            tree.map_structure(lambda a, at=at: a[at], whole) for at in np.array_split(picks, -(-len(picks) // 64))
        )
    if isinstance(x, keras.utils.PyDataset):
        source: Any = (x[index] for index in range(x.num_batches or _SAMPLE_BATCHES))
    elif isinstance(x, Iterator):
        source = list(itertools.islice(x, _SAMPLE_BATCHES))
        x = (batch for batch in itertools.chain(source, x))
    else:
        source = x
    return x, (batch[:2] for batch in itertools.islice(source, _SAMPLE_BATCHES))
