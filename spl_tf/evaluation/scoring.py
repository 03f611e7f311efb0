"""Scoring a model, or any function, under a protocol."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spl_tf import geometry as g
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.errors import SplError, choose
from spl_tf.evaluation.protocols import Protocol, get_protocol
from spl_tf.evaluation.report import Report, Scores
from spl_tf.geometry.sequences import continue_path
from spl_tf.specs import Spec

Predictor = Callable[[Arrays], Arrays]


def evaluate(
    model: Any,
    data: Dataset,
    protocol: str | None = None,
    split: str = "test",
    batch_size: int = 256,
    returns: str = "rotations",
) -> Report:
    """Scores a model beside zero-velocity.

    Args:
        model: A forecaster, or a function from NumPy seeds `(batch, seed_frames, joints, 3)` to futures
            `(batch, frames, joints, 3)`. It may return rotation matrices `(..., 3, 3)` instead. If it returns too few
            frames of rotations, it is called again on its own forecast.
        data: The dataset.
        protocol: By default the dataset's own.
        split: Which clips.
        batch_size: Windows in one call. It does not change the scores.
        returns: "positions" if the function returns joint positions: in the skeleton's unit, with the root's rotation
            and translation zeroed.
    """
    name, rules = protocol or data.description.protocol, get_protocol(data, protocol)
    if choose({"rotations": False, "positions": True}, returns, "kind of forecast") and not rules.takes_positions:
        raise SplError(f"The {name} protocol scores rotations, so it cannot score joint positions.")
    if batch_size < 1:
        raise SplError(f"`batch_size` must be at least 1, but is {batch_size}.")
    windows = rules.windows(data, split, rules.spec)
    if hasattr(model, "forecast"):
        check_spec(model.spec, data, protocol)
        predictor = _from_model(model, rules.spec, batch_size)
    else:
        predictor = _from_function(model, rules.spec, returns)
    ours, baseline = _score([predictor, _zero_velocity(rules.spec)], rules, windows, batch_size)
    label = getattr(model, "name", getattr(model, "__name__", type(model).__name__))
    left_out = {**data.description.left_out, **windows.left_out}
    return Report(name, rules.horizons_ms, len(windows), ours, baseline, label, data.name, split, left_out)


def check_spec(spec: Spec, data: Dataset, protocol: str | None) -> None:
    """Raises unless a model with `spec` can be scored on `data` under `protocol`."""
    data.stride(spec)
    wanted = get_protocol(data, protocol).spec
    where = f"the {protocol or data.description.protocol} protocol on {data.name}"
    if not np.isclose(spec.fps, wanted.fps, rtol=1e-3):
        raise SplError(f"The model runs at {spec.fps:g} Hz, but {where} is at {wanted.fps:g} Hz.")
    if spec.seed_frames > wanted.seed_frames:
        raise SplError(f"The model reads {spec.seed_frames} seed frames, but {where} gives {wanted.seed_frames}.")


def _from_model(model: Any, spec: Spec, batch_size: int) -> Predictor:
    def predict(seed: Arrays) -> Arrays:
        inputs = {key: seed[key][:, -model.spec.seed_frames :] for key in ("rotations", "root_positions")}
        if model.uses_action and model.spec.actions == spec.actions:
            inputs["action"] = seed["action"]
        return model.forecast(inputs, spec.horizon, batch_size)

    return predict


def _from_function(function: Callable[[np.ndarray], Any], spec: Spec, returns: str) -> Predictor:
    def call(seeds: np.ndarray) -> np.ndarray:
        result = function(seeds.copy())
        future = np.asarray(result[returns] if isinstance(result, Mapping) else result, np.float64)
        if returns == "rotations" and future.shape[2:] == (spec.joints, 3, 3):
            future = g.rotmat_to_rotvec(g.nearest_rotation(future))
        least = 1 if returns == "rotations" else spec.horizon
        if future.shape[:1] + future.shape[2:] != (len(seeds), spec.joints, 3) or future.shape[1] < least:
            expected = (len(seeds), spec.horizon, spec.joints, 3)
            raise SplError(f"The function must return shape {expected}, but returned {future.shape}.")
        return future.astype(np.float32)

    def predict(seed: Arrays) -> Arrays:
        future = call(seed["rotations"])
        while future.shape[1] < spec.horizon:
            window = np.concatenate([seed["rotations"], future], axis=1)[:, -spec.seed_frames :]
            future = np.concatenate([future, call(window)], axis=1)
        return {returns: future[:, : spec.horizon]}

    return predict


def _zero_velocity(spec: Spec) -> Predictor:
    return lambda seed: {
        "rotations": np.repeat(seed["rotations"][:, -1:], spec.horizon, axis=1),
        "root_positions": continue_path(seed["root_positions"], spec.fps, spec.horizon),
    }


def _score(predictors: list[Predictor], rules: Protocol, windows: Windows, batch_size: int) -> list[Scores]:
    parts: list[list[Arrays]] = [[] for _ in predictors]
    for start in range(0, len(windows), batch_size):
        seed, true = windows[start : start + batch_size].cut()
        for predictor, scores in zip(predictors, parts):
            forecast = predictor(seed)
            if not all(np.isfinite(values).all() for values in forecast.values()):
                where = f"windows {start} to {start + len(true['rotations']) - 1}"
                raise SplError(f"The forecast holds NaN or infinite values in {where}, so it has no score.")
            scores.append(rules.score(rules, true, forecast))

    def means(values: np.ndarray) -> dict[str, list[float]]:
        actions = enumerate(rules.spec.actions if rules.by_action else ())
        groups = {name: values[windows.actions == index].mean(axis=0).tolist() for index, name in actions}
        return {**groups, "mean": np.mean(list(groups.values()) if groups else values, axis=0).tolist()}

    return [
        {name: means(np.concatenate([part[name] for part in scores], dtype=np.float64)) for name in scores[0]}
        for scores in parts
    ]
