"""Trains each flagfile here, and records one error for all models against the processor time spent on training.

python experiments/later_short/race.py DATA [NAME ...]

DATA holds Human3.6M. It writes NAME.json, and then draws docs/images/race.png from all results.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from spl_tf import specs
from spl_tf.cli import flags
from spl_tf.evaluation.protocols.h36m import H36mMpjpe
from spl_tf.evaluation.scoring import predictor_for, window_scores
from spl_tf.training import Config, folder, train
from spl_tf.training.task import SingleDataset

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from run import write_result  # noqa: E402

BATCH_SIZE = 64


class Glance(H36mMpjpe):
    """`h36m_mpjpe` at 400 ms, on a sixteenth of its windows."""

    spec = specs.H36M
    frames = (10,)
    draws = 16


class Race(SingleDataset):
    """Validates by `Glance` on S11. Its clock stands still meanwhile."""

    def adapt(self, model: Any) -> None:
        self.curve: list[dict[str, float]] = []
        self._seconds, self._since = 0.0, time.process_time()
        super().adapt(model)

    def validate(self, model: Any) -> float:
        self._seconds += time.process_time() - self._since
        rules = Glance(self.data)
        predictor = predictor_for(model, rules, BATCH_SIZE, "rotations")
        (scores,) = window_scores([predictor], rules, rules.windows("validation"), BATCH_SIZE)
        error = float(scores["mpjpe"].mean())
        self.curve.append({"processor_seconds": round(self._seconds, 1), "mm": round(error, 2)})
        self._since = time.process_time()
        return error


def race(name: str, source: str, data_dir: str | None) -> None:
    config: Config = flags.to_config(flags.parse("train", [f"--flagfile={HERE / name}.flags"]))
    config = dataclasses.replace(config, source=source, data_dir=data_dir)
    task = Race(config, config.load_dataset())
    with tempfile.TemporaryDirectory() as workdir:
        train(config, workdir, task)
        used, scores = (
            json.loads(Path(workdir, file).read_text()) for file in (folder.CONFIG_FILE, folder.SCORES_FILE)
        )
    write_result(HERE / f"{name}.json", used | scores | {"curve": task.curve})


def draw() -> None:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for path in sorted(HERE.glob("*.json")):
        curve = json.loads(path.read_text())["curve"]
        axes.plot([row["processor_seconds"] / 60 for row in curve], [row["mm"] for row in curve], ".-", label=path.stem)
    axes.set(xlabel="minutes of training on one core", ylabel="error on S11 at 400 ms, mm", xlim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(HERE.parents[1] / "docs/images/race.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("names", nargs="*", default=[path.stem for path in sorted(HERE.glob("*.flags"))])
    parser.add_argument("--data_dir")
    args = parser.parse_args()
    for name in args.names:
        race(name, args.source, args.data_dir)
    draw()
