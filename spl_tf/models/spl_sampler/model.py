"""The `spl_sampler` forecaster and its loss."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from spl_tf.errors import SplError
from spl_tf.fields import NOISE, ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization
from spl_tf.models.core.sliding import slide
from spl_tf.models.fast_spl.model import displacement_basis
from spl_tf.models.spl_sampler.bones import Bones, Vector, length
from spl_tf.models.spl_sampler.network import Context, Decoder, Encoder
from spl_tf.specs import Spec

_INTERVALS = 10  # Past velocities that a token sees.
_TIME_WARP = 0.75  # The basis follows the lead to this power, so it is finer at the start.
_LOSS_FRAMES = 8  # Futures are smooth, so each step reads only the last frame and a few random ones.
# The best of a random two thirds of the draws is the best, second or third of all with these chances. Weighing all
# three gives about the same loss with a steadier gradient.
_RANK_WEIGHTS = (0.68, 0.24, 0.08)
_PACE_DRAWS = 4
_CENTRE_WEIGHT = 0.1  # Of the forecast without noise.
_TWIST_WEIGHT, _TRAVEL_WEIGHT = 0.05, 0.05  # Of what the points cannot show: twist about a bone, and the root's path.
_STILL = 1e-4  # The square of a speed, in body sizes a second, below which its direction hardly counts.


@dataclasses.dataclass(frozen=True)
class SplSamplerSettings(Optimization):
    """The options of `spl_sampler`."""

    units: int = 64  # Width of a token.
    blocks: int = 3  # How many times the tokens are mixed.
    width: int = 128  # Of the decoder.
    depth: int = 2  # Its residual blocks.
    noise_size: int = 16  # Random numbers that pick a future.
    terms: int = 14  # Cosines that make up a future velocity.
    proposals: int = 3  # Ways to turn that each token offers to the samples.
    points: Sequence[int] | None = None  # The joints whose places are seen and learnt; by default all.

    draws: int = 48  # The loss takes the best few of so many.
    ending: float = 0.3  # The weight of the best last frame, against the best whole future.
    pace: float = 0.35  # The weight, in seconds, of the energy score of the points' speeds.
    rest_noise: float = 0.08  # In training, shift each joint's pose for a whole window, by about this many radians.
    dropout: float = 0.2  # Of the tokens, before they are pooled.

    algorithm: str = "muon"
    learning_rate: float = 6e-3
    schedule: str = "cosine"
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_counts("units", "blocks", "width", "depth", "noise_size", "terms", "proposals")
        if self.draws < len(_RANK_WEIGHTS):
            raise SplError(f"`draws` must be at least {len(_RANK_WEIGHTS)}, but is {self.draws}.")
        if min(self.ending, self.pace, self.rest_noise) < 0 or not 0 <= self.dropout < 1:
            raise SplError(f"The loss weights and `rest_noise` must be 0 or more, and `dropout` under 1: {self}.")


def _distance(a: Vector, b: Vector) -> Tensor:
    """The root mean square over the first axis, which holds the points."""
    return ops.sqrt(ops.mean(sum(ops.square(one - other) for one, other in zip(a, b)), axis=0) + 1e-10)


def _cut(x: Vector, index: Any) -> Vector:
    return [part[index] for part in x]


def _over_time(values: Tensor) -> Tensor:
    """The mean over a span, from values at `_random_leads`. The last is not random, so it is left out."""
    return ops.mean(values[:-1], axis=0)


def _best(noise: Tensor, errors: Tensor) -> Tensor:
    """The draws of `noise` `(draws, batch, size)` with the least `errors` `(draws, batch)`, the best first."""
    _, order = ops.top_k(-ops.transpose(errors), len(_RANK_WEIGHTS))
    return ops.einsum("brd,dbs->rbs", ops.one_hot(order, noise.shape[0]), noise)


def _pace_score(drawn: Vector, true: Vector, fps: float) -> Tensor:
    """The energy score of each point's speed, `(batch,)`. It is least when drawn speeds are spread as true ones are.

    The points are `(points, frames, samples, batch)`: first at some leads, and then one frame before each.
    """

    def speeds(points: Vector) -> Tensor:
        halves = (ops.split(part, 2, axis=1) for part in points)
        return length([fps * (now - before) for now, before in halves], _STILL)

    own = speeds(drawn)
    return ops.mean(ops.abs(own - speeds(true)) - ops.abs(own - ops.roll(own, 1, axis=2)) / 2, axis=(0, 1, 2))


@keras.saving.register_keras_serializable(package="spl_tf")
class SplSampler(Forecaster):
    """Turns each row of standard normal "noise" into one future. Without noise it gives a central forecast.

    Args:
        spec: The skeleton, frame rate and window. One pass covers its horizon.
        **kwargs: Fields of `SplSamplerSettings`.
    """

    settings_class = SplSamplerSettings
    settings: SplSamplerSettings
    reads = (ROTATIONS, ROOT_POSITIONS, NOISE)
    xla_on_cpu = True
    zero_if_missing = (NOISE,)
    recipe: ClassVar[dict[str, Any]] = {"steps": 3000, "mirror": True, "reverse": 0.0, "speed": 1.25}

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        settings = self.settings
        self.noise_size = settings.noise_size
        self.bones = Bones(spec, settings.points, _INTERVALS)
        tokens, terms = len(self.bones.joints), min(settings.terms, spec.horizon)
        basis = displacement_basis(spec.horizon, terms, spec.fps, warp=_TIME_WARP, fading=0.0)
        self.basis = np.pad(basis, ((1, 0), (0, 0)))  # By lead, where 0 is the seed's last frame.
        self.encoder = Encoder(tokens, settings.units, settings.blocks, settings.width, terms, settings.proposals)
        self.decoder = Decoder(tokens, settings.width, settings.depth, terms, settings.proposals)
        self.seeds = keras.random.SeedGenerator()
        self._one_pass({ROTATIONS: ops.zeros((1, spec.seed_frames, spec.joints, 3))})

    def _read(self, seed: Frames, name: str, future: Frames | None = None, leads: Tensor = None) -> Tensor:
        """A field at the seed's frames that the network sees, and then at `leads`, where 0 is the seed's last."""
        past = ops.take(seed[name], self.bones.frames, axis=1)
        if future is None:
            return past
        onwards = ops.concatenate([past[:, :1], future[name]], axis=1)
        return ops.concatenate([past, ops.take(onwards, leads, axis=1)], axis=1)

    def _encode(self, bones: Vector, path: Vector | None, kept: Tensor = None) -> Context:
        seen = len(self.bones.frames)
        observed = self.bones.observe(_cut(bones, np.s_[:, :seen]))
        if path is None:
            return self.encoder(observed, ops.zeros_like(observed.speed[0]), kept)
        return self.encoder(observed, self.bones.root_velocity(_cut(path, np.s_[:seen])), kept)

    def _one_pass(self, window: Frames) -> Frames:
        spec, body, has_path = self.spec, self.bones, ROOT_POSITIONS in window
        axes, facing = body.axes(self._read(window, ROTATIONS))
        path = body.in_facing(self._read(window, ROOT_POSITIONS), facing) if has_path else None
        last = window[ROTATIONS][:, -1:]
        noise = window[NOISE] if NOISE in window else ops.zeros_like(last[:, 0, 0, :1]) * ops.zeros((self.noise_size,))
        context = self._encode(body.bones(axes), path)
        moves = self.decoder(context, ops.reshape(noise, (1, -1, self.noise_size)), self.basis[1:])
        turns_root = spec.root in spec.modelled or (has_path and not spec.holds_root)
        tokens = slice(0 if turns_root else 1, None)
        rotations = body.moved_rotations(last, axes, moves)[:, :, tokens]
        future = {ROTATIONS: self.with_joints(last, rotations, body.joints[tokens])}
        if has_path:
            future[ROOT_POSITIONS] = window[ROOT_POSITIONS][:, -1:] + body.moved_root(facing, moves)
        return future

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        if NOISE in seed and tuple(seed[NOISE].shape[1:]) != (self.noise_size,):
            raise SplError(f"The noise must have shape (batch, {self.noise_size}), but has {tuple(seed[NOISE].shape)}.")
        window = {name: seed[name] for name in self.reads if name in seed}
        return slide(self._one_pass, window, horizon, self.spec.horizon)

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        """The error of the best of many draws, plus a score that holds all draws to the data's pace.

        The forecast without noise is trained beside them, to be near the truth on average.
        """
        settings, body = self.settings, self.bones
        batch, seen = ops.shape(seed[ROTATIONS])[0], len(body.frames)
        leads = self._random_leads(min(self.spec.horizon, future[ROTATIONS].shape[1]))
        with_earlier = ops.concatenate([leads, leads - 1])  # A speed needs the frame before each lead too.
        axes, facing = body.axes(self._read(seed, ROTATIONS, future, with_earlier), self._rest_shift(batch))
        places = ops.zeros((batch, seen + leads.shape[0], 3))  # Without a path, the root learns to stand still.
        if ROOT_POSITIONS in seed and ROOT_POSITIONS in future:
            places = self._read(seed, ROOT_POSITIONS, future, leads)
        path = body.in_facing(places, facing)
        bones, pointers = body.bones(axes), body.pointers(axes)
        every_token = ops.ones((len(body.joints), batch, settings.units))
        context = self._encode(bones, path, keras.random.dropout(every_token, settings.dropout, seed=self.seeds))
        last, points = _cut(bones, np.s_[:, 0]), body.points(bones)
        ahead = slice(seen, seen + leads.shape[0])
        true, basis = _cut(points, np.s_[:, ahead, None]), ops.take(self.basis, leads, axis=0)

        # Only a few draws get a gradient, so all are first tried without one, and those few are run again.
        noise = self._draw(settings.draws, batch)
        tried = _distance(body.moved_points(last, self.decoder(context, noise, basis)), true)
        chosen = [_best(noise, _over_time(tried)), _best(noise, tried[-1]), ops.zeros_like(noise[:1])]
        moves = self.decoder(context, ops.concatenate(chosen), basis)
        misses = _distance(body.moved_points(last, moves), true)
        moved_pointers = body.moved_pointers(_cut(pointers, np.s_[:, 0]), moves)
        whole = misses + _TWIST_WEIGHT * _distance(moved_pointers, _cut(pointers, np.s_[:, ahead, None]))
        whole += _TRAVEL_WEIGHT * length([own - part[ahead, None] for own, part in zip(moves.travel, path)])
        whole, kept = _over_time(whole), len(_RANK_WEIGHTS)
        best = sum(
            weight * (whole[rank] + settings.ending * misses[-1, kept + rank])
            for rank, weight in enumerate(_RANK_WEIGHTS)
        )

        plain = self.decoder(context, self._draw(_PACE_DRAWS, batch), ops.take(self.basis, with_earlier, axis=0))
        pace = _pace_score(body.moved_points(last, plain), _cut(points, np.s_[:, seen:, None]), self.spec.fps)
        return best + _CENTRE_WEIGHT * whole[-1] + settings.pace * pace

    def _draw(self, samples: int, batch: Any) -> Tensor:
        return keras.random.normal((samples, batch, self.noise_size), seed=self.seeds)

    def _random_leads(self, span: int) -> Tensor:
        """One lead from each of some equal parts of 1 to `span`, and then `span` itself."""
        parts = min(_LOSS_FRAMES, span + 1) - 1
        places = (ops.arange(parts, dtype="float32") + keras.random.uniform((parts,), seed=self.seeds)) * (span / parts)
        return ops.concatenate([ops.minimum(1 + ops.cast(places, "int32"), span), ops.full((1,), span, "int32")])

    def _rest_shift(self, batch: Any) -> Tensor:
        """A random turn of each joint below the root, which stands in for another person's posture."""
        spec = self.spec
        below_root = np.isin(range(spec.joints), self.bones.joints[1:]).astype("float32")[:, None]
        amount = 2 * self.settings.rest_noise * keras.random.uniform((batch, 1, 1, 1), seed=self.seeds)
        return amount * below_root * keras.random.normal((batch, 1, spec.joints, 3), seed=self.seeds)
