"""3D human motion prediction with the structured prediction layer.

Names are imported on first use, so that `import spl_tf` does not wait for TensorFlow.
"""

import importlib
import os
import sys
from typing import Any

__version__ = "0.1.0"

# TensorFlow's C++ core logs hardware probes at start-up. Failures still arrive as exceptions.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Keep large buffers from step to step: asking the system for them anew costs up to a third of a step on a CPU.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
# Reading data starts TensorFlow, which would otherwise claim all of a GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

_MODULES = ("datasets", "evaluation", "geometry", "io", "layers", "models", "plotting", "serving", "specs", "training")
_HOMES = {
    "Keypoints": "io",
    "Motion": "io",
    "Skeleton": "geometry",
    "Spec": "specs",
    "SplError": "errors",
    "Stream": "serving",
    "compare": "comparison",
    "create_model": "models",
    "evaluate": "evaluation",
    "forecast": "serving",
    "forecast_radius": "serving",
    "forecast_samples": "serving",
    "list_models": "models",
    "load_dataset": "datasets",
    "load_model": "training",
    "read_motion": "io",
    "write_motion": "io",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


if "keras" in sys.modules:  # The wait is over already, and Keras can only load the models that it has been told of.
    importlib.import_module(f"{__name__}.models")
