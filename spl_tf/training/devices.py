"""Where and in what precision a run computes."""

import collections
import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras

from spl_tf.datasets.dataset import as_tf_data
from spl_tf.datasets.windows import Batch, Sampler
from spl_tf.errors import SplError
from spl_tf.training.config import Config

_THREADS = 4


def _read_ahead(sampler: Sampler, steps: range) -> Iterator[Batch]:
    """The batches in order, cut in other threads while the device works."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending = collections.deque(pool.submit(sampler, step) for step in steps[:_THREADS])
        for step in steps[_THREADS:]:
            pending.append(pool.submit(sampler, step))
            yield pending.popleft().result()
        yield from (batch.result() for batch in pending)


class Devices:
    """The configuration's `tf.distribute` strategy, or none. Make it before anything else uses TensorFlow."""

    def __init__(self, config: Config) -> None:
        self.precision = config.precision
        self.strategy: Any = None
        self.is_chief = True
        if config.strategy == "single":
            return
        if keras.backend.backend() != "tensorflow":
            raise SplError(f"The {config.strategy} strategy needs Keras's TensorFlow back end.")
        import tensorflow as tf

        if config.strategy == "mirrored":
            found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
            self.strategy = tf.distribute.MirroredStrategy([device.name for device in found])
        elif "TF_CONFIG" not in os.environ:
            raise SplError("The multi_worker strategy needs the cluster in the TF_CONFIG variable.")
        else:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            self.is_chief = self.strategy.extended.should_checkpoint
        replicas = self.strategy.num_replicas_in_sync
        if config.batch_size % replicas:  # Uneven shares would weigh windows unequally.
            raise SplError(f"The batch size, {config.batch_size}, must be a multiple of the {replicas} replicas.")

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Models made inside are spread over the devices, and compute in the run's precision."""
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.precision)
        try:
            with self.strategy.scope() if self.strategy else contextlib.nullcontext():
                yield
        finally:
            keras.config.set_dtype_policy(before)

    def batches(self, sampler: Sampler, steps: range) -> Any:
        """The batches of `steps`, in the form that the back end's `fit` takes. Each replica gets its share of each."""
        if keras.backend.backend() != "tensorflow":
            return _read_ahead(sampler, steps)
        import tensorflow as tf

        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        return as_tf_data(sampler, len(steps), lambda: steps.start, sampler.batch_size).with_options(options)

    def describe(self) -> str:
        """The back end and the processor, for the record."""
        if keras.backend.backend() == "jax":
            import jax

            kinds = [device.device_kind for device in jax.devices() if device.platform != "cpu"]
        else:
            import tensorflow as tf

            kinds = [device.device_type for device in tf.config.list_logical_devices("GPU")]
        return f"Keras on {keras.backend.backend()}, {', '.join(kinds) or f'{os.cpu_count()} CPU cores'}"
