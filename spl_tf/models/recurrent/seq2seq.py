"""Seq2seq (Martinez et al., 2017)."""

from typing import Any

from spl_tf.models.recurrent.backbones import Stack
from spl_tf.models.recurrent.model import RecurrentForecaster
from spl_tf.specs import Spec


def seq2seq(spec: Spec, units: int = 1024, cell: str = "lstm", **options: Any) -> RecurrentForecaster:
    """One recurrent layer as both encoder and decoder, on rotation vectors, with a residual connection."""
    defaults: dict[str, Any] = {"head": "linear", "pose_loss": "mean_squared", "feeding": "truth", "decay": 0.95}
    return RecurrentForecaster(spec, Stack(units, cell), **defaults | options)
