"""The forecaster contract and the model zoo."""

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


# Keras can only open the models that it has been told of. The command line opens them itself, and often needs no Keras.
if "keras" in sys.modules or "spl_tf.cli" not in sys.modules:
    register_families()
