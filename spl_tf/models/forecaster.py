"""The contract that every model keeps."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from spl_tf import files
from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.geometry.sequences import continue_path
from spl_tf.geometry.tree import merge_index
from spl_tf.models.batching import CompiledForecasts, in_batches, padded_size
from spl_tf.models.inputs import Frames, as_frames, check_frames, check_horizon, in_memory, sample_batches
from spl_tf.models.optimization import Optimization
from spl_tf.specs import Spec

FORMAT_VERSION = 1

# Keras hands `call` one argument, so these travel in it under keys that users cannot give.
_FUTURE, _HORIZON, _OBJECTIVE = "_future", "_horizon", "_objective"


class Forecaster(keras.Model):
    """A Keras model from seed frames to future frames.

    It takes rotation vectors `(batch, seed_frames, joints, 3)` and returns `(batch, horizon, joints, 3)`. A dict with
    "rotations" gives a dict. It may also hold "root_positions" `(batch, seed_frames, 3)`, which are then forecast too,
    and "action" `(batch,)`, an index into the spec's actions.

    A family implements `continuation` and `objective`, makes its weights in `__init__`, and lists its arguments in
    `options`.

    Args:
        spec: The skeleton, frame rate and window.
        **kwargs: Fields of `Optimization`, for the optimizer that `compile` makes by default, and a `name`.
    """

    options: tuple[str, ...] = ()
    xla_on_cpu = False  # Whether XLA is the faster path without a GPU.
    uses_action = False
    # What the runner does unless it is told otherwise.
    recipe: ClassVar[dict[str, Any]] = {"steps": 10_000, "mirror": False, "reverse": 0.0, "speed": 1.0}

    def __init__(self, spec: Spec, name: str | None = None, trainable: bool = True, **kwargs: Any) -> None:
        super().__init__(name=name, trainable=trainable, dtype="float32")  # Geometry stays in float32 under any policy.
        settings = [field.name for field in dataclasses.fields(Optimization)]
        if unknown := sorted(set(kwargs) - set(settings)):
            raise SplError(f"The model has no option {unknown[0]!r}. See docs/models.md for those of each family.")
        self.spec = spec
        self.optimization = Optimization(**kwargs)
        self._compiled_forecasts = CompiledForecasts()
        self.built = True

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        """The free-running forecast: "rotations" of the whole skeleton, and "root_positions" if the family can.

        The seed's rotation vectors are canonical. `horizon` is an int or a scalar tensor.
        """
        raise NotImplementedError

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        """The training loss of each window, `(batch,)`."""
        raise NotImplementedError

    def adapt(self, batches: Iterable[tuple[Any, Any]]) -> None:
        """Takes statistics from `(seed, future)` batches of training data, if the model needs any and has none yet."""

    @property
    def training_horizon(self) -> int:
        """How many future frames the model can learn from."""
        return self.spec.horizon

    def with_joints(self, last: Tensor, values: Tensor, joints: Sequence[int]) -> Tensor:
        """Whole poses from `values` `(batch, frames, len(joints), size)`; other joints keep the one frame `last`."""
        held = last + ops.zeros_like(values[:, :, :1])
        return ops.take(ops.concatenate([values, held], axis=2), merge_index(joints, self.spec.joints), axis=2)

    def extend(self, inputs: Any, horizon: Any, training: bool = False) -> Any:
        """The forecast for any `horizon`, an int or a scalar tensor, on tensors. `forecast` is the same on arrays."""
        seed = self._seed(inputs)
        future = self.continuation(seed, horizon, training)
        future["rotations"] = g.nearest_rotvec(future["rotations"], seed["rotations"][:, -1:])
        if "root_positions" in seed and "root_positions" not in future:
            future["root_positions"] = continue_path(seed["root_positions"], self.spec.fps, horizon)
        return future if isinstance(inputs, dict) else future["rotations"]

    def _seed(self, inputs: Any) -> Frames:
        seed = {key: ops.convert_to_tensor(value) for key, value in as_frames(inputs).items()}
        check_frames(seed, self.spec, self.spec.seed_frames, "seed")
        seed = {key: ops.cast(value, "int32" if key == "action" else "float32") for key, value in seed.items()}
        return {**seed, "rotations": g.canonical_rotvec(seed["rotations"])}

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not isinstance(inputs, dict):
            return self.extend(inputs, self.spec.horizon, training)
        seed = dict(inputs)
        future, ruler = seed.pop(_FUTURE, None), seed.pop(_HORIZON, None)
        horizon = self.spec.horizon if ruler is None else ops.shape(ruler)[1]
        if future is None:
            return self.extend(seed, horizon, training)
        outputs = {_OBJECTIVE: self.objective(self._seed(seed), future)}
        return outputs | (self.extend(seed, horizon) if self._has_metrics else {})

    def _prepared(self, data: Any, training: bool) -> Any:
        """The one adapter between Keras's steps and the family's hooks."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        future = {key: ops.cast(value, "float32") for key, value in as_frames(y).items()}
        check_frames(future, self.spec, None, "future")
        seed = {**as_frames(x), _HORIZON: future["rotations"][:, :, 0, 0]}
        if training and self.loss is None:
            seed[_FUTURE] = future
        return seed, future, weights

    def train_step(self, *args: Any) -> Any:
        logs = super().train_step(*args[:-1], self._prepared(args[-1], training=True))  # JAX passes its state first.
        return self._reducible(logs)

    def test_step(self, *args: Any) -> Any:
        return self._reducible(super().test_step(*args[:-1], self._prepared(args[-1], training=False)))

    def _reducible(self, logs: Any) -> Any:
        """Across several workers Keras reduces each log over an axis, which a scalar lacks."""
        if "Collective" in type(getattr(getattr(self, "distribute_strategy", None), "extended", None)).__name__:
            return {name: ops.reshape(value, (1,)) for name, value in logs.items()}
        return logs

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        """The loss given to `compile`, on rotations. Else the objective or, in validation, the mean angle error."""
        true, outputs = as_frames(y)["rotations"], as_frames(y_pred)
        if self.loss is not None:
            return super().compute_loss(x, true, outputs["rotations"], sample_weight, training)
        if _OBJECTIVE in outputs:
            losses = outputs[_OBJECTIVE]
        else:
            a, b = (ops.take(ops.cast(r, "float32"), self.spec.modelled, axis=2) for r in (true, outputs["rotations"]))
            losses = ops.mean(g.angle_between_rotvecs(a, b), axis=(1, 2))
        # A Keras loss object applies the sample weights, and divides among replicas.
        return _WindowMean()(losses, losses, sample_weight)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        return super().compute_metrics(x, as_frames(y)["rotations"], as_frames(y_pred).get("rotations"), sample_weight)

    def _symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """The weights exist already, so Keras need not trace a whole rollout to find them."""
        if self.loss is not None or self._has_metrics:
            super()._symbolic_build(iterator, data_batch)
        elif self.optimizer is not None and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Under `tf.distribute` Keras builds from an average of the replicas' batches, which fails across workers."""
        lengths = (self.spec.seed_frames, self.spec.horizon)
        super()._maybe_symbolic_build(
            data_batch=tuple(np.zeros((1, n, self.spec.joints, 3), "float32") for n in lengths)
        )

    @property
    def _has_metrics(self) -> bool:
        return getattr(self, "_compile_metrics", None) is not None

    def compile(self, optimizer: Any = None, loss: Any = None, jit_compile: Any = "auto", **kwargs: Any) -> None:
        """As in Keras. By default the optimizer and the loss are the family's own, and XLA is on where it is faster."""
        if jit_compile == "auto" and self.xla_on_cpu and not kwargs.get("run_eagerly"):
            strategy = getattr(self, "distribute_strategy", None)
            jit_compile = strategy is None or strategy.num_replicas_in_sync == 1
        super().compile(optimizer or self.optimization.optimizer(), loss, jit_compile=jit_compile, **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config and {**config, "optimizer_built": self.optimizer.built}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        has_state = config.pop("optimizer_built", False)
        self.compile(**config)
        if has_state:
            self.optimizer.build(self.trainable_variables)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. The first call takes the model's statistics from the training data."""
        if in_memory(x) and y is not None:
            check_frames(as_frames(x), self.spec, self.spec.seed_frames, "seed")
            check_frames(as_frames(y), self.spec, None, "future")
        elif len(args) < 7:
            kwargs.setdefault("shuffle", False)  # Keras warns if it is asked to shuffle a stream.
        if self.needs_statistics:
            x, batches = sample_batches(x, y)
            self.adapt(batches)
        return super().fit(x, y, *args, **kwargs)

    @property
    def needs_statistics(self) -> bool:
        """Whether `adapt` has yet to run."""
        return False

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = "auto", **kwargs: Any) -> Any:
        """As in Keras. Arrays go straight to `forecast`: setting up an input pipeline takes longer than the model."""
        if in_memory(x) and not any(kwargs.values()):
            return self.forecast(x, batch_size=batch_size or 256)
        return super().predict(x, batch_size, verbose, **kwargs)

    def forecast(self, inputs: Any, horizon: int | None = None, batch_size: int = 256) -> Any:
        """Forecasts any number of frames, from NumPy arrays to NumPy arrays, with as little overhead as possible."""
        horizon = self.spec.horizon if horizon is None else horizon
        check_horizon(horizon)
        seed = {k: np.asarray(v, np.int32 if k == "action" else np.float32) for k, v in as_frames(inputs).items()}
        check_frames(seed, self.spec, self.spec.seed_frames, "seed")
        if (
            self.uses_action
            and "action" in seed
            and not np.isin(seed["action"], range(-1, len(self.spec.actions))).all()
        ):
            raise SplError(f"An action must be -1 for none, or an index into {self.spec.actions}.")
        if not len(seed["rotations"]):
            raise SplError("The seed holds no windows; expected at least one.")

        def run(batch: Frames) -> Frames:
            return self.predict_on_batch({**batch, _HORIZON: np.zeros((len(batch["rotations"]), horizon), np.float32)})

        if self.jit_compile and keras.backend.backend() == "tensorflow":
            future = self._compiled_forecasts(self, seed, horizon, batch_size)
        else:
            size = padded_size(len(seed["rotations"]), batch_size) if self.jit_compile else batch_size
            future = in_batches(run, seed, size, pad=self.jit_compile)
        return future if isinstance(inputs, dict) else future["rotations"]

    def export(self, filepath: files.PathLike, format: str = "tf_saved_model", **kwargs: Any) -> None:
        """Writes a SavedModel that runs without this package. `spl_tf.serving.export` has ONNX and LiteRT."""
        from spl_tf.models.saved_model import write_saved_model

        if format not in ("tf_saved_model", "saved_model"):
            raise SplError(f"`export` writes a SavedModel. For {format!r}, use `spl_tf.serving.export`.")
        write_saved_model(self, filepath)

    def save(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but an interrupted save leaves the previous file."""
        if not overwrite or not isinstance(filepath, str | os.PathLike):
            return super().save(filepath, overwrite, **kwargs)
        with files.staged(filepath) as draft:
            super().save(draft, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "spec": self.spec.to_dict(),
            **dataclasses.asdict(self.optimization),
            **{name: keras.saving.serialize_keras_object(getattr(self, name)) for name in self.options},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Forecaster":
        config = {key: keras.saving.deserialize_keras_object(value) for key, value in config.items()}
        files.check_format(config.pop("format_version"), FORMAT_VERSION, "The model")
        return cls(Spec.from_dict(config.pop("spec")), **config)


class _WindowMean(keras.losses.Loss):
    def __init__(self) -> None:
        super().__init__(name="window_mean", dtype="float32")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred
