"""Compares three ways to use a few minutes of one's own data, and writes fine_tuning.json.

python experiments/any_spl/fine_tuning.py DATA [--ways=untouched,fine_tuned,fast_spl] [--sets=bandai,sfu]
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import spl_tf
from spl_tf.training import Config, train

RESULTS = Path(__file__).with_name("fine_tuning.json")
MINUTES = (1, 10)
SPLITS = ("validation", "test")
RUNS = {  # Each has its default recipe. Fine-tuning takes about a minute on one core, and `fast_spl` longer.
    "fine_tuned": Config(init_from="any_spl_human", score_splits=()),
    "fast_spl": Config(model="fast_spl", score_splits=()),
}


def with_minutes(data: Any, minutes: float) -> tuple[Any, float]:
    """The dataset with training clips drawn at random until they last that long, and how long they do last."""
    clips = data.clips("train")
    clips = [clips[number] for number in np.random.default_rng(0).permutation(len(clips))]
    totals = np.cumsum([clip.frames for clip in clips]) / data.description.stored_fps / 60
    count = int(np.abs(totals - minutes).argmin()) + 1
    splits = {clip.name: clip.split for clip in (*clips[:count], *data.clips("+".join(SPLITS)))}
    return data.with_splits(splits), round(float(totals[count - 1]), 1)


def measure(data: Any, way: str) -> dict[str, Any]:
    if way == "untouched":
        model = spl_tf.load_model("any_spl_human")
    else:
        with tempfile.TemporaryDirectory() as workdir:
            model = train(RUNS[way], workdir, data).model
    reports = {split: spl_tf.evaluate(model, data, "world", split) for split in SPLITS}
    return {split: {"windows": report.windows, "shares": report.shares} for split, report in reports.items()}


def record(name: str, result: dict[str, Any]) -> None:
    """Adds a result. Several processes may be at work."""
    with filelock.FileLock(Path(tempfile.gettempdir()) / "fine_tuning.lock"):
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        results[name] = json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))
        RESULTS.write_text(json.dumps(results, sort_keys=True) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ways", type=lambda text: text.split(","), default=["untouched", *RUNS])
    parser.add_argument("--sets", type=lambda text: text.split(","), default=["bandai", "sfu"])
    args = parser.parse_args()
    for name in args.sets:
        whole = spl_tf.load_dataset("folder", args.data / "unseen/tune" / name)
        for minutes in MINUTES:
            data, found = with_minutes(whole, minutes)
            for way in args.ways:
                record(f"{name} {minutes} {way}", {"minutes": found, **measure(data, way)})


if __name__ == "__main__":
    main()
