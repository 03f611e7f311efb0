"""The two published protocols on AMASS."""

import math

from spl_tf import specs
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows, fixed_windows
from spl_tf.evaluation import metrics
from spl_tf.evaluation.protocols.base import BODY, Batch, Protocol
from spl_tf.evaluation.protocols.h36m import MPJPE_FRAMES
from spl_tf.fields import ROTATIONS
from spl_tf.geometry import humans
from spl_tf.specs import Spec

_LABEL_FPS = 25  # What the papers call every floor(rate / 25)-th frame.


class Amass(Protocol):
    """The four metrics of Aksan et al. 2019."""

    name = "amass"
    spec = specs.AMASS
    frames = metrics.AMASS_FRAMES

    def windows(self, split: str) -> Windows:
        clips = self.data.clips(split)
        strides = [self.data.stride(self.spec)] * len(clips)
        return fixed_windows(self.data.frames, clips, self.spec, strides, hop=120, piece=180, split=split)

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        return metrics.amass_metrics(batch.true[ROTATIONS], forecast[ROTATIONS])


class AmassMpjpe(Protocol):
    """The error in joint positions, as in Mao et al. 2020, on the skeleton of their code."""

    name = "amass_mpjpe"
    spec = specs.AMASS_MPJPE
    frames = MPJPE_FRAMES
    space = BODY
    body = humans.SMPL_MPJPE
    joints = range(4, 22)

    def __init__(self, data: Dataset, model_spec: Spec | None = None) -> None:
        super().__init__(data)
        self.model_spec = self.spec

    @property
    def horizons_ms(self) -> list[int]:
        return [round(1000 * frame / _LABEL_FPS) for frame in self.frames]

    def windows(self, split: str) -> Windows:
        self.data.stride(self.spec)  # Refuses another rig.
        clips, stored = self.data.clips(split), self.data.description.stored_fps
        strides = [stored / clip.source_fps * max(math.floor(clip.source_fps / _LABEL_FPS), 1) for clip in clips]
        piece = self.spec.seed_frames + self.spec.horizon
        return fixed_windows(self.data.frames, clips, self.spec, strides, hop=5, piece=piece, split=split)

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        return {"mpjpe": self.body_distances(batch.true, forecast)[..., self.joints].mean(axis=-1)}
