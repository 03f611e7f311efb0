"""The protocol of DLow (Yuan and Kitani 2020) and BeLFusion (Barquero et al. 2023), for sampled futures."""

import numpy as np

from spl_tf import specs
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.store import Entry
from spl_tf.datasets.windows import Arrays, Windows, fixed_windows
from spl_tf.evaluation import metrics
from spl_tf.evaluation.protocols.base import WORLD, Batch, Protocol
from spl_tf.evaluation.protocols.h36m import require_h36m
from spl_tf.evaluation.report import Scores
from spl_tf.geometry import Skeleton, humans
from spl_tf.geometry.arrays import norm
from spl_tf.specs import Spec

# The papers train on "train+validation".
_SPLITS = {"S1": "train", "S5": "train", "S6": "train", "S7": "train", "S8": "validation", "S9": "test", "S11": "test"}
_ABSENT = "S11/directions_2"  # The published position file lacks it.
_HOP = 25
_NEAR = 0.5  # Metres over a whole pose. Windows whose last seed poses are nearer could have had each other's future.
_AT_ONCE = 256  # Windows.


class H36mStochastic(Protocol):
    """Scores 50 futures of 2 s, on 16 joints about the hips with each subject's own bones, in metres."""

    name = "h36m_stochastic"
    spec = specs.H36M.replace(fps=50, seed_frames=25, horizon=100)
    frames = (100,)
    space = WORLD
    joints = humans.H36M_17
    samples = 50
    fixed_clips = True

    def __init__(self, data: Dataset, model_spec: Spec | None = None) -> None:
        require_h36m(data)
        splits = {clip.name: _SPLITS[_subject(clip)] for clip in data.clips("all") if clip.name != _ABSENT}
        super().__init__(data.with_splits(splits))
        self.model_spec = self.spec

    def windows(self, split: str) -> Windows:
        clips = self.data.clips(split)
        piece = self.spec.seed_frames + self.spec.horizon + 1  # The published windows stop one frame short of the end.
        strides = [self.data.stride(self.spec)] * len(clips)
        return fixed_windows(self.data.frames, clips, self.spec, strides, _HOP, piece, split)

    def prepare(self, windows: Windows) -> None:
        clips = sorted(self.data.clips("all"), key=lambda clip: clip.start)
        owners = np.searchsorted([clip.start for clip in clips], windows.starts, "right") - 1
        rig = self.spec.skeleton
        bodies = {subject: Skeleton(rig.names, rig.parents, humans.h36m_offsets(subject)) for subject in _SPLITS}
        specs_by_clip = [self.spec.replace(skeleton=bodies[_subject(clip)]) for clip in clips]
        self._specs = [specs_by_clip[owner] for owner in owners]
        lasts, futures = [], []
        for numbers in np.array_split(np.arange(len(windows)), 1 + len(windows) // _AT_ONCE):
            seed, true = windows[numbers].cut()
            lasts.append(self._poses(seed, numbers)[:, -1])
            futures.append(self._poses(true, numbers))
        self._lasts, self._futures = np.concatenate(lasts), np.concatenate(futures)

    def world_positions(self, frames: Arrays, numbers: np.ndarray) -> np.ndarray:
        windows = ({name: values[index] for name, values in frames.items()} for index in range(len(numbers)))
        return np.stack([metrics.world_positions(one, self._specs[number]) for one, number in zip(windows, numbers)])

    def _poses(self, frames: Arrays, numbers: np.ndarray) -> np.ndarray:
        """The scored joints less the root, as one vector of 48 values a frame."""
        points = self.world_positions(frames, numbers)[..., self.joints, :]
        return (points[..., 1:, :] - points[..., :1, :]).reshape(*points.shape[:-2], -1)

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        rows = [self._score(*window) for window in zip(batch.numbers, self._poses(forecast, batch.numbers))]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def _score(self, number: int, samples: np.ndarray) -> Arrays:
        """One window's scores, from its `samples` `(samples, frames, 48)`."""
        true = self._futures[number]
        neighbours = np.flatnonzero(norm(self._lasts - self._lasts[number]) < _NEAR)
        own = norm(samples - true)
        shared = _distances(samples, self._futures[neighbours])
        pairs = _distances(samples, samples)[:, *np.triu_indices(len(samples), 1)]
        count = max(pairs.shape[1], 1)
        return {
            "ade": own.mean(axis=1).min(),
            "fde": own[:, -1].min(),
            "mmade": shared.mean(axis=0).min(axis=0).mean(),
            "mmfde": shared[-1].min(axis=0).mean(),
            "apd": np.sqrt(np.square(pairs).sum(axis=0)).sum() / count,
            "energy": own.mean() - pairs.mean(axis=0).sum() / count / 2,
            "steps": _steps(samples).mean(axis=0),
            "true_steps": _steps(true),
        }

    def summarise(self, values: Arrays, actions: np.ndarray) -> Scores:
        means: dict[str, float] = {name: values[name].mean() for name in ("ade", "fde", "mmade", "mmfde", "apd")}
        weights = np.arange(self.spec.horizon - 1, 0, -1)  # An early error in speed counts for longer.
        means["cmd"] = sum(
            chosen.mean() * weights @ np.abs(values["steps"][chosen].mean(axis=0) - values["true_steps"][chosen].mean())
            for chosen in (actions == action for action in np.unique(actions))
        )
        means["energy"] = values["energy"].mean()
        return {name: {"mean": [float(mean)]} for name, mean in means.items()}


def _subject(clip: Entry) -> str:
    return clip.name.partition("/")[0]


def _distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Between all pairs of two sets of futures `(futures, frames, 48)`, frame by frame: `(frames, some, others)`."""
    centre = some[0]  # Measured from one of them, the squares below lose less to rounding.
    some, others = (some - centre).transpose(1, 0, 2), (others - centre).transpose(1, 2, 0)
    squares = np.square(some).sum(axis=2, keepdims=True) + np.square(others).sum(axis=1, keepdims=True)
    return np.sqrt(np.maximum(squares - 2 * some @ others, 0))


def _steps(poses: np.ndarray) -> np.ndarray:
    """How far a joint moves from each frame to the next, on average: `(..., frames, 48)` -> `(..., frames - 1)`."""
    moves = np.diff(poses, axis=-2)
    return norm(moves.reshape(*moves.shape[:-1], -1, 3)).mean(axis=-1)
