"""What a protocol is."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from spl_tf import fields
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.errors import SplError
from spl_tf.evaluation import metrics
from spl_tf.evaluation.report import Scores
from spl_tf.geometry import Skeleton
from spl_tf.geometry.arrays import norm
from spl_tf.geometry.interpolation import lerp
from spl_tf.geometry.skeleton import METRES
from spl_tf.specs import Spec

# Where a protocol measures positions. In the body's frame, the root's rotation and translation are zeroed.
BODY, WORLD = "body", "world"


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some of a protocol's windows.

    Attributes:
        numbers: Their places among all of its windows.
        seed: What was observed.
        true: What followed.
    """

    numbers: np.ndarray
    seed: Arrays
    true: Arrays


class Protocol:
    """A way to score forecasts on one dataset. A subclass says which windows, and what to measure in each.

    Attributes:
        name: As `evaluate` takes it.
        data: The dataset, in the splits that it prescribes.
        spec: The skeleton, frame rate and window that it is defined on.
        model_spec: The spec of a model that is trained for it.
        frames: The future frames that it reports, counted from 1. A fraction lies between two.
        space: `BODY` or `WORLD` if it can score positions in place of rotations.
        body: The skeleton on which it measures positions in the body's frame, if that is not the spec's.
        joints: Those whose positions it scores.
        samples: How many futures it asks for in each window. Above 1, forecasts have them as their second axis.
        by_action: Report each action, and take "mean" over actions.
        fixed_clips: Whether its scores mean nothing once a clip is left out.
    """

    name: ClassVar[str]
    spec: Spec
    frames: Sequence[float]
    space: str | None = None
    body: Skeleton | None = None
    joints: Sequence[int] = ()
    samples = 1
    by_action = False
    fixed_clips = False

    def __init__(self, data: Dataset, model_spec: Spec | None = None) -> None:
        if data.spec.pose != fields.ROTATIONS and self.space != WORLD:
            raise SplError(f"The {self.name} protocol needs rotations, but the data holds keypoints. Use `world`.")
        self.data = data
        self.model_spec = data.spec

    @property
    def horizons_ms(self) -> list[int]:
        """When each of `frames` falls."""
        return [round(1000 * frame / self.spec.fps) for frame in self.frames]

    @property
    def length_scale(self) -> float:
        """Lengths are reported in mm, or in the skeleton's own unit if that is not known."""
        return METRES.get(self.spec.skeleton.unit, METRES["mm"]) / METRES["mm"]

    def windows(self, split: str) -> Windows:
        """The windows that it scores."""
        raise NotImplementedError

    def prepare(self, windows: Windows) -> None:
        """Works out what `score` needs to know of all the windows."""

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        """What `summarise` needs of each window. By default that is each metric's values `(windows, frames)`."""
        raise NotImplementedError

    def summarise(self, values: Arrays, actions: np.ndarray) -> Scores:
        """From what `score` gave for all windows to each metric's means."""

        def means(metric: np.ndarray) -> dict[str, list[float]]:
            labels = enumerate(self.spec.actions if self.by_action else ())
            groups = {name: metric[actions == label].mean(axis=0).tolist() for label, name in labels}
            return {**groups, "mean": np.mean(list(groups.values()) if groups else metric, axis=0).tolist()}

        return {name: means(metric) for name, metric in values.items()}

    def shares(self, scores: Scores, zero_velocity: Scores) -> dict[str, list[float]]:
        """Metrics as shares of their baselines, where the protocol defines such."""
        return {}

    def pick(self, values: np.ndarray) -> np.ndarray:
        """The reported frames of `(windows, horizon, ...)`."""
        return lerp(values.swapaxes(0, 1), np.array(self.frames) - 1).swapaxes(0, 1)

    def world_positions(self, frames: Arrays, numbers: np.ndarray) -> np.ndarray:
        """Where every joint is in a seed, a truth or a forecast of the windows `numbers`. NaN marks an unseen one."""
        return metrics.world_positions(frames, self.spec)

    def body_positions(self, rotations: np.ndarray) -> np.ndarray:
        """Where every joint is in the body's frame."""
        return self.spec.replace(skeleton=self.body or self.spec.skeleton).body_positions(rotations)

    def body_distances(self, true: Arrays, forecast: Arrays) -> np.ndarray:
        """Each joint's error in the body's frame, at the reported frames."""

        def positions(frames: Arrays) -> np.ndarray:
            if fields.ROTATIONS in frames:
                return self.body_positions(self.pick(frames[fields.ROTATIONS]))
            return self.pick(frames[fields.POSITIONS])

        return self.length_scale * norm(positions(forecast) - positions(true))
