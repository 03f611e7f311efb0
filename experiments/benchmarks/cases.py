"""What the speed benchmark runs, and how it is timed."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spl_tf import specs
from spl_tf.geometry import tree

BATCH = 64
LEAST_CALLS = 10

Summary = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Case:
    """One network at one size."""

    model: str
    spec: specs.Spec
    units: int

    @property
    def teacher_forced(self) -> bool:
        return self.model == "rnn_spl"

    @property
    def joint_size(self) -> int:
        return 9 if self.teacher_forced else 3

    @property
    def channels(self) -> int:
        return len(self.spec.modelled) * self.joint_size

    @property
    def ancestors(self) -> list[list[int]]:
        return tree.ancestors(self.spec.modelled_parents)

    def operations(self, training: bool) -> int:
        """Floating-point operations in the matrix products for one window."""
        frames, size = self.spec.seed_frames + self.spec.horizon - 1, self.joint_size
        inputs = 256 if self.teacher_forced else self.channels
        backbone = (inputs + self.units) * 4 * self.units + self.teacher_forced * self.channels * inputs
        head = sum(64 * (self.units + size * len(above) + size) for above in self.ancestors)
        predicted = frames if training and self.teacher_forced else self.spec.horizon
        return (6 if training else 2) * (frames * backbone + predicted * head)

    def random(self, batch: int, *pose: int) -> np.ndarray:
        """Windows of smooth random values."""
        shape = (batch, self.spec.seed_frames + self.spec.horizon, *pose)
        return (0.03 * np.random.default_rng(0).normal(size=shape).cumsum(axis=1)).astype(np.float32)


CASES = {
    "rnn_spl/amass/1024": Case("rnn_spl", specs.AMASS, 1024),
    "seq2seq_sampling_spl/amass/1024": Case("seq2seq_sampling_spl", specs.AMASS, 1024),
    "rnn_spl/h36m/256": Case("rnn_spl", specs.H36M, 256),
    "seq2seq_sampling_spl/h36m/256": Case("seq2seq_sampling_spl", specs.H36M, 256),
}


def summary(times: Sequence[float]) -> Summary:
    """The median and the spread of some times."""
    figures = {"median": statistics.median(times), "least": min(times), "most": max(times)}
    return {name: round(value, 2) for name, value in figures.items()} | {"calls": len(times)}


def times_of(work: Callable[[], Any], calls: int, seconds: float = 0.0) -> list[float]:
    """The ms of at least so many calls, which together take at least so many seconds."""
    times: list[float] = []
    while len(times) < calls or sum(times) < 1000 * seconds:
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return times


def timed(work: Callable[[], Any], calls: int = LEAST_CALLS, seconds: float = 0.0) -> Summary:
    """The summary of `times_of`."""
    return summary(times_of(work, calls, seconds))


def timed_warm(work: Callable[[], Any], seconds: float = 1.0) -> Summary:
    """`timed`, after two calls that warm up."""
    timed(work, calls=2)
    return timed(work, seconds=seconds)


def time_fit(model: Any, batches: Any, seconds: float = 3.0) -> tuple[float, Summary]:
    """Runs Keras's `fit` on endless batches. Returns when the first step ended, and the ms of the later steps."""
    import keras

    ends: list[float] = []

    class Clock(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            float(logs["loss"])  # Waits for the device.
            ends.append(time.time())
            self.model.stop_training = len(ends) >= 2 + LEAST_CALLS and ends[-1] - ends[1] > seconds

    model.fit(batches, steps_per_epoch=10**6, verbose=0, callbacks=[Clock()], shuffle=False)
    return ends[0], summary((1000 * np.diff(ends[1:])).tolist())


def repeated(batch: Any) -> Any:
    """One batch for ever, already on the device, in the form that the Keras back end reads fastest."""
    import keras

    if keras.backend.backend() != "tensorflow":
        batch = keras.tree.map_structure(keras.ops.convert_to_tensor, batch)
        return (batch for _ in range(10**6))
    import tensorflow as tf

    return tf.data.Dataset.from_tensors(batch).repeat()
