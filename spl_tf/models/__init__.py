"""The forecaster contract and the model zoo. Keras is imported only when a model needs it."""

import importlib
import sys
from typing import Any

from spl_tf.models.loading import load_model
from spl_tf.models.zoo import create_model, list_models, register_families

_HOMES = {
    "Backbone": "recurrent.backbones",
    "BaseModel": "core.base",
    "Forecaster": "core.forecaster",
    "Optimization": "core.optimization",
    "RecurrentForecaster": "recurrent.model",
}
__all__ = ["create_model", "list_models", "load_model", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    register_families()
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


if "keras" in sys.modules:  # The wait is over already, and Keras can only open the models that it has been told of.
    register_families()
