"""An animation of a seed, and then of forecasts over the truth."""

import base64
import dataclasses
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from numpy.typing import ArrayLike
from PIL import Image, ImageSequence

from spl_tf.errors import SplError
from spl_tf.files import PathLike, staged
from spl_tf.plotting import style
from spl_tf.plotting.scene import Drawable, Forecasts, Scene, ground, project, stage
from spl_tf.specs import Spec

_FRAME_MS = 40  # GIF counts hundredths of a second, and browsers slow down shorter frames.
_LAST_FRAME_MS = 800
_MOST_FRAMES = 500  # A longer animation shows fewer frames a second.
_PANEL_PIXELS = 320
_TILE = 0.25


@dataclasses.dataclass(frozen=True)
class Animation:
    """A looping GIF, which a notebook shows inline."""

    gif: bytes = dataclasses.field(repr=False)

    def save(self, path: PathLike) -> None:
        """Writes the GIF, whole or not at all."""
        if Path(path).suffix.lower() != ".gif":
            raise SplError(f"{path}: expected a file name that ends in .gif.")
        with staged(path) as draft:
            draft.write_bytes(self.gif)

    def _repr_html_(self) -> str:
        return f'<img alt="A motion forecast" src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'


def _floor(centre: np.ndarray) -> np.ndarray:
    """The lines `(lines, 2, 3)` of a tiled disc about the origin, whose tiles stay put as `centre` moves."""
    lines = []
    for axis in (0, 1):
        across = np.arange(-3, 4) * _TILE - centre[axis] % _TILE + _TILE
        across = across[np.abs(across) < 0.7]
        ends = np.zeros((len(across), 2, 3))
        ends[..., axis] = across[:, None]
        ends[..., 1 - axis] = np.sqrt(0.7**2 - across[:, None] ** 2) * (-1, 1)
        lines.append(ends)
    return np.concatenate(lines)


class _Panel:
    """One forecast's view, which follows the figure across the floor."""

    def __init__(self, axes: Axes, scene: Scene, name: str) -> None:
        self.scene = scene
        self.seen = len(scene.seed)
        self.body = np.concatenate([scene.seed, scene.forecasts[name]])
        self.truth = np.concatenate([scene.seed, scene.forecasts[name] if scene.truth is None else scene.truth])
        self.truth = self.truth[np.minimum(np.arange(len(self.body)), len(self.truth) - 1)]
        self.fan = scene.fans.get(name, np.empty((0, *scene.forecasts[name].shape)))
        self.centres = (ground(self.body) + ground(self.truth)) / 2
        if len(self.fan):
            self.centres[self.seen :] = ground(np.stack([*self.fan, scene.forecasts[name]])).mean(axis=0)
        looks = {"floor": (style.FLOOR, 1), "shadow": (style.SHADOW, 2), "fan": (style.FAN, 1.2)}
        looks |= {"truth": (style.TRUTH, 2.5), "body": ("k", 3)}
        self.spheres = PolyCollection([], facecolors=style.SPHERE, edgecolors=style.FAN, animated=True)
        self.lines = {
            key: LineCollection([], colors=colour, linewidths=width, capstyle="round", animated=True)
            for key, (colour, width) in looks.items()
        }
        for collection in (self.spheres, *self.lines.values()):
            axes.add_collection(collection, autolim=False)
        place: dict[str, Any] = {"transform": axes.transAxes, "size": 10, **style.PLAIN}
        axes.text(0.5, 0.94, name, ha="center", weight="bold", color=style.SEED, **place)
        self.caption = axes.text(0.04, 0.03, "", animated=True, **place)
        self.key = axes.text(0.96, 0.03, "truth", ha="right", color=style.TRUTH, animated=True, **place)
        self.axes = axes

    def reach(self) -> np.ndarray:
        """Every point `(points, 2)` that the panel draws on the page."""
        ahead = self.centres[self.seen :]
        parts = [project(np.stack([self.body, self.truth]) - self.centres), project(self.fan - ahead)]
        if self.scene.outlines is not None:
            parts.append(self.scene.outlines - project(ahead))
        points = np.concatenate([part.reshape(-1, 2) for part in parts])
        return points[np.isfinite(points[:, 0])]

    def draw(self, frame: int) -> None:
        frame = min(frame, len(self.body) - 1)
        lead, centre = frame + 1 - self.seen, self.centres[frame, 0, 0]
        body = self.body[frame] - centre
        known = self.scene.truth is not None and 0 < lead <= len(self.scene.truth)
        colour = style.FORECAST if lead > 0 else style.SEED
        self.lines["floor"].set_segments(list(project(_floor(centre))))
        self.lines["shadow"].set_segments(list(project(body * (1, 1, 0))))
        self.lines["truth"].set_segments(list(project(self.truth[frame] - centre)) if known else [])
        fan = self.fan[:, lead - 1] if lead > 0 else self.fan[:0, 0]
        self.lines["fan"].set_segments(list(project(fan - centre).reshape(-1, 2, 2)))
        if self.scene.outlines is not None:
            self.spheres.set_verts(list(self.scene.outlines[lead - 1] - project(centre)) if lead > 0 else [])
        self.lines["body"].set(segments=project(body), color=colour)
        self.caption.set(text=f"forecast +{1000 * lead / self.scene.fps:.0f} ms" if lead > 0 else "seed", color=colour)
        self.key.set_visible(known)
        for artist in (self.spheres, *self.lines.values(), self.caption, self.key):
            self.axes.draw_artist(artist)


