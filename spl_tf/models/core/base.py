"""What every model has, with a rig or without: settings, an optimizer, a record of its data, and a saved form."""

import base64
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from spl_tf import files
from spl_tf.errors import SplError
from spl_tf.fingerprints import Fingerprints
from spl_tf.models.core.optimization import Optimization

FORMAT_VERSION = 2  # Version 1 has no `trained_on`.


class BaseModel(keras.Model):
    """A Keras model that the runner can train and `load_model` can open. It makes its weights in `__init__`.

    Args:
        name: As in Keras.
        trainable: As in Keras.
        **settings: Fields of `settings_class`.

    Attributes:
        settings_class: The family's options as one dataclass, derived from `Optimization`.
        settings: Their values, which are saved with the model.
        options: Further arguments of `__init__` to save, such as layers. Each is kept in an attribute of its name.
        trained_on: The clips that this model and those it was fine-tuned from have been trained on.
        xla_on_cpu: Whether XLA is the faster path without a GPU.
        recipe: What the runner does unless it is told otherwise.
    """

    optimizer: Any
    compiled: bool

    settings_class: ClassVar[type[Optimization]] = Optimization
    options: tuple[str, ...] = ()
    xla_on_cpu = False
    recipe: ClassVar[dict[str, Any]] = {"steps": 10_000, "mirror": False, "reverse": 0.0, "speed": 1.0}

    def __init__(self, name: str | None = None, trainable: bool = True, **settings: Any) -> None:
        super().__init__(name=name, trainable=trainable, dtype="float32")  # Geometry stays in float32 under any policy.
        if unknown := sorted(set(settings) - {field.name for field in dataclasses.fields(self.settings_class)}):
            raise SplError(f"The model has no option {unknown[0]!r}. See docs/models.md for those of each family.")
        self.settings = self.settings_class(**settings)
        self.trained_on = Fingerprints()
        self.built = True

    def build_layers(self) -> None:
        """Makes the weights of any layer that `__init__` left unbuilt, before they are trained, saved or loaded."""

    def compile(self, optimizer: Any = None, loss: Any = None, jit_compile: Any = "auto", **kwargs: Any) -> None:
        """As in Keras. By default the optimizer and the loss are the family's own, and XLA is on where it is faster."""
        self.build_layers()
        if jit_compile == "auto" and self.xla_on_cpu and not kwargs.get("run_eagerly"):
            strategy = getattr(self, "distribute_strategy", None)
            jit_compile = strategy is None or strategy.num_replicas_in_sync == 1
        optimizer = keras.optimizers.get(optimizer or self.settings.optimizer())
        # Keras would go by the model's own policy, which is always float32.
        in_float16 = any(layer.compute_dtype == "float16" for layer in self._flatten_layers())
        is_scaled = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
        if in_float16 and not is_scaled and kwargs.get("auto_scale_loss", True):
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        super().compile(optimizer, loss, jit_compile=jit_compile, **kwargs)

    def _build_optimizer(self) -> None:
        """In place of Keras's `_symbolic_build`. The weights exist already, so it need not trace a step for them."""
        if self.optimizer is not None and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def train_step(self, *args: Any) -> Any:
        return self._reducible(super().train_step(*args))

    def test_step(self, *args: Any) -> Any:
        return self._reducible(super().test_step(*args))

    def _reducible(self, logs: Any) -> Any:
        """Across several workers Keras reduces each log over an axis, which a scalar lacks."""
        if "Collective" in type(getattr(getattr(self, "distribute_strategy", None), "extended", None)).__name__:
            return {name: ops.reshape(value, (1,)) for name, value in logs.items()}
        return logs

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config and {**config, "optimizer_built": self.optimizer.built}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        has_state = config.pop("optimizer_built", False)
        self.compile(**config)
        if has_state:
            self.optimizer.build(self.trainable_variables)

    @contextlib.contextmanager
    def without_optimizer(self) -> Iterator[None]:
        """Inside, saving and loading leave the optimizer out. Its state is larger than the weights."""
        before = getattr(self, "optimizer", None), self.compiled
        self.optimizer, self.compiled = None, False
        try:
            yield
        finally:
            self.optimizer, self.compiled = before

    def save(self, filepath: files.PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but an interrupted save leaves the previous file."""
        self.build_layers()
        if not overwrite or not isinstance(filepath, str | os.PathLike):
            return super().save(filepath, overwrite, **kwargs)
        with files.staged(filepath) as draft:
            super().save(draft, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            **dataclasses.asdict(self.settings),
            **{name: keras.saving.serialize_keras_object(getattr(self, name)) for name in self.options},
            "trained_on": base64.b64encode(self.trained_on.to_array().tobytes()).decode(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = {key: keras.saving.deserialize_keras_object(value) for key, value in config.items()}
        files.check_format(config.pop("format_version"), FORMAT_VERSION, "The model")
        trained_on = config.pop("trained_on", None)
        model = cls.from_arguments(config)
        if trained_on:
            model.trained_on = Fingerprints.from_array(np.frombuffer(base64.b64decode(trained_on), np.uint8))
        model.build_layers()
        return model

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        """A new model from the saved arguments of `__init__`."""
        return cls(**arguments)
