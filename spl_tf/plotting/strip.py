"""A strip of poses, for papers."""

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from spl_tf.errors import SplError
from spl_tf.plotting import style
from spl_tf.plotting.scene import Drawable, Forecasts, ground, project, stage
from spl_tf.specs import Spec

_HORIZON = 0.1  # How high on the page the floor reaches, in body sizes.


def pose_strip(
    seed: Drawable,
    forecast: Forecasts,
    truth: Drawable | None = None,
    *,
    spec: Spec | None = None,
    up: str | None = None,
    radius: ArrayLike | None = None,
    poses: int = 5,
) -> Figure:
    """Draws a row for each forecast: two seed poses, and then `poses` forecast ones over the truth.

    The other arguments are those of `animate`. The figure's `savefig` writes PDF, SVG or PNG.
    """
    if poses < 1:
        raise SplError(f"`poses` must be at least 1, but is {poses}.")
    scene = stage(seed, forecast, truth, spec, up, radius)
    ahead = max(map(len, scene.forecasts.values()))
    future = np.unique(np.ceil(np.arange(1, poses + 1) * ahead / poses).astype(int))
    leads = np.array([lead for lead in (-future[0], 0, *future) if lead > -len(scene.seed)])

    drawn = []  # Row, column, colour and the lines on the page.
    for row, (name, clip) in enumerate(scene.forecasts.items()):
        for column, lead in enumerate(leads):
            if scene.outlines is not None and lead > 0:
                drawn.append((row, column, style.SPHERE, scene.outlines[lead - 1] - project(ground(clip[lead - 1]))))
            fan = [(future, style.FAN) for future in scene.fans.get(name, ())]
            layers = [*fan, (scene.truth, style.TRUTH), (clip, style.FORECAST)]
            for bones, colour in layers if lead > 0 else [(scene.seed, style.SEED)]:
                if bones is not None and lead <= len(bones):
                    drawn.append((row, column, colour, project(bones[lead - 1] - ground(bones[lead - 1]))))
    points = np.concatenate([lines.reshape(-1, 2) for *_, lines in drawn])
    points = points[np.isfinite(points[:, 0])]
    width, bottom, top = max(np.ptp(points[:, 0]), 0.4) + 0.05, points[:, 1].min() - 0.05, points[:, 1].max() + 0.05

    rows = len(scene.forecasts)
    figure = style.Picture((1.6 * width * len(leads) + 0.5, 1.6 * (top - bottom) * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, 1, sharex=True, squeeze=False)[:, 0]
    for row, column, colour, bones in drawn:
        lines = list(bones + np.array([column * width, 0]))
        if colour == style.SPHERE:
            grid[row].add_collection(PolyCollection(lines, facecolors=style.FAN, linewidths=0, alpha=0.3))
        else:
            thickness = 0.7 if colour == style.FAN else 1.5
            grid[row].add_collection(LineCollection(lines, colors=colour, linewidths=thickness, capstyle="round"))
    for axes, name in zip(grid, scene.forecasts):
        axes.axhspan(bottom, _HORIZON, color=style.FLOOR, alpha=0.5, linewidth=0, zorder=0)
        axes.set(xlim=(-0.6 * width, (len(leads) - 0.4) * width), ylim=(bottom, top), yticks=[], aspect="equal")
        axes.set_ylabel(name, **style.PLAIN)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    grid[-1].set_xticks(np.arange(len(leads)) * width, [f"{1000 * lead / scene.fps:.0f} ms" for lead in leads])
    keys = {"seed": style.SEED, "forecast": style.FORECAST} | ({} if truth is None else {"truth": style.TRUTH})
    handles = [LineCollection([], colors=colour) for colour in keys.values()]
    figure.legend(handles, list(keys), loc="outside upper center", ncols=3, frameon=False)
    return figure
