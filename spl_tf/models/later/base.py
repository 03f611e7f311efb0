"""What siMLPe, LearnTrajDep and HisRepItself share: positions, several frames a pass, and the cosine transform."""

import dataclasses
from typing import Any, ClassVar

import keras
import numpy as np
import scipy.fft
from keras import ops

from spl_tf import fields, rigs
from spl_tf.errors import SplError, choose
from spl_tf.fields import BODY_POSITIONS, POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor, norm
from spl_tf.layers import StructuredPrediction
from spl_tf.layers.structured import HEADS
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization
from spl_tf.models.core.sliding import slide
from spl_tf.models.later.points import RigPoints, TrackedPoints
from spl_tf.specs import Spec

NO_CLIP = 1e4  # A gradient norm that is never reached.


def dct(frames: int) -> np.ndarray:
    """The discrete cosine transform as a matrix `(terms, frames)`. Its inverse is its transpose."""
    return scipy.fft.dct(np.eye(frames), norm="ortho", axis=0).astype(np.float32)


def uniform(width: int) -> keras.Initializer:
    """Uniform within 1 / sqrt(width), as the originals start."""
    return keras.initializers.RandomUniform(-(width**-0.5), width**-0.5)


def mean_distance(true: Tensor, predicted: Tensor, known: Tensor) -> Tensor:
    """Each window's mean distance over its `known` points: `(batch, frames, points, 3)` -> `(batch,)`."""
    return ops.sum(norm(predicted - true) * known, axis=(1, 2)) / ops.maximum(ops.sum(known, axis=(1, 2)), 1)


@dataclasses.dataclass(frozen=True)
class PositionSettings(Optimization):
    """The options of every model of positions."""

    blocks: int = 1
    span: int | None = None  # Frames in one pass: by default the spec's horizon, or half the seed if that is less.
    head: str = "linear"  # The published last layer, or "spl", "sparse_spl" or "independent" in its place.
    head_units: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        choose(dict.fromkeys(["linear", *HEADS]), self.head, "head")
        for name in ("blocks", "span", "units", "observed", "terms"):
            value = getattr(self, name, None)
            if value is not None and (not isinstance(value, int) or value < 1):
                raise SplError(f"`{name}` must be a whole number of at least 1, but is {value!r}.")


class PositionForecaster(Forecaster):
    """Predicts joint positions in the body's frame. In the world, the body keeps its last heading and its speed.

    A family implements `one_pass`.

    Attributes:
        units_per_metre: The unit that the network works in.
        points: Which joints it predicts.
        span: Frames in one pass.
    """

    settings: PositionSettings
    units_per_metre: ClassVar[float] = 1.0

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        if spec.pose == ROTATIONS:
            self.writes = (POSITIONS, BODY_POSITIONS)
        else:
            self.reads, self.writes = (POSITIONS, SEEN), (POSITIONS,)
        self.points = RigPoints(spec) if spec.pose == ROTATIONS else TrackedPoints(spec)
        self.channels = 3 * len(self.points.joints)
        self.scale = self.units_per_metre * rigs.metres_per_unit(spec.skeleton, spec.root)
        self.span = self.settings.span or min(spec.horizon, spec.seed_frames // 2)
        if self.span >= spec.seed_frames:
            raise SplError(f"`span` must be under the seed's {spec.seed_frames} frames, but is {self.span}.")

    def one_pass(self, history: Tensor, training: bool) -> Tensor:
        """`(batch, seed_frames, channels)` -> the next `span` frames, after any of the seed's that it redraws."""
        raise NotImplementedError

    def pose_loss(self, true: Tensor, predicted: Tensor, known: Tensor) -> Tensor:
        """Each window's loss, from all the points that a pass gives."""
        return mean_distance(true, predicted, known)

    def structured_head(self, joint_size: int, **options: Any) -> keras.Layer | None:
        """SPL over the predicted joints, or None if the published last layer is wanted."""
        settings = self.settings
        if settings.head not in HEADS:
            return None
        connectivity = HEADS[settings.head]
        return StructuredPrediction(self.points.parents, joint_size, settings.head_units, connectivity, **options)

    @property
    def training_horizon(self) -> int:
        return self.span

    @property
    def target_pose(self) -> str:
        return self.reads[0]

    def _pass(self, points: Tensor, training: bool) -> Tensor:
        frames = self.one_pass(ops.reshape(points, (-1, self.spec.seed_frames, self.channels)), training)
        return ops.reshape(frames, (-1, frames.shape[1], self.channels // 3, 3))

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        def next_frames(window: Frames) -> Frames:
            return {POSITIONS: self._pass(window[POSITIONS], training)[:, -self.span :]}

        history = self.scale * self.points.read(seed)[0]
        future = slide(next_frames, {POSITIONS: history}, horizon, self.span)[POSITIONS]
        return self.points.write(seed, (future - history[:, -1:]) / self.scale, horizon)

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        past, coming = self.points.read(seed), self.points.read(fields.cut_frames(future, slice(self.span)))
        predicted = self._pass(self.scale * past[0], training=True)
        redrawn = predicted.shape[1] - self.span
        true, known = (
            ops.concatenate(parts, axis=1)[:, self.spec.seed_frames - redrawn :] for parts in zip(past, coming)
        )
        return self.pose_loss(self.scale * true, predicted[:, : ops.shape(true)[1]], known)

    def error(self, true: Frames, forecast: Frames) -> Tensor:
        """On a rig, the predicted joints' mean distance in the body's frame."""
        if BODY_POSITIONS not in forecast:
            return super().error(true, forecast)
        points, known = self.points.read(true)
        return mean_distance(points, ops.take(forecast[BODY_POSITIONS], self.points.joints, axis=2), known)
