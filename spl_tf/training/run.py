"""The training function."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from spl_tf import files
from spl_tf.datasets import Dataset
from spl_tf.errors import SplError
from spl_tf.evaluation import Report
from spl_tf.models import own
from spl_tf.models.core.base import BaseModel
from spl_tf.models.loading import find_model
from spl_tf.models.zoo import RIG_FREE, create_model
from spl_tf.training import checkpoint, folder
from spl_tf.training.config import Config
from spl_tf.training.devices import Devices, describe_hardware
from spl_tf.training.mixed.mix import load_mix
from spl_tf.training.mixed.posed import PosedTask
from spl_tf.training.mixed.task import MixedTask
from spl_tf.training.supervisor import Supervisor
from spl_tf.training.task import SingleDataset, Task

_FINE_TUNING_RATE = 0.25  # As a share of the rate that the model was trained with.


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run.

    Attributes:
        model: The kept model; None on a worker that is not the chief.
        reports: Its scores, for each protocol and split.
        notes: What could not be validated or scored, and why.
    """

    model: Any
    reports: list[Report]
    notes: list[str]


def train(
    config: Config,
    workdir: files.PathLike,
    data: Dataset | Task | None = None,
    on_step: Callable[[int, folder.Progress], None] = lambda steps, progress: None,
    on_start: Callable[[Task], None] = lambda task: None,
    *,
    model: BaseModel | None = None,
) -> Result:
    """Trains, scores and fills the run folder. Called again with the same arguments, it resumes.

    Args:
        config: The run.
        workdir: The run folder.
        data: Use this dataset or task, in place of the dataset that `config` names.
        on_step: Called after each step, with the run's length and its progress.
        on_start: Called once the data is read and checked, before the first step.
        model: Train this object, in place of the model that `config` names. Its `settings` decide the optimizer.

    Raises:
        KeyboardInterrupt: After Ctrl-C, once the checkpoint and a usable model are saved.
    """
    workdir, devices = Path(workdir).expanduser(), Devices(config)
    is_object = model is not None
    start = own.adopt(model) if is_object else None
    if is_object and (config.init_from or config.options):
        raise SplError("A model object is trained as it is, so the configuration cannot have `init_from` or `options`.")
    if config.init_from:
        start = folder.load_model(config.init_from)
    start = getattr(start, "free", start)  # Weights that were put on a rig are trained without it.
    if data is None:
        config = config.fitted_to(start)
        data = folder.earlier_data(workdir, config)
    task = data if isinstance(data, Task) else _make_task(config, data, start)
    keras.utils.set_random_seed(config.seed)
    model = _starting_model(config, task, start)
    is_code = start is None and own.names_code(config.model)
    design = own.design(model) if is_object or is_code else None
    config = dataclasses.replace(config, model=config.model if is_code else model.name).with_defaults(**model.recipe)
    task.prepare(config, model)
    model.trained_on |= task.trained_on
    on_start(task)

    with folder.claim(workdir, config, task.fingerprint, design) if devices.is_chief else contextlib.nullcontext():
        progress = folder.progress_without_checkpoint(workdir) or _fit(config, workdir, devices, task, model, on_step)
        if not devices.is_chief:
            return Result(None, [], task.notes)
        model = task.kept(model, find_model(workdir))
        if progress.start is not None and progress.best == progress.start:
            task.notes.append("No validation was better than the weights that it started from, so those are kept.")
        model.compile(jit_compile=_xla(config))  # A fresh optimizer, since the run's schedule is spent.
        reports = task.score(model)
        summary = {
            "parameters": sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
            "hardware": describe_hardware(),
            "seconds": round(progress.seconds, 1),
            "history": progress.history,
            "reports": [report.to_dict() for report in reports],
        }
        files.write_json(workdir / folder.SCORES_FILE, summary)
        return Result(model, reports, task.notes)


def _make_task(config: Config, data: Dataset | None, start: BaseModel | None) -> Task:
    if hasattr(start, "predictor") if start else config.model in RIG_FREE:
        kind = PosedTask if config.options.get("posed") else MixedTask
        return kind(config, [(data, None)] if data else load_mix(config))
    if config.mix:
        raise SplError(f"Only {' or '.join(RIG_FREE)} can train on a mix of datasets, since other models have one rig.")
    return SingleDataset(config, data or config.load_dataset())


def _xla(config: Config) -> bool | str:
    return "auto" if config.xla is None else config.xla


def _starting_model(config: Config, task: Task, start: BaseModel | None) -> BaseModel:
    """A new model, or `start` with any options for fine-tuning. It is in float32, on one device."""
    if start is None:
        model = create_model(config.model, task.spec, **config.options)
    else:
        model = start
        if config.options:
            model = type(start).from_config(start.get_config() | config.options)
            if [weight.shape for weight in model.weights] != [weight.shape for weight in start.weights]:
                raise SplError(
                    f"The options {config.options} change the sizes of {config.init_from}, so it cannot be fine-tuned."
                )
            model.set_weights(start.get_weights())
        if config.init_from and "learning_rate" not in config.options:
            rate = _FINE_TUNING_RATE * model.settings.learning_rate
            model.settings = dataclasses.replace(model.settings, learning_rate=rate)
    if not model.trainable_weights:
        raise SplError(f"{model.name} has nothing to train. Score it with `evaluate`.")
    model = task.learner(model)
    model.compile(jit_compile=_xla(config))
    return model


def _fit(
    config: Config,
    workdir: Path,
    devices: Devices,
    task: Task,
    model: BaseModel,
    on_step: Callable[[int, folder.Progress], None],
) -> folder.Progress:
    """Takes the run from its checkpoint to its last step."""
    assert config.steps
    with devices.scope():
        learner = devices.place(model)
        learner.compile(learner.settings.optimizer(config.steps), jit_compile=_xla(config))
        learner.optimizer.build(learner.trainable_variables)
    progress = folder.Progress()
    if (workdir / folder.CHECKPOINT_FILE).exists():
        progress = checkpoint.restore(workdir, checkpoint.run_state(learner))
    if remaining := range(progress.step, config.steps):
        task.adapt(learner)
        supervisor = Supervisor(config, workdir if devices.is_chief else None, task, model, progress, on_step)
        with supervisor.deferring_interrupts():
            batches = devices.batches(task.batch, remaining)
            # Keras's own `fit`: the task has seen to the statistics, and the supervisor watches for NaN.
            keras.Model.fit(
                learner, batches, steps_per_epoch=len(remaining), shuffle=False, verbose=0, callbacks=[supervisor]
            )
    if progress.step < config.steps:
        raise KeyboardInterrupt
    return progress
