"""Scores several models on the same windows, and says how sure each score is."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spl_tf import fields
from spl_tf.comparison.entrants import group, open_entrant
from spl_tf.comparison.result import Cell, Comparison, Row
from spl_tf.datasets import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.errors import SplError, choose
from spl_tf.evaluation import predictors, scoring
from spl_tf.evaluation.protocols import Protocol, get_protocol
from spl_tf.fingerprints import Fingerprints
from spl_tf.models.zoo import create_model

BASELINE = "zero-velocity"
_MOST_GROUPS = 100  # More clips than this are left out in so many groups, which bounds the time.


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    data: Dataset,
    protocol: str | None = None,
    split: str = "test",
    *,
    metric: str | None = None,
    quoted: Mapping[str, Any] | None = None,
    versus: str | None = None,
    batch_size: int = 256,
    returns: str = fields.ROTATIONS,
) -> Comparison:
    """Scores several models beside zero-velocity, on windows that none of them was trained on.

    Args:
        models: A list, or a dict from each row's name to a model or to a list of its seeds. A model is anything that
            `evaluate` or `load_model` takes, or a baseline's name.
        data: The dataset.
        protocol: By default the dataset's own.
        split: Which clips.
        metric: Keep this metric alone.
        quoted: Rows from papers: for each name, a dict from a metric to its value at each horizon, with None for a gap.
            Where the protocol has one metric, the list of values will do.
        versus: Give each score as its difference from this row's. The interval is then that of the difference.
        batch_size: As in `evaluate`.
        returns: As in `evaluate`, for the functions among the models.
    """
    rows = group(models)
    if not rows or BASELINE in rows:
        raise SplError(f"Expected at least one model to compare, and none named {BASELINE}, which is always a row.")
    if versus is not None:
        choose(dict.fromkeys([BASELINE, *rows]), versus, "row")
    rows = {name: list(map(open_entrant, seeds)) for name, seeds in rows.items()}
    rules, trained_on = _shared_protocol([model for seeds in rows.values() for model in seeds], data, protocol, split)
    windows = rules.windows(split)
    quoted = {str(name): _checked_quote(name, values, rules) for name, values in (quoted or {}).items()}

    forecasters = {BASELINE: [predictors.zero_velocity(rules)]}
    for name, seeds in rows.items():
        try:
            made = [create_model(model, rules.spec) if isinstance(model, str) else model for model in seeds]
            forecasters[name] = [scoring.predictor_for(model, rules, batch_size, returns) for model in made]
        except SplError as error:
            raise SplError(f"{name}: {error}") from error
    values = iter(scoring.window_scores([f for some in forecasters.values() for f in some], rules, windows, batch_size))
    clips = _clip_of_each(windows, rules, split)
    scores = {
        name: _jackknife([next(values) for _ in some], rules, windows, clips) for name, some in forecasters.items()
    }

    result = [_measured_row(name, found, scores[versus] if versus else None) for name, found in scores.items()]
    result += [_quoted_row(name, quote, scores, versus) for name, quote in quoted.items()]
    if metric is not None:
        choose({name: None for row in result for name in row.scores}, metric, "metric")
        result = [
            dataclasses.replace(row, scores={metric: row.scores[metric]}) for row in result if metric in row.scores
        ]
    count = int(clips.max()) + 1
    return Comparison(rules.name, data.name, split, rules.horizons_ms, len(windows), count, result, trained_on, versus)


def _shared_protocol(models: list[Any], data: Dataset, name: str | None, split: str) -> tuple[Protocol, list[str]]:
    """A protocol with room for the longest seed, on the clips that no model was trained on, and the others' names."""
    specs = [model.spec for model in models if hasattr(model, "spec") and not hasattr(model, "predictor")]
    rules = get_protocol(data, name, max(specs, key=lambda spec: spec.seed_frames, default=None))
    trained_on = Fingerprints()
    for model in models:
        trained_on |= getattr(model, "trained_on", Fingerprints())
    return rules, scoring.leave_out_trained(rules, trained_on, split, who="One of the models")


def _clip_of_each(windows: Windows, rules: Protocol, split: str) -> np.ndarray:
    """Numbers the clips that have windows from 0, and gives each window its clip's."""
    starts = sorted(clip.start for clip in rules.data.clips(split))
    return np.unique(np.searchsorted(starts, windows.starts, "right"), return_inverse=True)[1]


def _jackknife(seeds: list[Arrays], rules: Protocol, windows: Windows, clips: np.ndarray) -> Arrays:
    """Each metric as `(seeds, 1 + clips, horizons)`: on all windows, and then with each clip left out in turn."""
    pooled, groups = copy.copy(rules), clips % _MOST_GROUPS
    pooled.by_action = False  # Each action has as many windows, so the mean is the same, and no clip is irreplaceable.

    def summaries(subsets: list[np.ndarray]) -> Arrays:
        found = [
            [pooled.summarise({k: v[kept] for k, v in values.items()}, windows.actions[kept]) for kept in subsets]
            for values in seeds
        ]
        shared = [metric for metric in found[0][0] if all(metric in seed[0] for seed in found)]
        return {metric: np.array([[one[metric]["mean"] for one in seed] for seed in found]) for metric in shared}

    everything = groups >= 0
    try:
        return summaries([everything, *(groups != one for one in range(groups.max() + 1) if groups.any())])
    except SplError:  # Only one clip shows enough points, so there is no interval.
        return summaries([everything])


def _measured_row(name: str, scores: Arrays, versus: Arrays | None) -> Row:
    from scipy import stats  # It is slow to import.

    cells, seeds = {}, len(next(iter(scores.values())))
    for metric in (metric for metric in scores if versus is None or metric in versus):
        means = scores[metric].mean(axis=0) - (0 if versus is None else versus[metric].mean(axis=0))
        mean, partial, none = means[0], means[1:], [None] * means.shape[1]
        spread = scores[metric][:, 0].std(axis=0, ddof=1).tolist() if seeds > 1 else none
        low, high = none, none
        if (freedom := len(partial) - 1) > 0:
            reach = stats.t.ppf(0.975, freedom) * math.sqrt(freedom) * partial.std(axis=0)
            low, high = (mean - reach).tolist(), (mean + reach).tolist()
        cells[metric] = list(map(Cell, mean.tolist(), spread, low, high))
    return Row(name, seeds, cells)


def _checked_quote(name: str, values: Any, rules: Protocol) -> dict[str | None, list[float | None]]:
    """A quoted row by metric. One that names no metric is under None."""
    by_metric = dict(values) if isinstance(values, Mapping) else {None: values}
    for series in by_metric.values():
        fits = isinstance(series, list | tuple | np.ndarray) and len(series) == len(rules.horizons_ms)
        if not fits or not all(
            v is None or (isinstance(v, int | float | np.number) and math.isfinite(v)) for v in series
        ):
            raise SplError(f"The quoted row {name!r} needs a number or a gap for each of {rules.horizons_ms} ms.")
    return by_metric


def _quoted_row(
    name: str, quote: dict[str | None, list[float | None]], scores: dict[str, Arrays], versus: str | None
) -> Row:
    known, cells = scores[versus or BASELINE], {}
    for metric, series in quote.items():
        if metric is None and len(known) > 1:
            raise SplError(f"The quoted row {name!r} must say which it gives of the metrics {', '.join(known)}.")
        metric = next(iter(known)) if metric is None else metric
        origins = choose(known, metric, "quoted metric")[:, 0].mean(axis=0) * (versus is not None)
        cells[metric] = [Cell(None if value is None else float(value - at)) for value, at in zip(series, origins)]
    return Row(name, 0, cells)
