"""`any_spl` as Keras models: the weights, which have no rig, and a forecaster that puts them on one."""

import dataclasses
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from spl_tf.errors import SplError
from spl_tf.fields import NOISE, ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.fingerprints import Fingerprints
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.any_spl import curves, history, loss, network, one_rig, placing
from spl_tf.models.any_spl.body import body_of
from spl_tf.models.any_spl.predictor import Predictor, Stored
from spl_tf.models.any_spl.snapshots import Snapshots
from spl_tf.models.any_spl.view import Tree
from spl_tf.models.any_spl.window import Pass, fields_of, forecast_frames, frames_of_a_pass
from spl_tf.models.core.base import BaseModel
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization
from spl_tf.specs import Spec

_MOST_LEADS = 12  # Forecasts are smooth, so the loss need not read every frame.


@dataclasses.dataclass(frozen=True)
class Settings(one_rig.Tuning, loss.Emphasis, network.Shape, Optimization):
    """All options of `any_spl`: those of its loss, its sizes and those of its optimizer."""

    algorithm: str = "muon"
    learning_rate: float = 3e-3
    schedule: str = "cosine"
    weight_decay: float = 0.05

    without_muon: ClassVar[tuple[str, ...]] = ("bias", "filters")

    def __post_init__(self) -> None:
        Optimization.__post_init__(self)
        network.Shape.__post_init__(self)
        one_rig.Tuning.__post_init__(self)


@keras.saving.register_keras_serializable(package="spl_tf")
class AnySpl(BaseModel):
    """One set of weights for any rig or set of points. `spl_tf.forecast` and `Stream` take it as it is.

    `for_spec` gives an ordinary `Forecaster` for `fit`, `predict` and `export`. The runner trains it on batches in
    which each window has a rig of its own.
    """

    settings_class = Settings
    settings: Settings
    spec = None
    xla_on_cpu = True
    recipe: ClassVar[dict[str, Any]] = {"steps": 600, "mirror": True, "reverse": 0.0, "speed": 1.35}

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name, (shape, deviation) in network.layout(self.settings).items():
            first = keras.initializers.RandomNormal(stddev=deviation)
            self.add_weight(shape, first, trainable=name != "calibration", name=name)
        self._snapshots = Snapshots(self.weights, self.settings)

    @property
    def tensors(self) -> network.Network:
        """The weights by name, as tensors."""
        return network.Network({weight.name: ops.convert_to_tensor(weight) for weight in self.weights}, self.settings)

    def snapshot(self) -> Stored:
        """A copy of them in NumPy."""
        return self._snapshots()

    def calibrate(self, correction: np.ndarray) -> None:
        """Sets the correction of the radius that `Misses.correction` gives."""
        self.non_trainable_weights[0].assign(correction)

    def predictor(self, spec: Spec) -> Predictor:
        """The present weights on a rig, for forecasts in NumPy."""
        return self.snapshot().predictor(spec)

    def for_spec(self, spec: Spec) -> "AnySplOnRig":
        """A compiled `Forecaster` on these same weights, so training either changes both."""
        model = AnySplOnRig(spec, self)
        model.compile()
        return model

    def call(self, batch: dict[str, Tensor]) -> Tensor:
        """The loss of each window of a batch from `MixedSampler`."""
        if not isinstance(batch, dict) or "parents" not in batch:
            raise SplError(_NO_RIG)
        seed, tree, truth = loss.unpack(batch)
        net = self.tensors
        reading = network.read(net, history.read(seed), tree)
        return loss.window_losses(net, self.settings, reading, tree, truth, batch["noise"])

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Any = None, *args: Any, **kwargs: Any) -> Tensor:
        return keras.losses.MeanAbsoluteError(dtype="float32")(ops.zeros_like(y_pred), y_pred)

    def _symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        self._build_optimizer()

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        raise SplError(_NO_RIG)

    def export(self, *args: Any, **kwargs: Any) -> None:
        raise SplError(_NO_RIG)

    def save_own_variables(self, store: Any) -> None:
        for weight in self.weights:  # By name, so that `Stored` can read them without Keras.
            store[weight.name] = weight

    def load_own_variables(self, store: Any) -> None:
        for weight in self.weights:
            weight.assign(store[weight.name])


