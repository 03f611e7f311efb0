"""QuaterNet, the short-term model (Pavllo et al., 2018)."""

from typing import Any

from spl_tf.models.recurrent.backbones import Stack
from spl_tf.models.recurrent.model import RecurrentForecaster
from spl_tf.specs import Spec


def quaternet(spec: Spec, units: int = 1000, layers: int = 2, cell: str = "gru", **options: Any) -> RecurrentForecaster:
    """Two GRUs that predict the turn from each quaternion to the next, with an Euler loss and scheduled sampling."""
    defaults: dict[str, Any] = {
        "head": "linear",
        "pose_loss": "euler",
        "representation": "quat",
        "residual": "turn",
        "feeding": "scheduled",
        "decay": 0.85,
        "clip": 0.1,
    }
    return RecurrentForecaster(spec, Stack(units, cell, layers, learn_state=True), **defaults | options)
