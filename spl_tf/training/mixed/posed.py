"""Trains a model that has no rig on the one rig of a dataset, by the pose that it gives there."""

from pathlib import Path
from typing import Any

from spl_tf.errors import SplError
from spl_tf.fields import ROTATIONS
from spl_tf.training.config import Config
from spl_tf.training.mixed.mix import Mix
from spl_tf.training.mixed.task import MixedTask


class PosedTask(MixedTask):
    """Trains and validates on the dataset's own windows. It calibrates and scores as any `MixedTask` does."""

    def __init__(self, config: Config, mix: Mix) -> None:
        if config.mix or mix[0][0].spec.pose != ROTATIONS:
            raise SplError("The option `posed` needs one dataset of rotations, and cannot take a mix or keypoints.")
        super().__init__(config, mix)
        (self._own,) = self._parts

    def learner(self, model: Any) -> Any:
        return model.for_spec(self._rig)

    def prepare(self, config: Config, model: Any) -> None:
        self._own.prepare(config, model)
        super().prepare(config, model.free)
        self.validates = self._own.validates

    def batch(self, step: int) -> Any:
        return self._own.batch(step)

    def validate(self, model: Any) -> float:
        return self._own.validate(model)

    def to_keep(self, model: Any) -> Any:
        return super().to_keep(model.free)

    def kept(self, model: Any, file: Path) -> Any:
        return super().kept(model.free, file)
