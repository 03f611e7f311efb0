"""`any_spl`'s forecast for a window's fields, on NumPy arrays or on tensors."""

import math
from typing import Any

import numpy as np

from spl_tf.fields import NOISE, POSITIONS, RADIUS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor, indicator, namespace
from spl_tf.models.any_spl import curves, history, network, placing
from spl_tf.models.any_spl.body import body_of
from spl_tf.models.any_spl.posing import Expected, LastPoints, LastPose
from spl_tf.models.any_spl.view import Tree, View, observe
from spl_tf.models.core.sliding import slide
from spl_tf.specs import Spec

_STEP_SECONDS = 0.4
_STRAYING = 0.2  # Later passes stray from the first pass's curve. The radius grows by the passes to this power.
_RADIUS_PER_REACH = 2.0  # How a fingertip's radius grows from its wrist's, for each body size between them.


def fields_of(spec: Spec) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What `any_spl` reads and what it writes."""
    if spec.pose == POSITIONS:
        return (POSITIONS, SEEN, NOISE), (POSITIONS, RADIUS)
    return (ROTATIONS, ROOT_POSITIONS, NOISE), (ROTATIONS, ROOT_POSITIONS, RADIUS)


def forecast_at(net: network.Network, spec: Spec, seed: Frames, ages: Tensor, leads: Tensor) -> Frames:
    """One pass: the forecast and its "radius" at `leads` `(batch or 1, leads)`, in seconds up to `curves.SPAN`.

    `seed` holds any frames, oldest first, and `ages` `(batch or 1, frames)` has their seconds before the last. With
    "noise" the result is a sampled future. One seed with several rows of noise gives one future for each.
    """
    body, origin = body_of(spec), placing.origin_of(spec, seed)
    placed = placing.place(spec, seed, origin)
    past = history.read(history.Seed(ages, *placing.of_tokens(spec, placed, placed)))
    view = observe(past, body.token_tree)
    expected = _expect(net, view, body.token_tree, leads, seed.get(NOISE))
    last: LastPoints | LastPose = (
        LastPoints.of(spec, seed, view, origin)
        if spec.pose == POSITIONS
        else LastPose.of(spec, seed, placed, past, view, origin)
    )
    xp = namespace(expected.radius)
    radius = xp.take(expected.radius, body.token_of, axis=1) * (
        last.size + _RADIUS_PER_REACH * body.reach[:, None, None]
    )
    future = last.continued(spec, expected) | {RADIUS: xp.swapaxes(radius, 1, 2)}
    return {name: values for name, values in future.items() if name != ROOT_POSITIONS or name in seed}


def forecast_frames(net: network.Network, spec: Spec, seed: Frames, horizon: Any) -> Frames:
    """The forecast for `horizon` frames, an int or a scalar tensor.

    One pass fades towards a mean pose. So every `_STEP_SECONDS` the model goes on from its own forecast, which keeps a
    gait going.
    """
    xp, span = namespace(seed[spec.pose]), math.ceil(_STEP_SECONDS * spec.fps - 1e-3)
    seed = {name: seed[name] for name in fields_of(spec)[0] if name in seed}

    def one_pass(window: Frames, frames: int) -> Frames:
        leads = np.minimum(np.arange(1, frames + 1) / spec.fps, curves.SPAN).astype(np.float32)
        return forecast_at(net, spec, placing.frames_read(spec, window), body_of(spec).ages, leads[None])

    if isinstance(horizon, int) and horizon <= span:
        return one_pass(seed, horizon)
    # A later pass takes the earlier forecast for the truth, so its radius would be too small.
    covered = max(math.floor(curves.SPAN * spec.fps), span)
    frames = xp.arange(horizon)
    radius = xp.take(one_pass(seed, covered)[RADIUS], xp.minimum(frames, covered - 1), axis=1)
    counts = xp.cumsum(indicator(frames >= 0))[:, None, None]
    radius = radius * xp.maximum(counts / covered, 1.0) * xp.clip(counts / span, 1.0, covered / span) ** _STRAYING
    if xp is np and NOISE in seed:
        seed = {name: np.broadcast_to(values, (len(seed[NOISE]), *values.shape[1:])) for name, values in seed.items()}
    return slide(lambda window: one_pass(window, span), seed, horizon, span) | {RADIUS: radius}


def _expect(net: network.Network, view: View, tree: Tree, leads: Tensor, noise: Tensor) -> Expected:
    xp, tokens = namespace(view.features), network.encode(net, view)
    forecast = network.predict(net, tokens, view, tree)
    radius = xp.exp(curves.log_radii(forecast.radius + net.weights["calibration"], leads))
    if noise is not None:
        moves, turns = network.sample(net, tokens, view, tree, forecast, noise[:, None])
        forecast = forecast._replace(moves=moves[:, :, 0], turns=turns[:, :, 0])
        radius = radius + xp.zeros_like(noise[:, :1, None, None])
    moves = view.to_world(curves.displacements(forecast.moves, leads, forecast.grip))
    turns = view.to_world(curves.displacements(forecast.turns, leads))
    return Expected(*(xp.swapaxes(values, 2, 3) for values in (moves, turns, radius)))
