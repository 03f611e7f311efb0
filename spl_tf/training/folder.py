"""The run folder: its configuration, its lock and its checkpoint."""

import contextlib
import dataclasses
import json
import platform
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import spl_tf
from spl_tf import files
from spl_tf.errors import SplError
from spl_tf.training.config import Config

FORMAT_VERSION = 1
CONFIG_FILE, CHECKPOINT_FILE, SCORES_FILE, LOGS = "config.json", "checkpoint.npz", "scores.json", "logs"
# Where the data lies does not matter, since its fingerprint is compared; nor do the scores that are asked for.
_FREE_FIELDS = ("source", "data_dir", "split_dir", "score_splits")


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that decide a result."""
    found = {"spl_tf": spl_tf.__version__, "python": platform.python_version()}
    for package in ("keras", "tensorflow", "tensorflow-datasets", "numpy", "jax"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        record = json.loads((path / CONFIG_FILE).read_bytes())
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise SplError(f"{path / CONFIG_FILE} is not the configuration of a run.") from error
    files.check_format(version, FORMAT_VERSION, path)
    return record


def read_config(path: files.PathLike) -> Config | None:
    """The configuration of the run in `path`, or None if that is not a run folder."""
    path = Path(path).expanduser()
    if not (path / CONFIG_FILE).is_file():
        return None
    fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in _read(path)["config"].items()}
    return Config(**fields)


def check_data(path: files.PathLike, fingerprint: str) -> None:
    """Raises unless the run in `path` was trained on the data with this fingerprint."""
    if _read(Path(path).expanduser())["data_fingerprint"] != fingerprint:
        raise SplError(
            f"This is not the data that {path} was trained on, so clips that it has seen may now be in another split. "
            "To score it all the same, name the data with --dataset and --source."
        )


@contextlib.contextmanager
def claim(path: Path, config: Config, fingerprint: str) -> Iterator[None]:
    """Holds `path` for this run. Refuses a folder that a live run holds, or that another configuration made."""
    path.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise SplError(f"Another run is using {path}. Wait for it, or choose another workdir.") from None
    try:
        fields = json.loads(json.dumps(dataclasses.asdict(config)))
        if (path / CONFIG_FILE).exists():
            stored, old = _read(path), json.loads(json.dumps(dataclasses.asdict(read_config(path) or config)))
            changes = [
                f"{k} was {old[k]!r}, not {v!r}" for k, v in fields.items() if v != old[k] and k not in _FREE_FIELDS
            ]
            changes += ["the data has changed"] * (stored["data_fingerprint"] != fingerprint)
            if changes:
                raise SplError(f"{path} holds another run: {'; '.join(changes)}. Choose another workdir.")
        elif ours := [name for name in ("model.keras", CHECKPOINT_FILE, SCORES_FILE) if (path / name).exists()]:
            raise SplError(f"{path} is not a run folder, and a run would overwrite its {ours[0]}. Choose another.")
        else:
            record = {"config": fields, "data_fingerprint": fingerprint, "versions": versions()}
            files.write_json(path / CONFIG_FILE, {"format_version": FORMAT_VERSION, **record})
        for leftover in path.glob(".partial-*"):
            shutil.rmtree(leftover)
        yield
    finally:
        lock.release()


@dataclasses.dataclass
class Progress:
    """How far a run has come.

    Attributes:
        step: Steps done.
        seconds: Time spent in training and validation.
        best: The lowest validation error so far.
        history: For each validation, its "step", "seconds", "loss" and, if there is such data, "validation" error.
    """

    step: int = 0
    seconds: float = 0.0
    best: float | None = None
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


def save_checkpoint(path: Path, values: Sequence[np.ndarray], progress: Progress) -> None:
    """Writes all that a run needs to go on."""
    with files.staged(path / CHECKPOINT_FILE) as draft:
        np.savez(draft, *values, progress=json.dumps(dataclasses.asdict(progress)))


def restore_checkpoint(path: Path, variables: Sequence[Any]) -> Progress:
    """Assigns the checkpoint to `variables`, if there is one."""
    if not (path / CHECKPOINT_FILE).exists():
        return Progress()
    try:
        with np.load(path / CHECKPOINT_FILE, allow_pickle=False) as stored:
            for index, variable in enumerate(variables):
                variable.assign(stored[f"arr_{index}"])
            return Progress(**json.loads(str(stored["progress"])))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise SplError(f"{path / CHECKPOINT_FILE} is damaged. Delete it to train again from the start.") from error
