"""Which models go in which row."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spl_tf.errors import SplError
from spl_tf.models.zoo import BASELINES
from spl_tf.training import folder


def group(models: Mapping[str, Any] | Sequence[Any]) -> dict[str, list[Any]]:
    """Each row's name and its seeds. In a list, the run folders that differ only in their seed share a row."""
    if isinstance(models, Mapping):
        rows = {str(name): list(one) if isinstance(one, list | tuple) else [one] for name, one in models.items()}
    else:
        rows = _by_recipe(list(models) if isinstance(models, list | tuple) else [models])
    for name, seeds in rows.items():
        if not seeds:
            raise SplError(f"The row {name!r} has no model.")
        if len({os.path.realpath(one) if _is_stored(one) else id(one) for one in seeds}) < len(seeds):
            raise SplError(f"The row {name!r} holds one model twice, which would understate the spread over seeds.")
    return rows


def open_entrant(model: Any) -> Any:
    """Opens a stored model. An object, a function and a baseline's name, which needs a spec first, stay as they are."""
    if not _is_stored(model) or (model in BASELINES and not Path(model).exists()):
        return model
    return folder.load_model(model)


def _is_stored(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def _by_recipe(models: list[Any]) -> dict[str, list[Any]]:
    groups: list[_Seeds] = []
    for model in models:
        config = folder.read_config(model) if _is_stored(model) else None
        recipe, seed = (folder.recipe(model), config.seed) if config else (None, 0)
        same = next((one for one in groups if recipe and one.recipe == recipe and seed not in one.models), None)
        if same:
            same.models[seed] = model
        else:
            groups.append(_Seeds(recipe, {seed: model}))
    rows: dict[str, list[Any]] = {}
    for seeds in (list(one.models.values()) for one in groups):
        names = [os.fspath(m) if _is_stored(m) else getattr(m, "name", getattr(m, "__name__", "model")) for m in seeds]
        name = f"{os.path.commonprefix(names)}*" if names[1:] else names[0]  # noqa: RUF071
        rows[f"{name} ({len(rows) + 1})" if name in rows else name] = seeds
    return rows


@dataclasses.dataclass(frozen=True)
class _Seeds:
    recipe: dict[str, Any] | None
    models: dict[int, Any]
