"""Connects Keras's `fit`, `evaluate`, `predict` and `export` to the hooks of a `Forecaster`.

Keras's private hooks are overridden here, which is why pyproject.toml bounds its version.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import fields, files
from spl_tf.errors import SplError
from spl_tf.fields import Frames
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.core import fitting, windows
from spl_tf.models.core.base import BaseModel
from spl_tf.models.core.batching import CompiledForecasts, in_batches, padded_size

# Keras hands `call` one argument, so these travel in it under keys that users cannot give. The horizon is the length
# of a dummy array `(batch, horizon)`, since only a shape stays a constant when Keras traces the call.
_FUTURE, _HORIZON, _OBJECTIVE = "_future", "_horizon", "_objective"


class KerasAdapter(BaseModel):
    """The half of `Forecaster` that faces Keras. It relies on the other half, and is of no use alone."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._compiled_forecasts = CompiledForecasts()
        self._has_run = False

    def _blank_batch(self) -> tuple[Frames, Frames]:
        spec, targets = self.spec, (self.target_pose, *self.writes)
        return (
            windows.zeros(self.reads, spec.seed_frames, spec.joints, self.noise_size),
            windows.zeros([name for name in targets if name != fields.RADIUS], spec.horizon, spec.joints),
        )

    def build_layers(self) -> None:
        if self._has_run or all(layer.built for layer in self._flatten_layers()):
            return
        seed, future = self._blank_batch()
        with keras.StatelessScope():  # Counters and random generators stay as they are.
            self.extend(seed, self.spec.horizon)
            if not all(layer.built for layer in self._flatten_layers()):
                self.objective(self.as_seed(seed), self.as_future(future))
        self._has_run = True

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not isinstance(inputs, dict):
            return self.extend(inputs, self.spec.horizon, training)
        seed = dict(inputs)
        future, dummy = seed.pop(_FUTURE, None), seed.pop(_HORIZON, None)
        horizon = self.spec.horizon if dummy is None else ops.shape(dummy)[1]
        if future is None:
            return self.extend(seed, horizon, training)
        outputs = {_OBJECTIVE: self.objective(self.as_seed(seed), future)}
        return outputs | (self.extend(seed, horizon) if self._has_metrics else {})

    def _prepared(self, data: Any, training: bool) -> Any:
        """A batch in the form that makes `call` run the objective in training, and the forecast otherwise."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        future = self.as_future(y)
        seed = {**windows.as_frames(x, self.reads[0]), _HORIZON: future[self.writes[0]][:, :, 0, 0]}
        if training and self.loss is None:
            seed[_FUTURE] = future
        return seed, future, weights

    def train_step(self, *args: Any) -> Any:
        return super().train_step(*args[:-1], self._prepared(args[-1], training=True))  # JAX passes its state first.

    def test_step(self, *args: Any) -> Any:
        return super().test_step(*args[:-1], self._prepared(args[-1], training=False))

    def _poses(self, y: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
        """The true and the predicted pose, for Keras's losses and metrics. An unseen joint counts as a hit."""
        pose = self.writes[0]
        future, predicted = self.as_future(y), windows.as_frames(y_pred, pose).get(pose)
        if fields.SEEN in future and predicted is not None:
            return ops.where(future[fields.SEEN][..., None], future[pose], predicted), predicted
        return future[pose], predicted

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        """The loss given to `compile`, on the pose. Else the family's objective or, in validation, `error`."""
        if self.loss is not None:
            return super().compute_loss(x, *self._poses(y, y_pred), sample_weight, training)
        outputs = windows.as_frames(y_pred, self.writes[0])
        losses = outputs[_OBJECTIVE] if _OBJECTIVE in outputs else self.error(self.as_future(y), outputs)
        # A Keras loss object applies the sample weights, and divides among replicas.
        return _WindowMean()(losses, losses, sample_weight)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        return super().compute_metrics(x, *self._poses(y, y_pred), sample_weight)

    def _symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        if self.loss is not None or self._has_metrics:
            super()._symbolic_build(iterator, data_batch)
        else:
            self._build_optimizer()

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Under `tf.distribute` Keras builds from an average of the replicas' batches, which fails across workers."""
        super()._maybe_symbolic_build(data_batch=self._blank_batch())

    @property
    def _has_metrics(self) -> bool:
        return getattr(self, "_compile_metrics", None) is not None

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. The first call takes the model's statistics from the training data, and NaN is refused."""
        if windows.in_memory(x) and y is not None:
            windows.checked(x, self.reads[0], self.spec, "seed")
            windows.checked(y, self.target_pose, self.spec, "future")
        elif len(args) < 7:
            kwargs.setdefault("shuffle", False)  # Keras warns if it is asked to shuffle a stream.
        clips = fitting.fingerprints_of(x)
        with fitting.finite(x, y, (self.reads[0], self.target_pose)) as x:
            if self.needs_statistics:
                x, batches = fitting.sample_batches(x, y)
                self.adapt(batches)
            if self.trainable_weights:
                self.trained_on |= clips  # Before training, since a callback may save the model.
            return super().fit(x, y, *args, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = "auto", **kwargs: Any) -> Any:
        """As in Keras. Arrays go straight to `forecast`: setting up an input pipeline takes longer than the model."""
        if windows.in_memory(x) and not any(kwargs.values()):
            return self.forecast(x, batch_size=batch_size or 256)
        return super().predict(x, batch_size, verbose, **kwargs)

    def forecast(self, inputs: Any, horizon: int | None = None, batch_size: int = 256, *, xla: bool = True) -> Any:
        """Forecasts any number of frames, from NumPy arrays to NumPy arrays, with as little overhead as possible.

        `xla=False` does without XLA even if the model is compiled for it. That spares several seconds at the first
        call, which is more than XLA wins back on some thousands of windows in large batches.
        """
        horizon = self.spec.horizon if horizon is None else horizon
        arrays = windows.as_arrays(inputs, self.reads, self.spec, horizon)
        self.build_layers()

        def run(batch: Frames) -> Frames:
            return self.predict_on_batch({**batch, _HORIZON: np.zeros((windows.count(batch), horizon), np.float32)})

        if self.jit_compile and keras.backend.backend() == "tensorflow":
            future = self._compiled_forecasts(self, arrays, horizon, batch_size, xla)
        else:
            size = padded_size(windows.count(arrays), batch_size) if self.jit_compile else batch_size
            future = in_batches(run, arrays, size, pad=self.jit_compile)
        return future if isinstance(inputs, dict) else future[self.writes[0]]

    def export(self, filepath: files.PathLike, format: str = "tf_saved_model", **kwargs: Any) -> None:
        """Writes a SavedModel that runs without this package. `spl_tf.serving.export` has ONNX and LiteRT."""
        from spl_tf.models.core import saved_model  # It needs TensorFlow, which the JAX back end does without.

        if format not in ("tf_saved_model", "saved_model"):
            raise SplError(f"`export` writes a SavedModel. For {format!r}, use `spl_tf.serving.export`.")
        with saved_model.staged(filepath) as draft:
            saved_model.write(self, draft)


class _WindowMean(keras.losses.Loss):
    def __init__(self) -> None:
        super().__init__(name="window_mean", dtype="float32")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred
