"""Error against horizon."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spl_tf.errors import SplError, choose
from spl_tf.plotting import style

_MARKERS, _COLOURS = "os^D", 10  # Once the colours are used up, the next marker begins.


class Curve(NamedTuple):
    """One model's line. For each metric it has a `(mean, low, high)` at each horizon, with None for what is unknown."""

    name: str
    horizons_ms: Sequence[int]
    values: Mapping[str, Sequence[tuple[float | None, float | None, float | None]]]
    dashed: bool = False


def plot_errors(reports: Mapping[str, Any], metric: str | None = None) -> Figure:
    """Draws each model's mean score against the horizon.

    Args:
        reports: From a model's name to its report from `spl_tf.evaluate`. All must be of one protocol.
        metric: The one metric to draw. The default is a panel for each.
    """
    protocols = sorted({report.protocol for report in reports.values()})
    if len(protocols) != 1:
        raise SplError(f"Scores compare only under one protocol, but the reports have {protocols}.")
    metrics = dict.fromkeys(name for report in reports.values() for name in report.metrics)
    if metric:
        choose(metrics, metric, "metric")
    curves = [
        Curve(name, report.horizons_ms, {k: [(v, None, None) for v in by["mean"]] for k, by in report.metrics.items()})
        for name, report in reports.items()
    ]
    return draw_curves(f"Protocol: {protocols[0]}", curves, [metric] if metric else list(metrics))


def draw_curves(title: str, curves: Sequence[Curve], metrics: Sequence[str]) -> Figure:
    """A panel for each metric, with the curves that have it."""
    figure = style.Picture((3.4 * len(metrics) + 1.6, 3.2), layout="constrained")
    looks: list[dict[str, Any]] = [
        {
            "color": f"C{k}",
            "marker": _MARKERS[k // _COLOURS % len(_MARKERS)],
            "linestyle": "--" if curve.dashed else "-",
        }
        for k, curve in enumerate(curves)
    ]
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics):
        for curve, look in zip(curves, looks):
            if metric in curve.values:
                mean, low, high = np.array(curve.values[metric], float).T
                known = np.isfinite(mean)
                axes.plot(np.array(curve.horizons_ms)[known], mean[known], markersize=4, **look)
                axes.vlines(curve.horizons_ms, low, high, color=look["color"], alpha=0.4)
        axes.set_ylabel(metric, **style.PLAIN)
        axes.set(xlabel="horizon (ms)", xlim=(0, None), ylim=(0 if axes.dataLim.ymin >= 0 else None, None))
        axes.grid(color=style.FLOOR)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, **style.PLAIN)
    samples = [Line2D([], [], markersize=4, **look) for look in looks]
    legend = figure.legend(samples, ["model"] * len(curves), loc="outside right center", frameon=False)
    for text, curve in zip(legend.get_texts(), curves):
        text.set(text=curve.name, **style.PLAIN)
    figure.set_figwidth(3.4 * len(metrics) + max(1.6, 0.3 + legend.get_window_extent().width / figure.dpi))
    return figure
