"""Error against horizon."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from spl_tf.errors import SplError, choose
from spl_tf.plotting import style


def plot_errors(reports: Mapping[str, Any], metric: str | None = None) -> Figure:
    """Draws each model's mean score against the horizon.

    Args:
        reports: From a model's name to its report from `spl_tf.evaluate`. All must be of one protocol.
        metric: The one metric to draw. The default is a panel for each.
    """
    protocols = sorted({report.protocol for report in reports.values()})
    if len(protocols) != 1:
        raise SplError(f"Scores compare only under one protocol, but the reports have {protocols}.")
    metrics = [metric] if metric else list(next(iter(reports.values())).metrics)
    figure = style.Picture((3.4 * len(metrics) + 1.6, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics):
        for report in reports.values():
            axes.plot(report.horizons_ms, choose(report.metrics, name, "metric")["mean"], marker="o", markersize=4)
        axes.set_ylabel(name, **style.PLAIN)
        axes.set(xlabel="horizon (ms)", xlim=(0, None), ylim=(0, None))
        axes.grid(color=style.FLOOR)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"Protocol: {protocols[0]}", **style.PLAIN)
    legend = figure.legend(axes.lines, ["model"] * len(reports), loc="outside right center", frameon=False)
    for text, name in zip(legend.get_texts(), reports):
        text.set(text=name, **style.PLAIN)
    return figure
