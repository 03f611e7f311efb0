"""Watches a run from inside `fit`: validation, checkpoints, logs, divergence and Ctrl-C."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tensorboard.summary import Writer

from spl_tf.datasets.windows import Batch
from spl_tf.errors import SplError
from spl_tf.geometry import angle_between_rotvecs
from spl_tf.models import Forecaster
from spl_tf.models.loading import MODEL_FILE
from spl_tf.training import folder
from spl_tf.training.config import Config

_CHECKPOINT_SECONDS = 100
_CHECKPOINT_SHARE = 0.04


def run_state(model: Forecaster) -> list[keras.Variable]:
    """All that changes in training: weights, statistics, random generators, schedules and the optimizer."""
    metrics = set(map(id, model.metrics_variables))
    return [variable for variable in model.variables if id(variable) not in metrics] + model.optimizer.variables


class Supervisor(keras.callbacks.Callback):
    """Keeps the run folder up to date. On a worker that is not the chief, `workdir` is None and nothing is written.

    `plain` is a float32 copy of the model on one device, without an optimizer, which is validated and saved.
    """

    def __init__(
        self,
        config: Config,
        steps: int,
        workdir: Path | None,
        plain: Forecaster,
        validation: Batch | None,
        progress: folder.Progress,
        on_step: Callable[[int, folder.Progress], None],
    ) -> None:
        super().__init__()
        self.config, self.steps, self.workdir, self.plain = config, steps, workdir, plain
        self.validation, self.progress, self.on_step = validation, progress, on_step
        self.interrupted = False
        self._keeps_last = validation is None or config.keep == "last"
        self._marks = {math.ceil(steps * k / config.validations) for k in range(1, config.validations + 1)}
        self._clock = self._saved_at = time.monotonic()
        self._loss_mark = (0, 0.0)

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
            values = [variable.numpy() for variable in run_state(self.model)]
            if not all(np.isfinite(value).all() for value in values):
                self._diverged()
            if marked:
                # Keras reports the mean loss since `fit` began; this recovers the mean since the last mark.
                (count, total), self._loss_mark = self._loss_mark, (batch + 1, (batch + 1) * mean_loss)
                self._validate(self.workdir, (self._loss_mark[1] - total) / (batch + 1 - count))
            elif stopping and (self._keeps_last or progress.best is None):
                self._copy().save(self.workdir / MODEL_FILE)
            folder.save_checkpoint(self.workdir, values, progress)
            self._saved_at = now
        if stopping:
            self.model.stop_training = True
        self.on_step(self.steps, progress)

    def _copy(self) -> Forecaster:
        self.plain.set_weights(self.model.get_weights())
        return self.plain

    def _validate(self, workdir: Path, loss: float) -> None:
        progress, model = self.progress, self._copy()
        scalars, improved = {"loss": loss}, False
        if self.validation:
            seed, future = self.validation
            angles = angle_between_rotvecs(future["rotations"], model.forecast(seed)["rotations"])
            scalars["validation"] = error = float(angles[..., list(model.spec.modelled)].mean())
            if not math.isfinite(error):
                self._diverged()
            if improved := progress.best is None or error < progress.best:
                progress.best = error
        if improved or self._keeps_last:
            model.save(workdir / MODEL_FILE)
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
