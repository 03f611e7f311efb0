"""`any_spl`'s forecast for a window's fields, on NumPy arrays or on tensors."""

import math
from typing import Any

import numpy as np

from spl_tf.fields import NOISE, POSITIONS, RADIUS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor, indicator, namespace, pick
from spl_tf.models.any_spl import curves, history, network, placing
from spl_tf.models.any_spl.body import body_of
from spl_tf.models.any_spl.posing import LastPoints, LastPose
from spl_tf.models.core.sliding import Memory, slide_remembering
from spl_tf.specs import Spec

_MOST_RESTORED = 0.2
_STILL_PACE = 0.05  # In sizes a second.
_STRAYING = 0.2  # Later passes stray from the first pass's curve. The radius grows by the passes to this power.
_RADIUS_PER_REACH = 2.0  # How a fingertip's radius grows from its wrist's, for each body size between them.


def fields_of(spec: Spec) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What `any_spl` reads and what it writes."""
    if spec.pose == POSITIONS:
        return (POSITIONS, SEEN, NOISE), (POSITIONS, RADIUS)
    return (ROTATIONS, ROOT_POSITIONS, NOISE), (ROTATIONS, ROOT_POSITIONS, RADIUS)


def frames_of_a_pass(shape: network.Shape, spec: Spec) -> int:
    """After so many frames, a forecast goes on from its own."""
    return math.ceil(shape.pass_seconds * spec.fps - 1e-3)


def forecast_at(net: network.Network, spec: Spec, seed: Frames, ages: Tensor, leads: Tensor) -> Frames:
    """One pass: the forecast and its "radius" at `leads` `(batch or 1, leads)`, in seconds up to `curves.SPAN`.

    `seed` holds any frames, oldest first, and `ages` `(batch or 1, frames)` has their seconds before the last. With
    "noise" that is not all zeros, it is a sampled future. One seed with several rows of noise gives a future for each.
    """
    one = Pass(net, spec, seed, ages)
    return one.future(leads) | {RADIUS: _radius(net, spec, seed, one.likeliest.radius, one.view.size, leads)}


def forecast_frames(net: network.Network, spec: Spec, seed: Frames, horizon: Any) -> Frames:
    """The forecast for `horizon` frames, an int or a scalar tensor.

    One pass fades towards a mean pose. So every `pass_seconds` the model goes on from its own forecast. Each pass
    still loses a little pace, and a walker would come to a stop. So where the seed's motion repeats, a later pass makes
    up for some of the pace that has been lost since.
    """
    xp, ages, span = namespace(seed[spec.pose]), body_of(spec).ages, frames_of_a_pass(net.shape, spec)
    seed = {name: seed[name] for name in fields_of(spec)[0] if name in seed}

    def leads(frames: int) -> np.ndarray:
        return np.minimum(np.arange(1, frames + 1) / spec.fps, curves.SPAN).astype(np.float32)[None]

    if isinstance(horizon, int) and horizon <= span:
        return forecast_at(net, spec, placing.frames_read(spec, seed), ages, leads(horizon))

    def next_frames(window: Frames, memory: Memory) -> tuple[Frames, Memory]:
        one = Pass(net, spec, placing.frames_read(spec, window), ages)
        pace, (is_first, *of_first) = one.view.mean_pace(), memory
        own = [pace, one.view.regularity(), one.view.size, one.likeliest.radius]
        of_first = [xp.where(is_first > 0, now, kept) for now, kept in zip(own, of_first)]
        first_pace, regularity = of_first[:2]
        faded = (first_pace + _STILL_PACE) / (pace + _STILL_PACE) - 1
        future = one.future(leads(span), 1 + regularity * xp.clip(faded, 0.0, _MOST_RESTORED))
        return future, [0 * is_first, *of_first]

    # The first pass is in the loop too, so that an export holds the network once. It fills these in for the others.
    blank = xp.zeros_like(seed[spec.pose][:, 0, 0, 0])
    terms = np.zeros((len(body_of(spec).tokens), len(curves.LEVELS), curves.RADIUS_TERMS), np.float32)
    memory = [xp.ones((), "float32"), blank, blank, blank, blank[:, None, None, None] + terms]
    future, (*_, size, coefficients) = slide_remembering(next_frames, seed, memory, horizon, span)

    # A later pass takes the earlier forecast for the truth, so its radius would be too small.
    covered, frames = max(math.floor(curves.SPAN * spec.fps), span), xp.arange(horizon)
    radius = _radius(net, spec, seed, coefficients, size, leads(covered))
    counts = xp.cumsum(indicator(frames >= 0))[:, None, None]
    growth = xp.maximum(counts / covered, 1.0) * xp.clip(counts / span, 1.0, covered / span) ** _STRAYING
    radius = xp.take(radius, xp.minimum(frames, covered - 1), axis=1) * growth
    return future | {RADIUS: radius}


def _radius(
    net: network.Network, spec: Spec, seed: Frames, coefficients: Tensor, size: Tensor, leads: Tensor
) -> Tensor:
    """`(batch, leads, joints, levels)` in the seed's unit, from a pass's coefficients and its body size."""
    xp, body = namespace(coefficients), body_of(spec)
    of_tokens = xp.exp(curves.log_radii(coefficients, leads, net.weights["calibration"]))
    sizes = size[:, None, None, None] + _RADIUS_PER_REACH * body.reach[:, None, None]
    radius = xp.transpose(pick(of_tokens, body.token_of, axis=1) * sizes, (0, 3, 1, 2))
    return radius + xp.zeros_like(seed[NOISE][:, :1, None, None]) if NOISE in seed else radius


class Pass:
    """The network's reading of a seed, from which the forecast follows for any leads."""

    def __init__(self, net: network.Network, spec: Spec, seed: Frames, ages: Tensor) -> None:
        self.net, self.spec, self.seed, self.body = net, spec, seed, body_of(spec)
        self.origin = placing.origin_of(spec, seed)
        self.placed = placing.place(spec, seed, self.origin, turned=history.TURN_LAGS + 1)
        self.past = history.read(history.Seed(ages, *placing.of_tokens(spec, self.placed, self.placed)))
        self.view, self.tokens, self.likeliest = self.reading = network.read(net, self.past, self.body.token_tree)

    def future(self, leads: Tensor, vigour: Tensor = None) -> Frames:
        """The pose, and the root's path if the seed has one. `vigour` `(batch,)` scales the likeliest motion."""
        spec, seed, view, forecast = self.spec, self.seed, self.view, self.likeliest
        if vigour is not None:
            scale = vigour[:, None, None, None]
            forecast = forecast._replace(moves=scale * forecast.moves, turns=scale * forecast.turns)
        xp, moves, turns = namespace(self.tokens), forecast.moves, forecast.turns
        if NOISE in seed:
            reading = self.reading._replace(likeliest=forecast)
            drawn = network.sample(self.net, reading, self.body.token_tree, seed[NOISE][:, None])
            is_zero = xp.sum(xp.abs(seed[NOISE]), axis=1)[:, None, None, None] <= 0
            moves, turns = (xp.where(is_zero, old, new[:, :, 0]) for old, new in zip((moves, turns), drawn))
        moves = xp.swapaxes(view.to_world(curves.displacements(moves, leads, forecast.grip)), 2, 3)
        if spec.pose == POSITIONS:
            return LastPoints.of(spec, seed, view, self.origin).continued(spec, moves)
        turns = xp.swapaxes(view.to_world(curves.displacements(turns, leads)), 2, 3)
        doubt = xp.exp(2 * curves.log_radii(forecast.radius[:, :, :1], leads)[:, :, 0, :, None])
        last = LastPose.of(spec, seed, self.placed, self.past, view, self.origin)
        return {name: values for name, values in last.continued(spec, moves, turns, doubt).items() if name in seed}
