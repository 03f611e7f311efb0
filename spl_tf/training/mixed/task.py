"""Trains a model that has no rig, on one dataset or several."""

import dataclasses
from pathlib import Path
from typing import Any

from spl_tf.datasets import Dataset
from spl_tf.errors import SplError
from spl_tf.evaluation import Report
from spl_tf.evaluation.protocols.world import World
from spl_tf.models.any_spl.calibration import Misses
from spl_tf.models.any_spl.network import Network
from spl_tf.models.loading import load_model
from spl_tf.training.config import Config
from spl_tf.training.mixed.mix import Mix
from spl_tf.training.mixed.pool import Pool
from spl_tf.training.mixed.sampler import AS_RECORDED, MixedSampler, Variety
from spl_tf.training.task import SingleDataset, Task

_VALIDATION_BATCHES, _VALIDATION_BATCH_SIZE = 16, 64


class MixedTask(Task):
    """Windows from all datasets, each on a rig of its own. The model is calibrated whenever it is kept."""

    def __init__(self, config: Config, mix: Mix) -> None:
        self._parts = [SingleDataset(config, data) for data, _ in mix]
        super().__init__([part.data for part in self._parts])
        self._weights = [weight or _seconds(data, config.train_split) for data, weight in mix]
        self._rig = None if config.mix else self.datasets[0].spec
        self._measured: tuple[Network, Misses] | None = None
        self.unit = "body sizes"

    def prepare(self, config: Config, model: Any) -> None:
        assert config.reverse is not None and config.speed is not None
        variety = Variety(speed=config.speed, mirror=0.5 * bool(config.mirror), reverse=config.reverse)
        pool = Pool([(data, config.train_split, weight) for data, weight in zip(self.datasets, self._weights)])
        self._sampler = MixedSampler(pool, config.batch_size, config.seed, variety)
        for data in self.datasets:
            self.trained_on |= data.fingerprints(config.train_split)
        model.trained_on |= self.trained_on  # One dataset may train on a take that another holds out.
        held_out = self._validation_pool(model)
        self.validates = held_out is not None
        plain = MixedSampler(held_out or pool, _VALIDATION_BATCH_SIZE, variety=AS_RECORDED)
        self._validation = [plain(step) for step in range(_VALIDATION_BATCHES)]
        scoring = dataclasses.replace(config, protocols=config.protocols or (World.name,) * bool(config.mix))
        for part in self._parts:
            part.plan_scores(scoring, model)
            self.notes = list(dict.fromkeys(self.notes + part.notes))

    def batch(self, step: int) -> Any:
        return (self._sampler(step),)

    def validate(self, model: Any) -> float:
        return self._misses(model).error()

    def to_keep(self, model: Any) -> Any:
        model.calibrate(self._misses(model).correction())
        return model.for_spec(self._rig) if self._rig else model

    def kept(self, model: Any, file: Path) -> Any:
        model.set_weights(load_model(file).get_weights())
        return model.for_spec(self._rig) if self._rig else model

    def score(self, model: Any) -> list[Report]:
        return [report for part in self._parts for report in part.score(model)]

    def _misses(self, model: Any) -> Misses:
        """Weights are often kept just after they were validated, so the last result is remembered."""
        net = model.snapshot().net
        if self._measured is None or self._measured[0] is not net:
            self._measured = net, Misses.of(net, self._validation)
        return self._measured[1]

    def _validation_pool(self, model: Any) -> Pool | None:
        held_out = [
            (data.without(model.trained_on, "validation")[0], weight)
            for data, weight in zip(self.datasets, self._weights)
        ]
        usable = [(data, "validation", weight) for data, weight in held_out if data.clips("validation")]
        try:
            if not usable:
                raise SplError("No validation clip is left that the model is not trained on.")
            return Pool(usable)
        except SplError as error:
            self.notes.append(f"{error} So the last weights are kept, and the radius is fitted to training clips.")
            return None


def _seconds(data: Dataset, split: str) -> float:
    return sum(clip.frames for clip in data.clips(split)) / data.description.stored_fps
