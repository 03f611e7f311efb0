"""The training function."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from spl_tf import files
from spl_tf.datasets import Augment, Dataset
from spl_tf.errors import SplError
from spl_tf.evaluation import Report, evaluate, protocol_windows
from spl_tf.evaluation.protocols import get_protocol
from spl_tf.evaluation.scoring import check_spec
from spl_tf.models import Forecaster, create_model, load_model
from spl_tf.training import folder
from spl_tf.training.config import Config
from spl_tf.training.devices import Devices
from spl_tf.training.supervisor import Supervisor, run_state

_STATISTICS_WINDOWS = 2048
_VALIDATION_WINDOWS = 256


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run.

    Attributes:
        model: The kept model; None on a worker that is not the chief.
        reports: Its scores, for each protocol and split.
        notes: What could not be validated or scored, and why.
    """

    model: Forecaster | None
    reports: list[Report]
    notes: list[str]


def train(
    config: Config,
    workdir: files.PathLike,
    data: Dataset | None = None,
    on_step: Callable[[int, folder.Progress], None] = lambda steps, progress: None,
) -> Result:
    """Trains, scores and fills the run folder. Called again with the same arguments, it resumes.

    Args:
        config: The run.
        workdir: The run folder.
        data: Use this dataset, in place of the one that `config` names.
        on_step: Called after each step, with the run's length and its progress.

    Raises:
        KeyboardInterrupt: After Ctrl-C, once the checkpoint and a usable model are saved.
    """
    workdir, devices = Path(workdir).expanduser(), Devices(config)
    data = data or config.load_dataset()
    model, plain = _make_models(config, data, devices)
    config = dataclasses.replace(config, model=model.name).with_defaults(**model.recipe)
    assert config.steps and config.reverse is not None and config.speed is not None

    augment = Augment(bool(config.mirror), config.reverse, config.speed)
    window = model.spec.replace(horizon=model.training_horizon)
    sampler = data.sampler(config.train_split, config.batch_size, window, augment, config.seed)
    notes: list[str] = []
    validation = _validation_windows(config, data, model, notes)
    to_score = _scorable(config, data, model, notes)

    with folder.claim(workdir, config, data.description.fingerprint) if devices.is_chief else contextlib.nullcontext():
        with devices.scope():
            model.compile(
                model.optimization.optimizer(config.steps), jit_compile="auto" if config.xla is None else config.xla
            )
            model.optimizer.build(model.trainable_variables)
        progress = folder.restore_checkpoint(workdir, run_state(model))
        if progress.step < config.steps:
            sample = data.sampler(config.train_split, _STATISTICS_WINDOWS // 8, window, augment, config.seed)
            model.adapt(map(sample, range(8)))
            chief_folder = workdir if devices.is_chief else None
            supervisor = Supervisor(config, config.steps, chief_folder, plain, validation, progress, on_step)
            remaining = range(progress.step, config.steps)
            with _deferring_interrupts(supervisor):
                batches = devices.batches(sampler, remaining)
                model.fit(batches, steps_per_epoch=len(remaining), verbose=0, callbacks=[supervisor])
            if progress.step < config.steps:
                raise KeyboardInterrupt
        if not devices.is_chief:
            return Result(None, [], notes)
        kept = load_model(workdir)
        plain.set_weights(kept.get_weights())  # Its forecast is compiled already.
        reports = [evaluate(plain, data, protocol, split) for protocol, split in to_score]
        summary = {
            "parameters": sum(int(np.prod(weight.shape)) for weight in kept.trainable_weights),
            "hardware": devices.describe(),
            "seconds": round(progress.seconds, 1),
            "history": progress.history,
            "reports": [report.to_dict() for report in reports],
        }
        files.write_json(workdir / folder.SCORES_FILE, summary)
        return Result(kept, reports, notes)


def _make_models(config: Config, data: Dataset, devices: Devices) -> tuple[Forecaster, Forecaster]:
    """The model to train, and a plain copy of it to validate and save."""
    keras.utils.set_random_seed(config.seed)
    if config.init_from:
        start = load_model(config.init_from)
    else:
        protocol = next(iter(config.protocols), None)
        spec = get_protocol(data, protocol).spec if protocol == "amass_mpjpe" else data.spec
        start = create_model(config.model, spec, **config.options)
    if not start.trainable_weights:
        raise SplError(f"{start.name} has nothing to train. Score it with `evaluate`.")
    blueprint = start.get_config()
    if config.init_from:
        blueprint |= {"learning_rate": blueprint["learning_rate"] / 4, **config.options}
    plain = type(start).from_config(blueprint)
    with devices.scope():
        model = type(start).from_config(blueprint)
    if [weight.shape for weight in model.weights] != [weight.shape for weight in start.weights]:
        raise SplError(
            f"The options {config.options} change the sizes of {config.init_from}, so it cannot be fine-tuned."
        )
    model.set_weights(start.get_weights())
    plain.jit_compile = start.jit_compile if config.xla is None else config.xla
    return model, plain


def _validation_windows(config: Config, data: Dataset, model: Forecaster, notes: list[str]) -> Any:
    if set(data.clips("validation")) & set(data.clips(config.train_split)):
        return None
    try:
        windows = data.fixed("validation", model.spec, hop=model.spec.horizon)
    except SplError as error:
        notes.append(f"{error} So the last weights were kept.")
        return None
    return windows[np.unique(np.linspace(0, len(windows) - 1, _VALIDATION_WINDOWS).astype(int))].cut()


def _scorable(config: Config, data: Dataset, model: Forecaster, notes: list[str]) -> list[tuple[str, str]]:
    """The protocols and splits to score. Checked before training, so that a mistake costs no time."""
    pairs, trained = [], set(data.clips(config.train_split))
    for protocol in config.protocols or [data.description.protocol]:
        check_spec(model.spec, data, protocol)
        for split in config.score_splits:
            if trained & set(data.clips(split)):
                notes.append(f"The {split!r} split is not scored: it was trained on.")
                continue
            try:
                protocol_windows(data, protocol, split)
                pairs.append((protocol, split))
            except SplError as error:
                notes.append(f"{error} It is not scored.")
    return pairs


@contextlib.contextmanager
def _deferring_interrupts(supervisor: Supervisor) -> Iterator[None]:
    """The first Ctrl-C lets the step finish and the run be saved; a second stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: Any) -> None:
        supervisor.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
