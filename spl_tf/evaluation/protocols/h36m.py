"""The customary short-term protocols on Human3.6M."""

import numpy as np

from spl_tf import specs
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.errors import SplError
from spl_tf.evaluation import metrics
from spl_tf.evaluation.protocols.base import BODY, Batch, Protocol
from spl_tf.fields import ROTATIONS
from spl_tf.geometry.interpolation import frame_count

MPJPE_FRAMES = (2, 4, 8, 10, 14, 18, 22, 25)
_RANDOM_SEED = 1234567890
_SKIPPED_FIRST, _SKIPPED_LAST = 16, 150  # Frames of a clip at which no window starts.


def require_h36m(data: Dataset) -> None:
    """Raises for any other dataset."""
    if data.name != "h36m":
        raise SplError(f"The Human3.6M protocols need the h36m dataset, not {data.name}.")


class _Drawn(Protocol):
    """Scores `draws` windows of each action, which a fixed random seed picks from its two takes in turn."""

    draws: int
    by_action = fixed_clips = True

    def windows(self, split: str) -> Windows:
        require_h36m(self.data)
        stride, clips = self.data.stride(self.spec), {entry.name: entry for entry in self.data.clips(split)}
        picks = []
        for subject in sorted({name.partition("/")[0] for name in clips}):
            for action in self.spec.actions:
                random = np.random.RandomState(_RANDOM_SEED)
                for draw in range(self.draws):
                    name = f"{subject}/{action}_{draw % 2 + 1}"
                    length = frame_count(clips[name].frames, stride) if name in clips else 0
                    if length < (needed := _SKIPPED_FIRST + _SKIPPED_LAST + 1):
                        raise SplError(f"The protocol needs {needed} frames of {name} at 25 Hz, but has {length}.")
                    first = random.randint(_SKIPPED_FIRST, length - _SKIPPED_LAST)
                    picks.append((clips[name].start + stride * first, clips[name].action))
        if not picks:
            raise SplError(f"The {split!r} split has no windows: it has no clips.")
        starts, actions = map(np.array, zip(*picks))
        return Windows(self.data.frames, self.spec, starts, np.full(len(picks), stride), actions)


class H36mEuler(_Drawn):
    """The error in Euler angles, as in Martinez et al. 2017."""

    name = "h36m_euler"
    spec = specs.H36M
    frames = (2, 4, 8, 10)
    draws = 8

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        return {"euler": self.pick(metrics.h36m_euler(batch.true[ROTATIONS], forecast[ROTATIONS]))}


class H36mMpjpe(_Drawn):
    """The error in joint positions, as in Mao et al. 2020."""

    name = "h36m_mpjpe"
    spec = specs.H36M.replace(horizon=25)
    frames = MPJPE_FRAMES
    draws = 256
    space = BODY

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        return {"mpjpe": self.body_distances(batch.true, forecast).mean(axis=-1)}
