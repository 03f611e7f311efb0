"""The paper's own RNN and RNN-SPL (Aksan et al., 2019)."""

from typing import Any

from spl_tf.models.recurrent.backbones import Stack
from spl_tf.models.recurrent.model import RecurrentForecaster
from spl_tf.specs import Spec


def rnn(
    spec: Spec, units: int = 1024, input_units: int = 256, cell: str = "lstm", **options: Any
) -> RecurrentForecaster:
    """One recurrent layer on rotation matrices, trained to predict every next frame of the window from the truth."""
    defaults: dict[str, Any] = {
        "head": "dense",
        "pose_loss": "mean_squared",
        "representation": "rotmat",
        "feeding": "truth",
        "loss_on_seed": True,
        "dropout": 0.1,
    }
    return RecurrentForecaster(spec, Stack(units, cell, input_units=input_units), **defaults | options)
