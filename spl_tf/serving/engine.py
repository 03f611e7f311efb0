"""What a `Stream` does, as one function without loops or branches, so that a game engine can run its ONNX graph.

It takes one person's raw frames, and runs on NumPy arrays or on tensors. docs/engines.md lists its inputs.
"""

from collections.abc import Callable

import numpy as np

from spl_tf import geometry as g
from spl_tf import limits, rigs
from spl_tf.fields import NOISE, POSITIONS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor, dot, indicator, namespace
from spl_tf.models.any_spl import curves, history
from spl_tf.models.any_spl.network import Network
from spl_tf.models.any_spl.window import forecast_at
from spl_tf.serving.binding import SEED_SECONDS
from spl_tf.specs import Spec

AGES, LEAD = "ages_ms", "lead_ms"
_SAME_SECONDS = 5e-4  # Of two frames that are closer than this, the newer one counts.
_CLOCK_SECONDS = 1e-3  # Clocks round, so a frame may be this much short of a lag and still stand for it.
_LONG_AGO = 1000.0  # Seconds. The model takes no notice of a frame that is so old.
_SLOTS = np.arange(len(history.LAGS), dtype=np.float32)  # One for each frame that the model reads.
_UP_TO = np.tri(len(_SLOTS), dtype=np.float32)[::-1]
_REMOTENESS = np.abs(_SLOTS[:, None] - _SLOTS - 0.25)  # Between two slots. The offset breaks ties.


def shapes_of(given: Frames) -> dict[str, tuple[int | None, ...]]:
    """The shapes of these inputs, with the number of frames left open."""
    return {name: (*v.shape,) if name in (LEAD, NOISE) else (None, *v.shape[1:]) for name, v in given.items()}


def forecast_from_frames(net: Network, spec: Spec, given: Frames) -> Frames:
    """The pose, the root's position and each joint's radii, `lead_ms` from now. They are NaN if nothing was seen."""
    xp = namespace(*given.values())
    is_known = _finite(given[AGES][:, None])
    if spec.pose == ROTATIONS:  # A frame without any rotation is as good as none.
        is_known = is_known * xp.max(_are_rotations(given[ROTATIONS]), axis=1)
    ages = xp.where(is_known > 0, given[AGES] / 1000, limits.MAX_MAGNITUDE)
    newest = xp.min(ages)
    frames, ages = _frames_to_read(ages - newest)
    seed = {name: xp.take(given[name], frames, axis=0) for name in (spec.pose, ROOT_POSITIONS) if name in given}
    lead = xp.clip(given[LEAD] / 1000 + newest, 0.0, curves.SPAN)

    def forecast(window: Frames) -> Frames:
        window = window | {name: values for name, values in given.items() if name == NOISE}
        future = forecast_at(net, spec, {name: values[None] for name, values in window.items()}, ages[None], lead[None])
        return {name: values[0, 0] for name, values in future.items()}

    any_seen = xp.max(is_known)
    if spec.pose == ROTATIONS:
        future = _from_rotations(forecast, spec, seed[ROTATIONS], seed[ROOT_POSITIONS])
    else:
        seen = _finite(seed[POSITIONS]) * indicator(ages < _LONG_AGO)[:, None]
        future, any_seen = _from_points(forecast, spec, seed[POSITIONS], seen), any_seen * xp.max(seen)
    return {name: xp.where(any_seen > 0, values, np.nan) for name, values in future.items()}


def _frames_to_read(ages: Tensor) -> tuple[Tensor, Tensor]:
    """`history.frames_to_read` for frames at any times and in any order: their indices and ages, oldest first.

    Where there are too few, the oldest is repeated with ages of `_LONG_AGO` and more.
    """
    xp = namespace(ages)
    order, gaps = xp.arange(xp.shape(ages)[0]), ages[:, None] - ages[None]
    is_newer = indicator(gaps > 0) + indicator(xp.equal(gaps, 0.0)) * indicator(order[:, None] < order[None])
    is_replaced = xp.max(is_newer * indicator(gaps < _SAME_SECONDS), axis=1)
    usable = (1 - is_replaced) * indicator(ages < SEED_SECONDS - _CLOCK_SECONDS)
    ranks = xp.sum(is_newer * usable, axis=1)

    wanted = xp.sum(usable * indicator(ages < history.LAGS[:, None] - _CLOCK_SECONDS), axis=1)
    wanted = xp.max((wanted - _SLOTS) * _UP_TO, axis=1) + _SLOTS[::-1]
    exists = indicator(wanted < xp.sum(usable))
    wanted = xp.minimum(wanted, xp.max(wanted * exists))
    frames = xp.sum(xp.where(indicator(xp.equal(wanted[:, None], ranks)) * usable > 0, order, 0), axis=1)
    return frames, xp.where(exists > 0, xp.take(ages, frames, axis=0), _LONG_AGO + _SLOTS[::-1])


def _from_rotations(forecast: Callable[[Frames], Frames], spec: Spec, quats: Tensor, path: Tensor) -> Frames:
    quats = _filled(quats, _are_rotations(quats))
    path = _filled(path[:, None], _finite(path)[:, None])[:, 0]
    rotations = g.quat_to_rotvec(quats)
    rotations = rigs.fold_into_root(rotations, spec.skeleton.parents, spec.root, held=rotations[-1])
    future = forecast({ROTATIONS: rotations, ROOT_POSITIONS: path})
    posed = g.rotvec_to_quat(future[ROTATIONS])
    return future | {ROTATIONS: posed * (1 - 2 * indicator(dot(posed, quats[-1]) < 0))}


def _from_points(forecast: Callable[[Frames], Frames], spec: Spec, points: Tensor, seen: Tensor) -> Frames:
    xp = namespace(points)
    points = xp.where(seen[..., None] > 0, points, 0.0)
    # Far from the world's origin, float32 would lose small motions.
    origin = xp.sum(points, axis=(0, 1)) / xp.maximum(xp.sum(seen), 1.0)
    future = forecast({POSITIONS: points - origin, SEEN: seen})
    places = future[POSITIONS] + origin
    return future | {POSITIONS: places, ROOT_POSITIONS: places[spec.root]}


def _filled(values: Tensor, seen: Tensor) -> Tensor:
    """Gives each of `(slots, joints, size)` that was not `seen` the nearest value that was, or zero if none was."""
    xp = namespace(values)
    remoteness = _REMOTENESS + len(_SLOTS) * (1 - xp.transpose(seen)[:, None])
    nearest = indicator(remoteness <= xp.min(remoteness, axis=-1, keepdims=True))
    return xp.swapaxes(xp.matmul(nearest, xp.swapaxes(xp.where(seen[..., None] > 0, values, 0.0), 0, 1)), 0, 1)


def _finite(vectors: Tensor) -> Tensor:
    """`(..., size)` -> `(...)`: 1 for a vector that holds only numbers, and 0 for the others."""
    xp = namespace(vectors)
    return indicator(xp.sum(xp.abs(vectors), axis=-1) < limits.MAX_MAGNITUDE)


def _are_rotations(quats: Tensor) -> Tensor:
    """As `_finite`. Trackers also send zeros for a joint that they lost."""
    xp = namespace(quats)
    return _finite(quats) * indicator(xp.sum(xp.abs(quats), axis=-1) > 0)
