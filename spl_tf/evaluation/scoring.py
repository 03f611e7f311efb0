"""Scoring a model, or any function, under a protocol."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spl_tf import fields
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.errors import SplError, choose
from spl_tf.evaluation import predictors
from spl_tf.evaluation.protocols import Protocol, get_protocol
from spl_tf.evaluation.protocols.base import WORLD, Batch
from spl_tf.evaluation.report import Report
from spl_tf.evaluation.tracker import Tracker
from spl_tf.fingerprints import Fingerprints


def evaluate(
    model: Any,
    data: Dataset,
    protocol: str | None = None,
    split: str = "test",
    batch_size: int = 256,
    returns: str = "rotations",
    *,
    with_root: bool = False,
    points: bool | Sequence[str] = False,
    noise_mm: float = 0.0,
    lost: float = 0.0,
) -> Report:
    """Scores a model beside zero-velocity. docs/protocols.md has examples.

    Args:
        model: A forecaster, or a function from NumPy seeds `(batch, seed_frames, joints, 3)` to futures
            `(batch, frames, joints, 3)`. It may return rotation matrices `(..., 3, 3)` instead, or a dict that also
            has "root_positions". If it returns too few frames of rotations, it is called again on its own forecast.
            For a protocol that scores samples, they are its second axis.
        data: The dataset.
        protocol: By default the dataset's own.
        split: Which clips. Unless it names "train", those that the model was trained on are left out.
        batch_size: Forecasts in one call. It does not change the scores.
        returns: "positions" if the function returns joint positions, in the skeleton's unit. Under `world` and
            `h36m_stochastic` they are in the world, and it is given such positions too. Under the others, the root's
            rotation and translation are zeroed.
        with_root: Give the function a dict of the poses and "root_positions", in place of the poses alone.
        points: Show the model the rig's joints as bare points. A list of names picks which are shown and scored.
        noise_mm: Show it bare points, with noise of this standard deviation on each coordinate of the seed.
        lost: Show it bare points, with this share of the seed's lost at random.
    """
    rules, trained_on = unseen_protocol(model, data, protocol, split)
    windows = rules.windows(split)
    tracker = Tracker(noise_mm, lost) if points or noise_mm or lost else None
    if tracker:
        _choose_points(rules, points)
    both = [predictor_for(model, rules, batch_size, returns, with_root, tracker), predictors.zero_velocity(rules)]
    ours, baseline = (rules.summarise(one, windows.actions) for one in window_scores(both, rules, windows, batch_size))
    return Report(
        protocol=rules.name,
        horizons_ms=rules.horizons_ms,
        windows=len(windows),
        metrics=ours,
        zero_velocity=baseline,
        model=getattr(model, "name", getattr(model, "__name__", type(model).__name__)),
        dataset=data.name,
        split=split,
        left_out={**dict.fromkeys(trained_on, _TRAINED), **data.description.left_out, **windows.left_out},
        glitched_windows=windows.glitched,
        shares=rules.shares(ours, baseline),
        tracker={"points": len(rules.joints), "noise_mm": noise_mm, "lost": lost} if tracker else {},
    )


_TRAINED = "the model was trained on it, or on a copy of it"


def predictor_for(
    model: Any, rules: Protocol, batch_size: int, returns: str, with_root: bool = False, tracker: Tracker | None = None
) -> predictors.Predictor:
    """A model or a function as `evaluate` takes it, ready for the protocol's batches."""
    choose(dict.fromkeys(fields.POSES), returns, "kind of forecast")
    if batch_size < 1:
        raise SplError(f"`batch_size` must be at least 1, but is {batch_size}.")
    if hasattr(model, "forecast") or hasattr(model, "predictor"):
        return predictors.from_model(model, rules, tracker, batch_size)
    if not callable(model):
        raise SplError(f"Expected a model or a function, but got {type(model).__name__}.")
    returns = fields.POSITIONS if rules.data.spec.pose == fields.POSITIONS else returns
    if returns == fields.POSITIONS and not rules.space:
        raise SplError(f"The {rules.name} protocol scores rotations, so it cannot score joint positions.")
    return predictors.from_function(model, rules, tracker, returns, with_root)


def unseen_protocol(model: Any, data: Dataset, protocol: str | None, split: str) -> tuple[Protocol, list[str]]:
    """The protocol on those clips that the model was not trained on, and the names of the others in `split`."""
    spec = None if hasattr(model, "predictor") else getattr(model, "spec", None)
    rules = get_protocol(data, protocol, spec)
    return rules, leave_out_trained(rules, getattr(model, "trained_on", None), split)


def leave_out_trained(
    rules: Protocol, trained_on: Fingerprints | None, split: str, who: str = "The model"
) -> list[str]:
    """Takes the clips of `split` that share motion with `trained_on` out of the protocol's data, and names them."""
    if not trained_on or "train" in split.split("+"):
        return []
    clips = rules.data.clips(split)
    rules.data, names = rules.data.without(trained_on, split)
    if names and (len(names) == len(clips) or rules.fixed_clips):
        raise SplError(
            f"{who} was trained on {len(names)} of the {len(clips)} clips that the {rules.name} protocol takes for "
            f"the {split!r} split, such as {names[0]}, so it has no fair score there."
        )
    return names


def check_model(model: Any, data: Dataset, protocol: str | None) -> None:
    """Raises unless the model's rig, rate, seed and outputs fit the protocol."""
    if not hasattr(model, "predictor"):
        rules = get_protocol(data, protocol, model.spec)
        predictors.check_outputs(model, predictors.match_model(model.spec, rules).joints, rules)


def _choose_points(rules: Protocol, points: bool | Sequence[str]) -> None:
    if rules.space != WORLD:
        raise SplError(f"`points`, `noise_mm` and `lost` are for the `world` protocol, not for {rules.name}.")
    if isinstance(points, bool):
        return
    names = rules.spec.skeleton.names
    known = {names[joint]: joint for joint in rules.joints}
    chosen = sorted({choose(known, name, "point") for name in points})
    if rules.spec.root not in chosen or (rules.fixed_clips and len(chosen) < len(known)):
        needed = "all of the protocol's joints" if rules.fixed_clips else f"the root, {names[rules.spec.root]}"
        raise SplError(f"`points` must include {needed}.")
    rules.joints = chosen


def window_scores(
    forecasters: list[predictors.Predictor], rules: Protocol, windows: Windows, size: int
) -> list[Arrays]:
    """For each forecaster, what the protocol measures in each window."""
    rules.prepare(windows)
    parts: list[list[Arrays]] = [[] for _ in forecasters]
    size = max(size // rules.samples, 1)
    for start in range(0, len(windows), size):
        numbers = np.arange(start, min(start + size, len(windows)))
        batch = Batch(numbers, *windows[numbers].cut())
        for forecaster, scores in zip(forecasters, parts):
            forecast = forecaster(batch)
            if not all(np.isfinite(values).all() for values in forecast.values()):
                where = f"windows {numbers[0]} to {numbers[-1]}"
                raise SplError(f"The forecast holds NaN or infinite values in {where}, so it has no score.")
            scores.append(rules.score(batch, forecast))
    return [
        {name: np.concatenate([part[name] for part in scores], dtype=np.float64) for name in scores[0]}
        for scores in parts
    ]
