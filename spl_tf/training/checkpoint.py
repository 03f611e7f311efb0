"""All that a run needs to go on, stored under names that do not depend on the order in which a model was built."""

import dataclasses
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from spl_tf import files
from spl_tf.errors import SplError
from spl_tf.training.folder import CHECKPOINT_FILE, Progress


def _walk(value: Any, path: str, visited: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    """The variables in `value`, each under the first chain of attributes that leads to it. Public ones come first."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, f"{path}/{key}", visited)
    elif isinstance(value, keras.Variable | keras.Layer | keras.random.SeedGenerator) and id(value) not in visited:
        visited.add(id(value))
        if isinstance(value, keras.Variable):
            yield path, value
            return
        for name in sorted(vars(value), key=lambda name: (name.startswith("_"), name)):
            yield from _walk(vars(value)[name], f"{path}/{name.lstrip('_')}", visited)


def run_state(model: keras.Model) -> dict[str, keras.Variable]:
    """All that changes in training, by name: weights, statistics, random generators, schedules and the optimizer."""
    names = {id(variable): name for name, variable in _walk(model, "model", set())}
    metrics = set(map(id, model.metrics_variables))
    state = {names[id(variable)]: variable for variable in model.variables if id(variable) not in metrics}
    # Keras names an optimizer's variable after the path of its weight, which has running numbers in it.
    owners = {variable.path.replace("/", "_"): name for name, variable in state.items()}
    for variable in model.optimizer.variables:
        owner, _, kind = variable.name.rpartition("_")
        name = f"optimizer/{owners[owner]}/{kind}" if owner in owners else f"optimizer/{variable.name}"
        while name in state:  # Two weights may have one path.
            name += "'"
        state[name] = variable
    return state


def save(folder: Path, values: Mapping[str, Any], progress: Progress) -> None:
    """Writes the values of a `run_state`."""
    with files.staged(folder / CHECKPOINT_FILE) as draft:
        np.savez(draft, **values, progress=json.dumps(dataclasses.asdict(progress)))


def restore(folder: Path, state: Mapping[str, keras.Variable]) -> Progress:
    """Assigns the folder's checkpoint to a `run_state`."""
    path = folder / CHECKPOINT_FILE
    try:
        with np.load(path, allow_pickle=False) as stored:
            if "arr_0" in stored:  # The first release stored by position, and its optimizers had no rate factor.
                older = [variable for name, variable in state.items() if name != "optimizer/rate_factor"]
                state = {f"arr_{index}": variable for index, variable in enumerate(older)}
            for name, variable in state.items():
                variable.assign(stored[name])
            return Progress(**json.loads(str(stored["progress"])))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise SplError(
            f"{path} is damaged, so the run cannot go on. Train in another workdir, with --init_from={folder} to start "
            "from the model that this run kept."
        ) from error
