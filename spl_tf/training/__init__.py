"""From a typed configuration to a run folder."""

from typing import Any

from spl_tf.training.config import Config
from spl_tf.training.folder import load_model

__all__ = ["Config", "load_model", "train"]


def __getattr__(name: str) -> Any:
    if name == "train":  # It imports Keras, which the command line's help should not wait for.
        from spl_tf.training.run import train

        return train
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
