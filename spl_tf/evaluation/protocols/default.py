"""Errors of positions and of angles, on any rig."""

import numpy as np

from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.evaluation.protocols.base import BODY, Batch, Protocol
from spl_tf.fields import ROOT_POSITIONS, ROTATIONS
from spl_tf.geometry import angle_between_rotvecs
from spl_tf.geometry.arrays import norm
from spl_tf.specs import Spec

_MARKS_MS = (100, 200, 300, 400, 600, 800, 1000, 1500, 2000)


class Default(Protocol):
    """Scores the dataset's own window, at round times and at its end."""

    name = "default"
    space = BODY

    def __init__(self, data: Dataset, model_spec: Spec | None = None) -> None:
        super().__init__(data)
        self.spec = spec = data.spec
        marks = {round(ms * spec.fps / 1000) for ms in _MARKS_MS}
        self.frames = sorted({spec.horizon, *(frame for frame in marks if 0 < frame < spec.horizon)})

    def windows(self, split: str) -> Windows:
        return self.data.fixed(split, self.spec, hop=self.spec.horizon)

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        spec, true = self.spec, batch.true
        scores = {"position": self.body_distances(true, forecast).mean(axis=-1)}
        if ROTATIONS in forecast:
            angles = np.degrees(angle_between_rotvecs(self.pick(true[ROTATIONS]), self.pick(forecast[ROTATIONS])))
            body = spec.modelled_without_root or [spec.root]
            scores |= {"angle": angles[..., body].mean(axis=-1), "root_angle": angles[..., spec.root]}
        if ROOT_POSITIONS in forecast:
            misses = self.pick(forecast[ROOT_POSITIONS] - true[ROOT_POSITIONS])
            scores["root_position"] = self.length_scale * norm(misses)
        return scores
