"""The `fast_spl` forecaster and its loss."""

import dataclasses
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.fields import ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.geometry.arrays import Tensor, norm
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization
from spl_tf.models.core.perturb import perturb
from spl_tf.models.core.sliding import slide
from spl_tf.models.fast_spl.body import Body, Observation, quaternions, thinning
from spl_tf.models.fast_spl.network import Network
from spl_tf.specs import Spec

_ROOT_WEIGHT = 0.1  # Of the root's turning, and of its path, against the mean of all other joints.
_POSITION_WEIGHT = 2.0  # Of a distance in body sizes, against an angle in radians.
_LOSS_FRAMES = 12  # Forecasts are smooth, so the loss need not pay for every frame of a long span.
_WITHOUT_ROOT = 0.05  # The share of training windows that hide the root's turning too, since users may not have it.
_CALM_PACE, _USUAL_PACE = 0.1, 0.8  # In radians a second.
_PACE_INTERVALS = 20
_TIME_WARP = 0.6  # The basis follows the lead to this power, so it is finer at the start.
_FADING = 2.0  # A velocity t seconds ahead is divided by 1 + _FADING t.
_SMOOTHING = 1e-10  # Under a square root, it keeps the gradient finite at zero.


@dataclasses.dataclass(frozen=True)
class FastSplSettings(Optimization):
    """The options of `fast_spl`."""

    units: int = 64  # Width of a token.
    blocks: int = 4  # How many times the tokens are mixed.
    head: str = "sparse_spl"  # Or "spl" or "independent", on top of a linear readout; or "linear" for that alone.
    head_units: int = 16  # Width of each joint's hidden layer in SPL.
    span: int | None = None  # Frames in one pass, by default the spec's horizon. Longer forecasts slide the window.
    intervals: int = 20  # Past velocities that a token sees.
    terms: int = 8  # Cosines that make up a future velocity.
    filters: int = 4  # Gated linear filters of past velocities.

    rest_noise: float = 0.1  # In training, shift each joint's pose for a whole window, by this many radians on average.
    shake: float = 0.0  # The share of training windows to which quick oscillations are added.
    jitter: float = 0.0  # In half of the training seeds, add white noise with a deviation of up to this many radians.
    without_path: float = 0.15  # The share of training windows that hide the root's path.
    balance: float = 0.0  # Weigh each window's loss by how fast its seed moves, to the power of minus this.

    algorithm: str = "muon"
    learning_rate: float = 4e-3
    schedule: str = "cosine"
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_counts("units", "blocks", "span", "intervals", "terms", "filters")


def displacement_basis(
    span: int, terms: int, fps: float, warp: float = _TIME_WARP, fading: float = _FADING
) -> np.ndarray:
    """How far each of some cosine velocities, which fade with the lead, has moved by each frame: `(span, terms)`."""
    leads = np.arange(span)[:, None] + 0.5
    velocities = np.cos(np.pi * np.arange(terms) * (leads / span) ** warp) / (1 + fading * leads / fps)
    return (velocities.cumsum(axis=0) / fps).astype("float32")