_NO_RIG = "This model has no rig of its own. Give it one with `model.for_spec(spec)`."


@keras.saving.register_keras_serializable(package="spl_tf")
class AnySplOnRig(Forecaster):
    """`any_spl` on one rig or set of points. Beside the pose it writes a "radius" for each of `levels`."""

    settings_class = Settings
    settings: Settings
    xla_on_cpu = True
    recipe = AnySpl.recipe
    zero_if_missing = (ROOT_POSITIONS, NOISE)
    levels = curves.LEVELS
    noise_size = network.NOISE

    def __init__(self, spec: Spec, free: AnySpl) -> None:
        super().__init__(spec, name=free.name, **dataclasses.asdict(free.settings))
        self.free = free
        self.reads, self.writes = fields_of(spec)
        self._random = keras.random.SeedGenerator()

    @property
    def trained_on(self) -> Fingerprints:
        return self.free.trained_on

    @trained_on.setter
    def trained_on(self, clips: Fingerprints) -> None:
        if hasattr(self, "free"):  # `BaseModel.__init__` sets an empty record first.
            self.free.trained_on = clips

    def for_spec(self, spec: Spec) -> "AnySplOnRig":
        """The same weights on another rig."""
        return self if spec == self.spec else self.free.for_spec(spec)

    def snapshot(self) -> Stored:
        """A copy of the weights in NumPy."""
        return dataclasses.replace(self.free.snapshot(), spec=self.spec)

    def predictor(self, spec: Spec) -> Predictor:
        """The present weights on any rig, for forecasts in NumPy."""
        return self.free.predictor(spec)

    def forecast(self, inputs: Any, horizon: int | None = None, batch_size: int = 256, *, xla: bool = True) -> Any:
        """As for any forecaster, but in NumPy, so never with XLA."""
        return self.predictor(self.spec).forecast(inputs, horizon, batch_size)

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        return forecast_frames(self.free.tensors, self.spec, seed, horizon)

    @property
    def _is_posed(self) -> bool:
        return bool(self.settings.posed) and self.spec.pose == ROTATIONS

    @property
    def training_horizon(self) -> int:
        return frames_of_a_pass(self.settings, self.spec) if self._is_posed else self.spec.horizon

    def error(self, true: Frames, forecast: Frames) -> Tensor:
        if self._is_posed:
            return ops.mean(one_rig.pose_errors(self.spec, true, forecast), axis=1)
        return super().error(true, forecast)

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        spec, body, net = self.spec, body_of(self.spec), self.free.tensors
        if self._is_posed:
            seed, future = one_rig.varied(spec, self.settings, seed, future, self._random)
        count = min(future[spec.pose].shape[1], int(curves.SPAN * spec.fps))
        # Between two leads that are far apart the curves could swing out, so the gaps grow only slowly.
        frames = np.unique(np.square(np.linspace(1, count**0.5, _MOST_LEADS)).round().astype(int))
        leads = ops.convert_to_tensor(frames[None] / spec.fps, "float32")
        one = Pass(net, spec, placing.frames_read(spec, seed), body.ages)
        after = placing.place(spec, placing.some_frames(spec, future, (frames - 1).tolist()), one.origin)
        points, seen, turns = placing.of_tokens(spec, after, one.placed)
        truth = loss.Truth(leads, points, ops.ones_like(points[..., 0]) if seen is None else seen, turns)
        tree = Tree(*map(ops.convert_to_tensor, body.token_tree))
        noise = keras.random.normal((ops.shape(points)[0], loss.SAMPLES, network.NOISE), seed=self._random)
        losses = loss.window_losses(net, self.settings, one.reading, tree, truth, noise)
        if self._is_posed:
            losses += self.settings.posed * one_rig.posed_losses(one, future, frames)
        return losses

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(Spec.from_dict(arguments.pop("spec")), AnySpl(**arguments))


def any_spl(spec: Spec | None, **options: Any) -> AnySpl | AnySplOnRig:
    """New weights, on the rig of `spec` if there is one."""
    free = AnySpl(**options)
    return free if spec is None else AnySplOnRig(spec, free)
