"""Looks into whatever `fit` is given: arrays, a `tf.data` set, a `PyDataset` or a generator."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import tree

from spl_tf.errors import SplError
from spl_tf.fields import FIELDS, POSITIONS
from spl_tf.fingerprints import Fingerprints
from spl_tf.models.core.windows import as_frames, in_memory

_SAMPLE_BATCHES, _SAMPLE_BATCH_SIZE = 128, 64
_NOT_FINITE = "The training data holds NaN or infinite values. Fill them in, or leave those windows out."


def _is_tf_data(x: Any) -> bool:
    return hasattr(x, "element_spec") and hasattr(x, "map")


def fingerprints_of(x: Any) -> Fingerprints:
    """The clips behind `Dataset.windows`, also after `repeat`, `take` and the like. Other data names none."""
    found = getattr(x, "fingerprints", Fingerprints())
    for source in x._inputs() if _is_tf_data(x) else ():
        found |= fingerprints_of(source)
    return found


@contextlib.contextmanager
def finite(x: Any, y: Any, poses: Sequence[str]) -> Iterator[Any]:
    """Yields `x` in a form that raises before a NaN can reach the weights. In positions, NaN only marks a lost point.

    `poses` are the fields that a bare array stands for, in a seed and in a future.
    """

    def numbers(batch: Sequence[Any]) -> list[Any]:
        windows = [as_frames(part, pose) for part, pose in zip(batch, poses) if part is not None]
        wanted = [name for name, field in FIELDS.items() if field.dtype == "float32" and name != POSITIONS]
        return [window[name] for window in windows for name in wanted if name in window]

    def check_arrays(batch: Sequence[Any]) -> Sequence[Any]:
        if not all(np.isfinite(values).all() for values in numbers(batch)):
            raise SplError(_NOT_FINITE)
        return batch

    def check_tensors(*batch: Any) -> Any:
        import tensorflow as tf

        are_finite = [tf.reduce_all(tf.math.is_finite(tf.cast(values, "float32"))) for values in numbers(batch)]
        with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.cast(are_finite, "bool")), [_NOT_FINITE])]):
            return tree.map_structure(tf.identity, batch)

    if in_memory(x):
        check_arrays((x, y))
    elif _is_tf_data(x):
        import tensorflow as tf

        x = x.map(tf.autograph.experimental.do_not_convert(check_tensors))
    elif isinstance(x, keras.utils.PyDataset):
        for index in range(x.num_batches or _SAMPLE_BATCHES):
            check_arrays(x[index])
    elif isinstance(x, Iterator):
        x = (check_arrays(batch) for batch in x)
    try:
        yield x
    except Exception as error:
        if _NOT_FINITE in str(error):  # TensorFlow wraps what its input pipeline raises.
            raise SplError(_NOT_FINITE) from None
        raise


def sample_batches(x: Any, y: Any) -> tuple[Any, Iterator[tuple[Any, Any]]]:
    """Returns `x`, still whole, and a bounded sample of its `(seed, future)` batches."""
    if in_memory(x):
        if y is None:
            raise SplError("`fit` on arrays needs both the seeds and the futures.")
        count = len(tree.flatten(x)[0])
        picks = np.linspace(0, count - 1, min(count, _SAMPLE_BATCH_SIZE * _SAMPLE_BATCHES)).astype(int)
        whole = tree.map_structure(np.asarray, (x, y))
        batches = np.array_split(picks, -(-len(picks) // _SAMPLE_BATCH_SIZE))
        return x, (tree.map_structure(lambda array, at=at: array[at], whole) for at in batches)
    if isinstance(x, keras.utils.PyDataset):
        source: Any = (x[index] for index in range(x.num_batches or _SAMPLE_BATCHES))
    elif isinstance(x, Iterator):
        source = list(itertools.islice(x, _SAMPLE_BATCHES))
        x = (batch for batch in itertools.chain(source, x))
    else:
        source = x
    return x, (batch[:2] for batch in itertools.islice(source, _SAMPLE_BATCHES))
