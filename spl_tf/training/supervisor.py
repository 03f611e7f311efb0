"""Watches a run from inside `fit`: validation, checkpoints, logs, divergence and Ctrl-C."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tensorboard.summary import Writer

from spl_tf.errors import SplError
from spl_tf.models.core.base import BaseModel
from spl_tf.models.loading import MODEL_FILE
from spl_tf.training import checkpoint, folder
from spl_tf.training.config import Config
from spl_tf.training.task import Task

_CHECKPOINT_SECONDS = 100
_CHECKPOINT_SHARE = 0.04


class Supervisor(keras.callbacks.Callback):
    """Keeps the run folder up to date. On a worker that is not the chief, `workdir` is None and nothing is written.

    `kept` is the model that is validated and saved, in float32 on one device. It may be the one that is being trained.
    """

    def __init__(
        self,
        config: Config,
        workdir: Path | None,
        task: Task,
        kept: BaseModel,
        progress: folder.Progress,
        on_step: Callable[[int, folder.Progress], None],
    ) -> None:
        super().__init__()
        assert config.steps
        self.steps, self.workdir, self.task, self.kept = config.steps, workdir, task, kept
        self.progress, self.on_step = progress, on_step
        self.interrupted = False
        self._keeps_last = not task.validates or config.keep == "last"
        self._fine_tunes = bool(config.init_from)
        self._marks = {math.ceil(config.steps * k / config.validations) for k in range(1, config.validations + 1)}
        self._clock = self._saved_at = time.monotonic()
        self._loss_mark = (0, 0.0)

    @contextlib.contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """The first Ctrl-C lets the step finish and the run be saved; a second stops at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def stop(*_: Any) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        before = signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.workdir or self.progress.step:
            return
        if self._fine_tunes and not self._keeps_last:
            self.progress.best = self.progress.start = self.task.validate(self._current())
        checkpoint.save(self.workdir, self._state(), self.progress)  # So a model never lies there without one.
        if self.progress.start is not None:
            self._save(self.workdir)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        progress, now, mean_loss = self.progress, time.monotonic(), float(np.mean(logs["loss"]))
        progress.step += 1
        progress.seconds += now - self._clock
        self._clock = now
        if not math.isfinite(mean_loss):
            self._diverged()
        stopping = self.interrupted and progress.step < self.steps  # Read once: the signal can come at any moment.
        marked = progress.step in self._marks
        due = progress.step % max(int(self.steps * _CHECKPOINT_SHARE), 1) == 0
        if self.workdir and (marked or due or stopping or now - self._saved_at > _CHECKPOINT_SECONDS):
            values = self._state()
            if marked:
                # Keras reports the mean loss since `fit` began; this recovers the mean since the last mark.
                (count, total), self._loss_mark = self._loss_mark, (batch + 1, (batch + 1) * mean_loss)
                self._validate(self.workdir, (self._loss_mark[1] - total) / (batch + 1 - count))
            elif stopping and (self._keeps_last or progress.best is None):
                self._save(self.workdir)
            checkpoint.save(self.workdir, values, progress)
            self._saved_at = now
        if stopping:
            self.model.stop_training = True
        self.on_step(self.steps, progress)

    def _state(self) -> dict[str, np.ndarray]:
        values = {name: variable.numpy() for name, variable in checkpoint.run_state(self.model).items()}
        if not all(np.isfinite(value).all() for value in values.values()):
            self._diverged()
        return values

    def _current(self) -> BaseModel:
        if self.kept is not self.model:
            self.kept.set_weights(self.model.get_weights())
        return self.kept

    def _save(self, workdir: Path) -> None:
        model = self.task.to_keep(self._current())
        with model.without_optimizer():
            model.save(workdir / MODEL_FILE)

    def _validate(self, workdir: Path, loss: float) -> None:
        progress, scalars, improved = self.progress, {"loss": loss}, False
        if self.task.validates:
            scalars["validation"] = error = self.task.validate(self._current())
            if not math.isfinite(error):
                self._diverged()
            if improved := progress.best is None or error < progress.best:
                progress.best = error
        if improved or self._keeps_last:
            self._save(workdir)
        progress.history.append({"step": progress.step, "seconds": round(progress.seconds, 1), **scalars})
        writer = Writer(str(workdir / folder.LOGS))
        for name, value in scalars.items():
            writer.add_scalar(name, value, progress.step)
        writer.close()

    def _diverged(self) -> None:
        kept = self.workdir and (self.workdir / MODEL_FILE).exists()
        raise SplError(
            f"Training diverged at step {self.progress.step}: the loss or the weights turned NaN or infinite. "
            + (f"The model kept before that is in {self.workdir}. " if kept else "")
            + "Try a lower learning rate."
        )
