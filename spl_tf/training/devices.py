"""Where and in what precision a run computes."""

import collections
import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras

from spl_tf.datasets.dataset import as_tf_data
from spl_tf.errors import SplError
from spl_tf.models.core.base import BaseModel
from spl_tf.training.config import Config

_THREADS = 4


def _read_ahead(batch_at: Callable[[int], Any], steps: range) -> Iterator[Any]:
    """The batches in order, cut in other threads while the device works."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending = collections.deque(pool.submit(batch_at, step) for step in steps[:_THREADS])
        for step in steps[_THREADS:]:
            pending.append(pool.submit(batch_at, step))
            yield pending.popleft().result()
        yield from (batch.result() for batch in pending)


class Devices:
    """The configuration's `tf.distribute` strategy, or none. Make it before anything else uses TensorFlow."""

    def __init__(self, config: Config) -> None:
        self.precision = config.precision
        self.batch_size = config.batch_size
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

    def place(self, model: BaseModel) -> BaseModel:
        """The model to train, within `scope`: `model` itself on one device in float32, and otherwise a copy of it."""
        if self.strategy is None and self.precision == "float32":
            return model
        copy = type(model).from_config(model.get_config())
        copy.set_weights(model.get_weights())
        return copy

    def batches(self, batch_at: Callable[[int], Any], steps: range) -> Any:
        """The batches of `steps`, in the form that the back end's `fit` takes. Each replica gets its share of each."""
        if keras.backend.backend() != "tensorflow":
            return _read_ahead(batch_at, steps)
        import tensorflow as tf

        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        return as_tf_data(batch_at, len(steps), lambda: steps.start, self.batch_size).with_options(options)


def describe_hardware() -> str:
    """The back end and the processor, for the record."""
    return f"Keras on {keras.backend.backend()}, {', '.join(_accelerators()) or f'{os.cpu_count()} CPU cores'}"


def unused_gpu_warning() -> str | None:
    """Says so if the machine has an NVIDIA GPU that the back end cannot use."""
    if _accelerators() or not (gpus := _nvidia_gpus()):
        return None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return f"This machine has a GPU ({gpus[0]}), but CUDA_VISIBLE_DEVICES hides it."
    package = "jax[cuda]" if keras.backend.backend() == "jax" else "spl_tf[cuda]"
    return (
        f"This machine has a GPU ({gpus[0]}) that cannot be used, so training runs on the CPU. "
        f"Install the CUDA libraries: pip install '{package}'"
    )


def _accelerators() -> list[str]:
    if keras.backend.backend() == "jax":
        import jax

        return [device.device_kind for device in jax.devices() if device.platform != "cpu"]
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [entry.get("device_name", "GPU") for entry in details]


def _nvidia_gpus() -> list[str]:
    """The names of the GPUs that NVIDIA's driver reports."""
    try:
        command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
