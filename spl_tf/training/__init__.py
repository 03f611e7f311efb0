"""From a typed configuration to a run folder."""

import importlib
from typing import Any

from spl_tf.training.config import Config

_HOMES = {"load_model": "folder", "train": "run"}  # They import Keras, which a `Config` alone should not wait for.
__all__ = ["Config", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
