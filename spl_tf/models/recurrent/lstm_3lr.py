"""LSTM-3LR (Fragkiadaki et al., 2015), as Jain et al. rebuilt it."""

from typing import Any

from spl_tf.models.recurrent.backbones import Stack
from spl_tf.models.recurrent.model import RecurrentForecaster
from spl_tf.specs import Spec

# No residual: growing noise on the input teaches the network to recover from its own errors.
NOISE_CURRICULUM: dict[str, Any] = {
    "head": "linear",
    "pose_loss": "mean_squared",
    "residual": "none",
    "feeding": "truth",
    "loss_on_seed": True,
    "noise": ((250, 0.01), (500, 0.05), (1000, 0.1), (1300, 0.2), (2000, 0.3), (2500, 0.5), (3300, 0.7)),
}


def lstm_3lr(spec: Spec, units: int = 1000, layers: int = 3, cell: str = "lstm", **options: Any) -> RecurrentForecaster:
    """Three LSTMs that each see the pose, and a linear layer on all their outputs."""
    return RecurrentForecaster(spec, Stack(units, cell, layers, skips=True), **NOISE_CURRICULUM | options)
