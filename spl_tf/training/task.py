"""What a run learns from and is judged by. The runner sees its data only through a `Task`."""

import abc
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from spl_tf.datasets import Augment, Dataset
from spl_tf.errors import SplError, listing
from spl_tf.evaluation import Report, evaluate
from spl_tf.evaluation.protocols import get_protocol
from spl_tf.evaluation.scoring import check_model, unseen_protocol
from spl_tf.fields import ROTATIONS
from spl_tf.fingerprints import Fingerprints
from spl_tf.specs import Spec
from spl_tf.training.config import Config

_STATISTICS_BATCHES, _STATISTICS_BATCH_SIZE = 8, 256
_VALIDATION_WINDOWS = 256


class Task(abc.ABC):
    """The batches, the validation and the final scores of a run. The runner calls `prepare` before the other methods.

    Attributes:
        datasets: Those that it reads, to be described to the user.
        spec: What `create_model` is given for a new model; None for one without a rig.
        fingerprint: Names the data. A run resumes only if it is unchanged.
        trained_on: The clips that the batches come from.
        validates: Whether there is anything to validate on. If not, the last weights are kept.
        unit: That of the validation error, for messages.
        notes: What cannot be validated or scored, and why.
    """

    def __init__(self, datasets: list[Dataset], spec: Spec | None = None) -> None:
        self.datasets = datasets
        self.spec = spec
        self.fingerprint = "+".join(data.description.fingerprint for data in datasets)
        self.trained_on = Fingerprints()
        self.validates = False
        self.unit = ""
        self.notes: list[str] = []

    def learner(self, model: Any) -> Any:
        """The form in which `model` is trained, and in which the other methods are given it."""
        return model

    @abc.abstractmethod
    def prepare(self, config: Config, model: Any) -> None:
        """Sets the attributes, and raises on any mistake while nothing is written yet. `config` has no gaps left."""

    @abc.abstractmethod
    def batch(self, step: int) -> Any:
        """What `fit` is given at `step`: NumPy arrays of fixed shapes. It is a pure function, safe in any thread."""

    def adapt(self, model: Any) -> None:  # noqa: B027
        """Gives a model that has no statistics yet those of the training data."""

    @abc.abstractmethod
    def validate(self, model: Any) -> float:
        """The error by which the best weights are chosen. `model` is in float32, on one device."""

    def to_keep(self, model: Any) -> Any:
        """The model as it is saved."""
        return model

    def kept(self, model: Any, file: Path) -> Any:
        """What `to_keep` gave, with the weights that were saved in `file`."""
        with model.without_optimizer():
            model.load_weights(file)
        return model

    @abc.abstractmethod
    def score(self, model: Any) -> list[Report]:
        """The reports on the kept model."""


class SingleDataset(Task):
    """Trains a `Forecaster` on the windows of one dataset. The first protocol decides its splits and a new spec."""

    def __init__(self, config: Config, data: Dataset) -> None:
        rules = get_protocol(data, next(iter(config.protocols), None))
        super().__init__([rules.data], rules.model_spec)
        self.data = rules.data

    def prepare(self, config: Config, model: Any) -> None:
        assert config.reverse is not None and config.speed is not None
        data, split = self.data, config.train_split
        augment = Augment(bool(config.mirror), config.reverse, config.speed)
        window = model.spec.replace(horizon=model.training_horizon)
        self.trained_on = data.fingerprints(split)
        # A held-out clip may repeat one of these, as the end of a looped take does.
        model.trained_on |= self.trained_on
        self.plan_scores(config, model)
        self._sampler = data.sampler(split, config.batch_size, window, augment, config.seed)
        self._statistics = data.sampler(split, _STATISTICS_BATCH_SIZE, window, augment, config.seed)
        self._validation = self._validation_windows(config, model)
        self.validates = self._validation is not None
        self.unit = "rad" if model.writes[0] == ROTATIONS else model.spec.skeleton.unit or ""

    def batch(self, step: int) -> Any:
        return self._sampler(step)

    def adapt(self, model: Any) -> None:
        model.adapt(map(self._statistics, range(_STATISTICS_BATCHES)))

    def validate(self, model: Any) -> float:
        seed, future = self._validation
        return float(ops.mean(model.error(model.as_future(future), model.forecast(seed, xla=False))))

    def score(self, model: Any) -> list[Report]:
        return [evaluate(model, self.data, protocol, split) for protocol, split in self._to_score]

    def is_trained_on(self, config: Config, split: str) -> bool:
        """Whether the run trains on any clip of `split`."""
        return bool(set(self.data.clips(split)) & set(self.data.clips(config.train_split)))

    def _validation_windows(self, config: Config, model: Any) -> Any:
        if self.is_trained_on(config, "validation"):
            return None
        try:
            windows = self._unseen(model, "validation").fixed("validation", model.spec, hop=model.spec.horizon)
        except SplError as error:
            self.notes.append(f"{error} So the last weights are kept.")
            return None
        return windows[np.unique(np.linspace(0, len(windows) - 1, _VALIDATION_WINDOWS).astype(int))].cut()

    def plan_scores(self, config: Config, model: Any) -> None:
        """Finds the protocols and splits that `score` can score."""
        self._to_score = []
        for protocol in config.protocols or [self.data.description.protocol]:
            try:
                check_model(model, self.data, protocol)
            except SplError as error:
                raise SplError(f"The {protocol} protocol cannot score this run. {error}") from error
            for split in config.score_splits:
                if self.is_trained_on(config, split):
                    self.notes.append(f"The {split!r} split is not scored: it is trained on.")
                    continue
                try:
                    unseen_protocol(model, self.data, protocol, split)[0].windows(split)
                    self._to_score.append((protocol, split))
                except SplError as error:
                    self.notes.append(f"{error} It is not scored.")

    def _unseen(self, model: Any, split: str) -> Dataset:
        """The data less those clips of `split` that the model is or was trained on."""
        rest, left_out = self.data.without(model.trained_on, split)
        if left_out and not rest.clips(split):
            raise SplError(f"The model has been trained on every clip of the {split!r} split.")
        if left_out:
            self.notes.append(f"Left out of the {split!r} split, as the model is trained on them: {listing(left_out)}.")
        return rest
