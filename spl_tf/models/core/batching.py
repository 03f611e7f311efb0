"""Runs a forecast on many windows, a batch at a time. XLA compiles once for each shape, so it is given only a few."""

import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import threadpoolctl

from spl_tf.fields import Frames
from spl_tf.models.core.windows import count

_SIZES = (1, 4, 16, 64, 256)
# On a CPU, a model with few weights is faster with a batch for each core than with one batch that the cores share.
_CORE_SIZE, _FEW_WEIGHTS = 32, 2_000_000
_CALL_COST = 8  # In windows.
_NUMPY_THREADS = min(os.cpu_count() or 1, 4)  # They take turns between NumPy's calls, so more would mostly wait.
_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)
_limiting_blas = threading.Lock()  # The limit holds for the process, so two callers could restore each other's.


def in_batches(run: Callable[[Frames], Frames], seed: Frames, size: int, pad: bool, threads: int = 1) -> Frames:
    """Applies `run` to `size` windows at a time, and joins the results. With `pad`, the last batch has as many too."""
    total = count(seed)
    if total == size:
        return run(seed)

    def one(start: int) -> Frames:
        picks = np.arange(start, start + size if pad else min(start + size, total)).clip(max=total - 1)
        return run({key: value[picks] for key, value in seed.items()})

    with ThreadPoolExecutor(threads) as pool:
        parts = list((pool.map if threads > 1 else map)(one, range(0, total, size)))
    return {key: np.concatenate([part[key] for part in parts])[:total] for key in parts[0]}


def in_numpy_batches(run: Callable[[Frames], Frames], seed: Frames, largest: int) -> Frames:
    """`in_batches` for NumPy, with equal shares for the cores. By itself it would share only its matrix products."""
    total = count(seed)
    threads = min(_NUMPY_THREADS, 2 * total // (largest + 1))  # A small share is not worth a thread.
    if threads < 2:
        return in_batches(run, seed, min(total, largest), pad=False)
    batches = threads * math.ceil(total / largest / threads)
    with _limiting_blas, _thread_pools().limit(limits=1, user_api="blas"):
        return in_batches(run, seed, math.ceil(total / batches), pad=False, threads=threads)


def padded_size(windows: int, largest: int) -> int:
    """Of a few batch sizes, the one that gets through so many windows soonest."""
    return min((min(size, largest) for size in _SIZES), key=lambda size: -(-windows // size) * (size + _CALL_COST))


def _suits_one_core(model: Any) -> bool:
    import tensorflow as tf

    return model.count_params() < _FEW_WEIGHTS and not tf.config.get_visible_devices("GPU")


class CompiledForecasts:
    """TensorFlow functions, with XLA or without, one for each batch size, horizon and set of inputs.

    Keras's own `predict_on_batch` forgets the batch size once it has seen two, and so cannot fit the code to it.
    """

    def __init__(self) -> None:
        self._functions: dict[Any, Any] = {}

    def __call__(self, model: Any, seed: Frames, horizon: int, largest: int, xla: bool) -> Frames:
        """`model.extend(seed, horizon)`, from NumPy arrays to NumPy arrays, in batches of at most `largest`."""
        import tensorflow as tf

        windows, threads, names = count(seed), 1, list(seed)
        if xla and windows > _CORE_SIZE and _suits_one_core(model):
            largest, threads = min(largest, _CORE_SIZE), os.cpu_count() or 1
        size = padded_size(windows, largest)
        key = (xla, size, horizon, *names)
        if key not in self._functions:
            shapes = [tf.TensorSpec((size, *value.shape[1:]), value.dtype) for value in seed.values()]
            self._functions[key] = tf.function(
                lambda *values: model.extend(dict(zip(names, values)), horizon), jit_compile=xla, autograph=False
            ).get_concrete_function(*shapes)

        def run(batch: Frames) -> Frames:
            future = self._functions[key](*map(tf.constant, batch.values()))
            return {name: value.numpy() for name, value in future.items()}

        return in_batches(run, seed, size, pad=True, threads=threads)
