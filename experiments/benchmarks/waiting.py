"""How long a user of `any_spl_human` waits: for a whole command, for a first forecast, and for each one after that."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import spl_tf
from spl_tf import files

CALLS, COMMANDS = 200, 10


def timed(work: Callable[[], Any], calls: int) -> dict[str, float]:
    """The median, the least and the most of so many calls, in ms."""
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        work()
        times.append(round(1000 * (time.perf_counter() - start), 2))
    return {"median": statistics.median(times), "least": min(times), "most": max(times)}


def command(*arguments: str) -> Callable[[], Any]:
    return lambda: subprocess.run([sys.executable, "-m", "spl_tf", *arguments], check=True, capture_output=True)


def main() -> None:
    walk, model = spl_tf.datasets.walker("walk"), spl_tf.load_model("any_spl_human")
    clip, frames = walk[:60], itertools.cycle(zip(walk.rotations, walk.root_positions))
    results = {"The first `forecast` after loading": timed(lambda: spl_tf.forecast(model, clip), 1)}
    results["`forecast` after that"] = timed(lambda: spl_tf.forecast(model, clip), CALLS)
    stream = spl_tf.Stream(model, like=clip)
    stream.push(clip)
    results["`Stream.push`"] = timed(lambda: stream.push(*next(frames)), CALLS)
    with tempfile.TemporaryDirectory() as folder:
        spl_tf.write_motion(f"{folder}/clip.bvh", clip)
        predict = command("predict", f"--input={folder}/clip.bvh", f"--output={folder}/next.bvh")
        results["`spl-tf predict`, whole process"] = timed(predict, COMMANDS)
    results["`spl-tf models`, whole process"] = timed(command("models"), COMMANDS)
    files.write_json(Path(__file__).with_name("results") / "waiting.json", results)
    print(results)


if __name__ == "__main__":
    main()
