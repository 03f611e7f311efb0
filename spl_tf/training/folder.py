"""The run folder: its configuration, its lock and its progress."""

import contextlib
import dataclasses
import json
import platform
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

import spl_tf
from spl_tf import files
from spl_tf.datasets import Dataset, find_prepared
from spl_tf.errors import SplError
from spl_tf.models import loading
from spl_tf.models.loading import MODEL_FILE
from spl_tf.training.config import Config

FORMAT_VERSION = 1
CONFIG_FILE, CHECKPOINT_FILE, SCORES_FILE, LOGS = "config.json", "checkpoint.npz", "scores.json", "logs"
_RESULTS = (MODEL_FILE, CHECKPOINT_FILE, SCORES_FILE)
_DATA_FIELDS = ("dataset", "source", "split_dir")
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


def earlier_data(path: files.PathLike, config: Config | None = None) -> Dataset | None:
    """The data of a run from the first release, as that release prepared it. None if `config` names other files."""
    run = read_config(path)
    if run is None or (config and any(getattr(config, name) != getattr(run, name) for name in _DATA_FIELDS)):
        return None
    fingerprint = _read(Path(path).expanduser())["data_fingerprint"]
    return find_prepared(run.dataset, fingerprint, (config or run).data_dir)


def load_model(name_or_path: files.PathLike) -> Any:
    """Opens a pretrained name, a run folder or a .keras file, compiled. No code in the file is run."""
    model = loading.load_model(name_or_path)
    if not model.trained_on:
        _recall_training_clips(model, loading.find_model(name_or_path).resolve())
    return model


def _recall_training_clips(model: Any, file: Path) -> None:
    """A model from the first release has no `trained_on`. This fills it in from its run and those that it came from."""
    visited = set()
    with contextlib.suppress(SplError):  # Those folders may be gone.
        while file.name == MODEL_FILE and file not in visited and (run := read_config(file.parent)):
            visited.add(file)
            if data := earlier_data(file.parent):
                model.trained_on |= data.fingerprints(run.train_split)
            if not run.init_from:
                return
            file = loading.find_model(run.init_from).resolve()
        if visited:
            model.trained_on |= loading.load_model(file).trained_on


def check_spares_runs(path: files.PathLike) -> None:
    """Raises if writing to `path` would replace one of the files of a run."""
    target = Path(path).expanduser().resolve()
    if target.name in (CONFIG_FILE, LOGS, *_RESULTS):
        try:
            _read(target.parent)
        except (SplError, OSError):
            return
        raise SplError(f"{path} belongs to the run in {target.parent}. Choose another name.")


def check_data(path: files.PathLike, fingerprint: str) -> None:
    """Raises unless the run in `path` was trained on the data with this fingerprint."""
    if _read(Path(path).expanduser())["data_fingerprint"] != fingerprint:
        raise SplError(
            f"This is not the data that {path} was trained on, so clips that it has seen may now be in another split. "
            "To score it all the same, name the data with --dataset and --source."
        )


def _compared(config: Config) -> dict[str, Any]:
    """The fields that must not change when a run resumes, as JSON gives them back."""
    fields = json.loads(json.dumps(dataclasses.asdict(config)))
    if "model_fps" in (options := fields["dataset_options"]):  # The first release recorded it as `fps`.
        options["fps"] = options.pop("model_fps")
    return {name: value for name, value in fields.items() if name not in _FREE_FIELDS}


def recipe(path: files.PathLike) -> dict[str, Any]:
    """All that decided the run in `path`, except its seed. Runs with the same recipe are repeats of one another."""
    record = _read(Path(path).expanduser())
    fields = _compared(read_config(path) or Config())
    return fields | {"seed": None, "data": record["data_fingerprint"], "design": record.get("design")}


@contextlib.contextmanager
def claim(path: Path, config: Config, fingerprint: str, design: str | None = None) -> Iterator[None]:
    """Holds `path` for this run. Refuses a folder that a live run holds, or that another configuration made.

    `design` stands for a model from the user's own code, which `config` does not describe.
    """
    path.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise SplError(f"Another run is using {path}. Wait for it, or choose another workdir.") from None
    try:
        if (path / CONFIG_FILE).exists():
            stored, old, new = _read(path), _compared(read_config(path) or config), _compared(config)
            changes = [f"{name} was {old[name]!r}, not {value!r}" for name, value in new.items() if value != old[name]]
            changes += ["the data has changed"] * (stored["data_fingerprint"] != fingerprint)
            if not changes and stored.get("design") != design:
                changes = ["the model's classes, sizes or settings have changed"]
            if changes:
                raise SplError(f"{path} holds another run: {'; '.join(changes)}. Choose another workdir.")
        elif ours := [name for name in _RESULTS if (path / name).exists()]:
            raise SplError(f"{path} is not a run folder, and a run would overwrite its {ours[0]}. Choose another.")
        else:
            record = {"config": dataclasses.asdict(config), "data_fingerprint": fingerprint, "versions": versions()}
            record |= {"design": design} if design else {}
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
        start: That of the weights that fine-tuning started from, if they compete to be kept.
        history: For each validation, its "step", "seconds", "loss" and, if there is such data, "validation" error.
    """

    step: int = 0
    seconds: float = 0.0
    best: float | None = None
    start: float | None = None
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


def progress_without_checkpoint(path: Path) -> Progress | None:
    """The progress of a finished run whose checkpoint was deleted; None if there is a checkpoint, or no model yet.

    Raises if the run had not finished, since starting again would replace its model with an untrained one.
    """
    if (path / CHECKPOINT_FILE).exists() or not (path / MODEL_FILE).exists():
        return None
    try:
        scores = json.loads((path / SCORES_FILE).read_bytes())
        return Progress(scores["history"][-1]["step"], scores["seconds"], history=scores["history"])
    except (OSError, ValueError, LookupError, TypeError):
        raise SplError(
            f"{path} holds a model but no {CHECKPOINT_FILE}, so the run cannot go on. Train in another workdir, with "
            f"--init_from={path} to start from that model."
        ) from None
