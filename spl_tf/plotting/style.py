"""Colours, and the figure that all pictures are drawn on."""

import functools
import io
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

SEED = "#3d4a5c"
TRUTH = "#56b4e9"
FORECAST = "#d55e00"
FAN = "#eaae80"  # These two are blends of FORECAST with white, so the GIF palette has them.
SPHERE = "#f8e4d4"
FLOOR = "#d9dde3"
SHADOW = "#c4c9d1"

# Names come from users: "$" in one must not start mathtext.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class Picture(Figure):
    """A Matplotlib figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@functools.cache
def gif_palette() -> Image.Image:
    """Our colours and their blends with white. One palette for all frames is quick, and does not flicker."""
    inks = to_rgba_array([SEED, TRUTH, FORECAST, FLOOR, SHADOW])[:, :3]
    blends = 1 - np.linspace(1, 1 / 6, 6)[:, None, None] * (1 - inks)
    blends = blends[blends.min(axis=-1) < 0.93]  # Pillow matches colours coarsely, and would tint white with these.
    palette = Image.new("P", (1, 1))
    palette.putpalette([255, 255, 255, *np.rint(255 * blends).astype(int).ravel().tolist()])
    return palette
