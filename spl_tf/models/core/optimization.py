"""How a model's weights are updated."""

import dataclasses
import threading
from typing import Any, ClassVar

import keras
from keras import ops

from spl_tf.errors import SplError, choose
from spl_tf.geometry.arrays import Tensor

_STAIR_STEPS = 1000
_SCHEDULES = ("staircase", "cosine", "drop", "inverse_sqrt")
_DROP_STEP, _WARMUP_STEPS = 30_000, 10_000  # Those of siMLPe and of the ST-Transformer.


class _Mended(keras.Optimizer):
    """Two changes to Keras's optimizers: the rate can be set although it follows a schedule, and replicas clip as one.

    Setting the rate, as `ReduceLROnPlateau` does, scales the schedule from there on.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rate_factor = self.add_variable((), "ones", aggregation="only_first_replica", name="rate_factor")
        self._step = threading.local()  # Each replica has a thread.

    @property
    def learning_rate(self) -> Tensor:
        rate = getattr(self._step, "rate", None)
        return self._get_current_learning_rate() * self.rate_factor if rate is None else rate

    @learning_rate.setter
    def learning_rate(self, rate: Tensor) -> None:
        self.rate_factor.assign(rate / self._get_current_learning_rate())

    def _backend_apply_gradients(self, *args: Any) -> None:
        """Works out the step's rate once. Keras would put the whole schedule into the graph again for each weight."""
        self._step.rate = self.learning_rate
        try:
            super()._backend_apply_gradients(*args)
        finally:
            self._step.rate = None

    def load_own_variables(self, store: Any) -> None:
        older = [variable for variable in self.variables if variable is not self.rate_factor]
        if len(store.keys()) != len(older):
            return super().load_own_variables(store)
        for index, variable in enumerate(older):  # Format version 1 has no factor.
            variable.assign(store[str(index)])

    def _clip_gradients(self, grads: list[Tensor]) -> list[Tensor]:
        """Clips the gradient of the whole batch. With several replicas, Keras clips each one's share."""
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            context = tf.distribute.get_replica_context()
            if context and context.num_replicas_in_sync > 1:
                whole = super()._clip_gradients(context.all_reduce("sum", list(map(tf.convert_to_tensor, grads))))
                return [grad / context.num_replicas_in_sync for grad in whole]  # Keras sums over replicas again.
        return super()._clip_gradients(grads)


@keras.saving.register_keras_serializable(package="spl_tf")
class Adam(_Mended, keras.optimizers.Adam):
    """Keras's Adam, with a rate that callbacks can set and the same clipping on any number of replicas."""


@keras.saving.register_keras_serializable(package="spl_tf")
class Muon(_Mended, keras.optimizers.Muon):
    """Keras's Muon, with a rate that callbacks can set and the same clipping on any number of replicas."""


@keras.saving.register_keras_serializable(package="spl_tf")
class InverseSqrt(keras.optimizers.schedules.LearningRateSchedule):
    """Rises in a line to `peak` over `warmup` steps, and then falls with the step's square root."""

    def __init__(self, peak: float, warmup: int) -> None:
        self.peak, self.warmup = peak, warmup

    def __call__(self, step: Tensor) -> Tensor:
        share = (ops.cast(step, "float32") + 1) / self.warmup
        return self.peak * ops.minimum(share, ops.rsqrt(share))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "warmup": self.warmup}


@dataclasses.dataclass(frozen=True)
class Optimization:
    """The optimizer's settings. A family's settings derive from these, and may change their defaults.

    Attributes:
        algorithm: "adam", or "muon" for the Dense kernels and Adam for the rest.
        learning_rate: The first rate, or the peak.
        schedule: "staircase" multiplies the rate by `decay` every 1000 steps. "cosine" warms up over the first 5% of
            a run and then falls to zero; where the run's length is not known, as in `fit`, it is "staircase" from a
            third of the peak. "drop" divides the rate by 30 for the last quarter of a run, or else after 30,000 steps.
            "inverse_sqrt" warms up over 10,000 steps, or a fifth of a shorter run, and falls with the step's root.
        decay: See `schedule`.
        clip: The largest global gradient norm.
        weight_decay: Decoupled, as in AdamW.
    """

    algorithm: str = "adam"
    learning_rate: float = 1e-3
    schedule: str = "staircase"
    decay: float = 0.98
    clip: float = 1.0
    weight_decay: float = 0.0

    without_muon: ClassVar[tuple[str, ...]] = ("bias", "mixing", "filters")  # Parts of the paths of Adam's weights.

    def __post_init__(self) -> None:
        choose(dict.fromkeys(["adam", "muon"]), self.algorithm, "algorithm")
        choose(dict.fromkeys(_SCHEDULES), self.schedule, "schedule")
        if min(self.learning_rate, self.decay, self.clip) <= 0 or self.weight_decay < 0:
            raise SplError(f"The rate, decay and clip must be positive, and the weight decay not negative: {self}.")

    def _rate(self, steps: int | None) -> Any:
        schedules, peak = keras.optimizers.schedules, self.learning_rate
        if self.schedule == "drop":
            return schedules.PiecewiseConstantDecay([3 * steps // 4 if steps else _DROP_STEP], [peak, peak / 30])
        if self.schedule == "inverse_sqrt":
            return InverseSqrt(peak, min(max(steps // 5, 1), _WARMUP_STEPS) if steps else _WARMUP_STEPS)
        if self.schedule == "cosine" and steps:
            warmup = steps // 20
            return schedules.CosineDecay(0.0, steps - warmup, warmup_target=peak, warmup_steps=warmup)
        first = peak / 3 if self.schedule == "cosine" else peak
        return schedules.ExponentialDecay(first, _STAIR_STEPS, self.decay, staircase=True)

    def check_counts(self, *names: str) -> None:
        """Raises if one of these settings is under 1. None stands for a default."""
        for name in names:
            if (value := getattr(self, name)) is not None and value < 1:
                raise SplError(f"`{name}` must be positive, but is {value}.")

    def optimizer(self, steps: int | None = None) -> keras.Optimizer:
        """A new optimizer, for a run of `steps` if that is known."""
        rate = self._rate(steps)
        shared = {"epsilon": 1e-8, "global_clipnorm": self.clip, "weight_decay": self.weight_decay or None}
        if self.algorithm == "muon":
            others = list(self.without_muon)
            return Muon(rate, adam_weight_decay=shared["weight_decay"], exclude_layers=others, **shared)
        return Adam(rate, **shared)
