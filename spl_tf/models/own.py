"""Models from the user's own code. A module is imported only where the user names it, and never for a stored file."""

import hashlib
import importlib
import json
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from spl_tf.errors import SplError
from spl_tf.specs import Spec

_MODULE = r"\w+(\.\w+)*"
_RUNNING_NUMBER = r"_\d+"  # Keras ends each name that it makes up with a count, which differs from process to process.


def names_code(name: str) -> bool:
    """Whether a model's name is of the form "my_package.module:build"."""
    return bool(re.fullmatch(rf"{_MODULE}:\w+", name))


def import_code(module: str) -> ModuleType:
    """Imports a module that is installed or lies in the current folder. Mistakes inside it keep their traceback."""
    if not re.fullmatch(_MODULE, module) or module.endswith(".py"):
        raise SplError(f"Expected a module's name, such as my_package.models for my_package/models.py, not {module!r}.")
    here = os.getcwd()
    sys.path.append(here)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SplError(f"{module} cannot be imported: {error}. Install it, or run from the folder it is in.") from error
    finally:
        del sys.path[-1 - sys.path[::-1].index(here)]


def builder(path: str) -> Callable[..., Any]:
    """The user's "module:function", in the form of an entry of the zoo."""
    module, _, function = path.partition(":")
    build = getattr(import_code(module), function, None)
    if not callable(build):
        raise SplError(f"The module {module} has no function or class named {function}.")

    def make(spec: Spec | None, name: str, **options: Any) -> Any:
        return adopt(build(spec, **options), re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_"))

    return make


def adopt(model: Any, name: str | None = None) -> Any:
    """Checks that `model` is one of ours. Unless the user has named it, it gets `name` or that of its class."""
    from spl_tf.models.core.base import BaseModel

    if not isinstance(model, BaseModel):
        raise SplError(
            f"Expected a model derived from spl_tf.models.Forecaster, but got {type(model).__name__}. "
            "docs/own_backbone.md shows how to put your network in one."
        )
    unnumbered = re.sub(rf"{_RUNNING_NUMBER}$", "", model.name)
    if unnumbered.replace("_", "") == type(model).__name__.replace("_", "").lower():
        model.name = name or unnumbered
    return model


def design(model: Any) -> str:
    """A digest of a model's classes and settings. Raises if a saved copy of the model could not be opened again."""
    import keras

    advice = (
        "Put @keras.saving.register_keras_serializable() on each class of yours, return each argument of its __init__ "
        "from get_config, and use no Lambda layer."
    )
    try:
        stored = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
        copy = keras.saving.deserialize_keras_object(stored, safe_mode=True)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise SplError(f"{model.name} could not be opened again once it is saved. {advice}") from error
    shapes, copied = (sorted(tuple(weight.shape) for weight in one.weights) for one in (model, copy))
    if shapes != copied:
        raise SplError(f"{model.name} would have other weights once it is saved and opened again. {advice}")
    described = json.dumps([stored["registered_name"], stored["config"] | {"trained_on": None}, shapes], sort_keys=True)
    return hashlib.sha256(re.sub(rf'{_RUNNING_NUMBER}"', '"', described).encode()).hexdigest()[:16]
