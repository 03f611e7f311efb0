"""The `fast_spl` forecaster and its loss."""

from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor, norm
from spl_tf.layers.loops import scan
from spl_tf.models.fast_spl.body import Body, Observation, quaternions, thinning
from spl_tf.models.fast_spl.network import Network
from spl_tf.models.fast_spl.perturb import perturb
from spl_tf.models.forecaster import Forecaster
from spl_tf.models.inputs import Frames
from spl_tf.specs import Spec

_ROOT_WEIGHT = 0.1
_LOSS_FRAMES = 12  # Forecasts are smooth, so the loss need not pay for every frame of a long span.
_WITHOUT_ROOT = 0.05  # The share of training windows that hide the root's turning too, since users may not have it.
_CALM_PACE, _USUAL_PACE = 0.1, 0.8  # In radians a second.
_PACE_INTERVALS = 20


@keras.saving.register_keras_serializable(package="spl_tf")
class FastSpl(Forecaster):
    """Predicts `span` frames in one pass, as turns from the last pose. It takes no statistics from the data.

    Args:
        spec: The skeleton, frame rate and window.
        units: Width of a token.
        blocks: How many times the tokens are mixed.
        head: "sparse_spl", "spl" or "independent", on top of a linear readout; or "linear" for that alone.
        head_units: Width of each joint's hidden layer in SPL.
        span: Frames in one pass, by default the spec's horizon. Longer forecasts slide the window.
        intervals: Past velocities that a token sees.
        terms: Cosines that make up a future velocity.
        filters: Gated linear filters of past velocities.
        rest_noise: In training, shift each joint's pose for a whole window, by this many radians on average.
        shake: The share of training windows to which quick oscillations are added.
        jitter: In half of the training seeds, add white noise with a deviation of up to this many radians.
        without_path: The share of training windows that hide the root's path.
        balance: Weigh each window's loss by how fast its seed moves, to the power of minus this.
    """

    options = (
        *("units", "blocks", "head", "head_units", "span", "intervals", "terms", "filters"),
        *("rest_noise", "shake", "jitter", "without_path", "balance"),
    )
    xla_on_cpu = True
    recipe: ClassVar[dict[str, Any]] = {"steps": 6000, "mirror": True, "reverse": 0.0, "speed": 1.4}

    def __init__(
        self,
        spec: Spec,
        units: int = 64,
        blocks: int = 4,
        head: str = "sparse_spl",
        head_units: int = 16,
        span: int | None = None,
        intervals: int = 20,
        terms: int = 8,
        filters: int = 4,
        rest_noise: float = 0.1,
        shake: float = 0.0,
        jitter: float = 0.0,
        without_path: float = 0.15,
        balance: float = 0.0,
        **kwargs: Any,
    ) -> None:
        defaults: dict[str, Any] = {
            "algorithm": "muon",
            "learning_rate": 4e-3,
            "schedule": "cosine",
            "weight_decay": 0.1,
        }
        super().__init__(spec, **defaults | kwargs)
        self.units, self.blocks, self.head, self.head_units = units, blocks, head, head_units
        self.span, self.intervals, self.terms, self.filters = span or spec.horizon, intervals, terms, filters
        self.rest_noise, self.shake, self.jitter = rest_noise, shake, jitter
        self.without_path, self.balance = without_path, balance
        for name in ("units", "blocks", "span", "intervals", "terms", "filters"):
            if getattr(self, name) < 1:
                raise SplError(f"`{name}` must be positive, but is {getattr(self, name)}.")

        self.body = Body(spec, intervals)
        # Cosines in a warped time that is finer at the start, fading with the lead, and summed into displacements.
        middles, terms = np.arange(self.span)[:, None] + 0.5, min(terms, self.span)
        velocities = np.cos(np.pi * np.arange(terms) * (middles / self.span) ** 0.6) / (1 + 2 * middles / spec.fps)
        self.basis = (velocities.cumsum(axis=0) / spec.fps).astype("float32")
        self.network = Network(self.body.parents, terms, units, blocks, filters, head, head_units)
        self.seeds = keras.random.SeedGenerator()
        self._predict(self.body.observe(ops.zeros((1, spec.seed_frames, spec.joints, 3))), 0.0, self.basis)

    @property
    def training_horizon(self) -> int:
        return self.span

    def _predict(self, seen: Observation, has_path: Any, basis: np.ndarray) -> tuple[Tensor, Tensor]:
        flags = self.body.is_root[:, None, None] * (has_path + ops.zeros_like(seen.last[:, 0, 0]))[:, None]
        turning, spin = self.network(seen, flags)
        return self.body.move(seen, turning, spin, basis)

    def _one_pass(self, rotations: Tensor, root_positions: Tensor = None) -> list[Tensor]:
        has_path = root_positions is not None
        quats, path = self._predict(self.body.observe(rotations, root_positions), float(has_path), self.basis)
        first = 0 if has_path or self.spec.root in self.spec.modelled else 1
        ours = ops.transpose(g.quat_to_rotvec(quats[first:]), (2, 1, 0, 3))
        future = self.with_joints(rotations[:, -1:], ours, self.body.joints[first:])
        return [future, root_positions[:, -1:] + path] if has_path else [future]

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        def slide(window: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            future = self._one_pass(*window)
            return [ops.concatenate(pair, axis=1)[:, self.span :] for pair in zip(window, future)], future

        keys = [key for key in ("rotations", "root_positions") if key in seed]
        passes = (horizon + self.span - 1) // self.span
        _, parts = scan(slide, [seed[key] for key in keys], [ops.zeros((passes,))])
        return {
            key: ops.reshape(ops.swapaxes(part, 0, 1), (-1, passes * self.span, *part.shape[3:]))[:, :horizon]
            for key, part in zip(keys, parts)
        }

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        """The per-joint loss on rotations, plus that on positions through forward kinematics, plus the root's."""
        body, frames = self.body, thinning(min(self.span, future["rotations"].shape[1]) - 1, _LOSS_FRAMES - 1)
        amounts = self.rest_noise, self.shake, self.jitter
        past, true = perturb(seed["rotations"], future["rotations"], body, self.seeds, *amounts)
        draw = keras.random.uniform(ops.shape(past)[:1], seed=self.seeds)
        with_path = "root_positions" in seed and "root_positions" in future
        has_path = ops.cast(draw >= self.without_path, "float32") * float(with_path)
        seen = body.observe(past, seed["root_positions"] * has_path[:, None, None] if with_path else None)
        hidden = body.is_root[:, None, None, None] * ops.cast(draw < _WITHOUT_ROOT, "float32")
        quats, path = self._predict(seen._replace(turning=seen.turning * (1 - hidden)), has_path, self.basis[frames])

        target = quaternions(ops.take(ops.take(true, frames.tolist(), axis=1), body.joints, axis=2))
        x, y, z, _ = ops.unstack(g.quat_multiply(g.quat_conjugate(target), quats), axis=-1)
        angles = 2 * ops.sqrt(x * x + y * y + z * z + 1e-10)
        distances = ops.sqrt(ops.sum(ops.square(body.places(seen, quats) - body.places(seen, target)), axis=1) + 1e-10)
        shares = np.where(body.is_root, _ROOT_WEIGHT, 1 / max(len(body.joints) - 1, 1)).astype("float32")
        loss = ops.sum(shares[:, None, None] * angles, axis=0) + 2 * ops.mean(distances, axis=0)
        if with_path:
            miss = seed["root_positions"][:, -1:] + path - ops.take(future["root_positions"], frames.tolist(), axis=1)
            loss += _ROOT_WEIGHT / body.size * ops.transpose(norm(miss)) * has_path
        if self.balance:
            pace = ops.mean(ops.abs(seen.spin[1:, :, :_PACE_INTERVALS]), axis=(0, 1, 2))
            loss *= (_USUAL_PACE / (_CALM_PACE + pace)) ** self.balance
        weights = (frames + 1).astype("float32")[:, None] ** -0.5  # Early errors are small, but count too.
        return ops.sum(loss * (weights / weights.sum()), axis=0)