def _schedule(scene: Scene, slow_motion: float) -> tuple[np.ndarray, np.ndarray]:
    """The frames to show, and for how many milliseconds each."""
    ahead = max(map(len, scene.forecasts.values()))
    lasts = np.r_[np.ones(len(scene.seed)), np.full(ahead, slow_motion)] * 1000 / scene.fps
    starts = np.cumsum(lasts) - lasts
    tick = _FRAME_MS * max(1, math.ceil(starts[-1] / _FRAME_MS / _MOST_FRAMES))
    ticks = np.rint(starts / tick)
    # Of the frames that fall on one tick the last is shown, so the animation ends on the forecast's end.
    frames = np.flatnonzero(np.diff(ticks, append=np.inf))
    return frames, np.r_[np.diff(ticks[frames]) * tick, _LAST_FRAME_MS]


def animate(
    seed: Drawable,
    forecast: Forecasts,
    truth: Drawable | None = None,
    *,
    spec: Spec | None = None,
    up: str | None = None,
    radius: ArrayLike | None = None,
    slow_motion: float = 3.0,
) -> Animation:
    """Plays a seed, and then a forecast over what really happened.

    Args:
        seed: A `Motion` or `Keypoints`. With `spec`, also poses `(frames, joints, 3)`, or a dict of a window's fields.
        forecast: A clip like `seed`, or a list of sampled ones, which is drawn as a fan. A dict from titles to either
            is shown side by side.
        truth: What followed the seed, if that is known.
        spec: Gives arrays their skeleton, rate and up axis.
        up: "x", "y" or "z", with or without a leading "-". The default is the clip's own, the spec's, or a guess.
        radius: From `forecast_radius`. It is drawn as spheres about the root and the ends of the limbs.
        slow_motion: How many times slower than life the forecast plays. The seed plays at its own speed.
    """
    if not 0 < slow_motion <= 100:
        raise SplError(f"`slow_motion` must be above 0 and at most 100, but is {slow_motion}.")
    scene = stage(seed, forecast, truth, spec, up, radius)
    count = len(scene.forecasts)
    figure = style.Picture((count * _PANEL_PIXELS / 100, _PANEL_PIXELS / 100), dpi=100, facecolor="white")
    canvas = FigureCanvasAgg(figure)
    panels = [
        _Panel(figure.add_axes((index / count, 0, 1 / count, 1)), scene, name)
        for index, name in enumerate(scene.forecasts)
    ]
    reach = np.concatenate([panel.reach() for panel in panels])
    bottom, top = min(reach[:, 1].min(), -0.18), reach[:, 1].max()
    half = max((top - bottom) * 0.61, np.abs(reach[:, 0]).max() * 1.03, 0.72)
    for panel in panels:
        panel.axes.set(xlim=(-half, half), ylim=((top + bottom) / 2 - half, (top + bottom) / 2 + half))
        panel.axes.set_axis_off()

    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    frames, durations = _schedule(scene, slow_motion)
    images = []
    for frame in frames:
        canvas.restore_region(background)
        for panel in panels:
            panel.draw(frame)
        images.append(_in_palette(np.asarray(canvas.buffer_rgba())))
    return _animation(images, durations)


def side_by_side(*animations: Animation) -> Animation:
    """Plays animations in a row, such as those of different rigs. One that ends early holds its last picture."""
    clips = [
        [(np.asarray(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
        for image in (Image.open(io.BytesIO(animation.gif)) for animation in animations)
    ]
    starts = [np.cumsum([0, *(duration for _, duration in clip[:-1])]) for clip in clips]
    images = []
    for time in range(0, max(times[-1] for times in starts) + _FRAME_MS, _FRAME_MS):
        shown = [clip[np.searchsorted(times, time, "right") - 1][0] for clip, times in zip(clips, starts)]
        images.append(_in_palette(np.hstack(shown)))
    return _animation(images, np.array([_FRAME_MS] * (len(images) - 1) + [_LAST_FRAME_MS]))


def _in_palette(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).convert("RGB").quantize(palette=style.gif_palette(), dither=Image.Dither.NONE)


def _animation(images: list[Image.Image], durations: np.ndarray) -> Animation:
    gif = io.BytesIO()
    images[0].save(
        gif, "GIF", save_all=True, append_images=images[1:], duration=durations.tolist(), loop=0, optimize=False
    )
    return Animation(gif.getvalue())