@keras.saving.register_keras_serializable(package="spl_tf")
class FastSpl(Forecaster):
    """Predicts `span` frames in one pass, as turns from the last pose. It takes no statistics from the data.

    Args:
        spec: The skeleton, frame rate and window.
        **kwargs: Fields of `FastSplSettings`.
    """

    settings_class = FastSplSettings
    settings: FastSplSettings
    xla_on_cpu = True
    recipe: ClassVar[dict[str, Any]] = {"steps": 6000, "mirror": True, "reverse": 0.0, "speed": 1.4}

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        settings = self.settings
        self.span = settings.span or spec.horizon
        terms = min(settings.terms, self.span)
        self.body = Body(spec, settings.intervals)
        self.basis = displacement_basis(self.span, terms, spec.fps)
        self.network = Network(
            self.body.parents,
            terms=terms,
            units=settings.units,
            blocks=settings.blocks,
            filters=settings.filters,
            head=settings.head,
            head_units=settings.head_units,
        )
        self.seeds = keras.random.SeedGenerator()
        self._predict(self.body.observe(ops.zeros((1, spec.seed_frames, spec.joints, 3))), 0.0, self.basis)

    @property
    def training_horizon(self) -> int:
        return self.span

    def _predict(self, observed: Observation, has_path: Any, basis: np.ndarray) -> tuple[Tensor, Tensor]:
        flags = self.body.is_root[:, None, None] * (has_path + ops.zeros_like(observed.last[:, 0, 0]))[:, None]
        turning, spin = self.network(observed, flags)
        return self.body.move(observed, turning, spin, basis)

    def _one_pass(self, window: Frames) -> Frames:
        spec, has_path = self.spec, ROOT_POSITIONS in window
        observed = self.body.observe(window[ROTATIONS], window.get(ROOT_POSITIONS))
        quats, path = self._predict(observed, float(has_path), self.basis)
        turns_root = spec.root in spec.modelled or (has_path and not spec.holds_root)
        tokens = slice(0 if turns_root else 1, None)
        predicted = ops.transpose(g.quat_to_rotvec(quats[tokens]), (2, 1, 0, 3))
        future = {ROTATIONS: self.with_joints(window[ROTATIONS][:, -1:], predicted, self.body.joints[tokens])}
        if has_path:
            future[ROOT_POSITIONS] = window[ROOT_POSITIONS][:, -1:] + path
        return future

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        return slide(self._one_pass, {name: seed[name] for name in self.reads if name in seed}, horizon, self.span)

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        """The per-joint loss on rotations, plus that on positions through forward kinematics, plus the root's."""
        settings = self.settings
        frames = thinning(min(self.span, future[ROTATIONS].shape[1]) - 1, _LOSS_FRAMES - 1)
        past, true = perturb(
            seed[ROTATIONS],
            future[ROTATIONS],
            self.spec,
            self.body.joints[1:],
            self.seeds,
            rest_noise=settings.rest_noise,
            shake=settings.shake,
            jitter=settings.jitter,
        )
        past_path = seed.get(ROOT_POSITIONS) if ROOT_POSITIONS in future else None
        observed, has_path = self._observe_in_part(past, past_path)
        quats, path = self._predict(observed, has_path, self.basis[frames])

        loss = self._pose_loss(observed, quats, ops.take(true, frames.tolist(), axis=1))
        if past_path is not None:
            miss = past_path[:, -1:] + path - ops.take(future[ROOT_POSITIONS], frames.tolist(), axis=1)
            loss += _ROOT_WEIGHT / self.body.size * ops.transpose(norm(miss)) * has_path
        if settings.balance and len(self.body.joints) > 1:
            pace = ops.mean(ops.abs(observed.spin[1:, :, :_PACE_INTERVALS]), axis=(0, 1, 2))
            loss *= (_USUAL_PACE / (_CALM_PACE + pace)) ** settings.balance
        weights = (frames + 1).astype("float32")[:, None] ** -0.5  # Early errors are small, but count too.
        return ops.sum(loss * (weights / weights.sum()), axis=0)

    def _observe_in_part(self, rotations: Tensor, path: Tensor) -> tuple[Observation, Tensor]:
        """Hides the root's path in some windows, and in fewer its turning too. Also gives 1 where the path stayed."""
        draw = keras.random.uniform(ops.shape(rotations)[:1], seed=self.seeds)
        has_path = ops.cast(draw >= self.settings.without_path, "float32") * float(path is not None)
        observed = self.body.observe(rotations, None if path is None else path * has_path[:, None, None])
        hidden = self.body.is_root[:, None, None, None] * ops.cast(draw < _WITHOUT_ROOT, "float32")
        return observed._replace(turning=observed.turning * (1 - hidden)), has_path

    def _pose_loss(self, observed: Observation, quats: Tensor, true: Tensor) -> Tensor:
        """The angles and the distances between predicted quaternions and true rotation vectors: `(frames, batch)`."""
        body = self.body
        target = quaternions(ops.take(true, body.joints, axis=2))
        x, y, z, _ = ops.unstack(g.quat_multiply(g.quat_conjugate(target), quats), axis=-1)
        angles = 2 * ops.sqrt(x * x + y * y + z * z + _SMOOTHING)
        misses = body.places(observed, quats) - body.places(observed, target)
        distances = ops.sqrt(ops.sum(ops.square(misses), axis=1) + _SMOOTHING)
        shares = np.where(body.is_root, _ROOT_WEIGHT, 1 / max(len(body.joints) - 1, 1)).astype("float32")
        return ops.sum(shares[:, None, None] * angles, axis=0) + _POSITION_WEIGHT * ops.mean(distances, axis=0)
