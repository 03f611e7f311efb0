"""A trained model at work: on a clip, on a live stream, and in other runtimes."""

from spl_tf.serving.clips import forecast, forecast_radius, forecast_samples
from spl_tf.serving.runtimes import FORMATS, export, load_exported
from spl_tf.serving.stream import Stream

__all__ = ["FORMATS", "Stream", "export", "forecast", "forecast_radius", "forecast_samples", "load_exported"]
