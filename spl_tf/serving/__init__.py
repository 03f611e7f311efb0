"""A trained model at work: on a clip, on a live stream, and in other runtimes."""

import importlib
from typing import Any

from spl_tf.serving.clips import forecast, forecast_radius, forecast_samples
from spl_tf.serving.stream import Stream

_EXPORTING = ("FORMATS", "export", "load_exported")  # They import Keras, which a forecast in NumPy does without.
__all__ = ["Stream", "forecast", "forecast_radius", "forecast_samples", *_EXPORTING]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTING:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.runtimes"), name)
