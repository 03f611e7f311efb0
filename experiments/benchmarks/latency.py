"""Measures one frame's latency on one core, for each way of serving a model.

    python experiments/benchmarks/latency.py --model=fast_spl_h36m --json=latency.json

`--model` is anything that `load_model` takes, or an architecture's name, which is then built on `specs.AMASS`.
"""

import itertools
import os
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import spl_tf
from spl_tf import files

MODEL = flags.DEFINE_string("model", "fast_spl", "A pretrained name, a run folder, a .keras file or an architecture.")
JSON = flags.DEFINE_string("json", None, "Where to write the figures.")
CALLS = flags.DEFINE_integer("calls", 2000, "Timed calls on each route.", lower_bound=1)

TRACKER_FPS = 90  # A headset's rate, which the stream must resample.


def use_one_core() -> None:
    """Must run before anything starts TensorFlow's threads."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", CUDA_VISIBLE_DEVICES="-1")


def measure(call: Callable[[], object], calls: int, warm_up: int) -> dict[str, float]:
    """The median and the 99th percentile, in milliseconds."""
    seconds = []
    for _ in range(warm_up + calls):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    median, tail = 1000 * np.percentile(seconds[warm_up:], [50, 99])
    return {"median_ms": round(median, 3), "p99_ms": round(tail, 3)}


def routes(model: Any, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each route's name, and one frame's work on it: NumPy in, NumPy out."""
    spec = model.spec
    steps = np.random.default_rng(0).normal(0, 0.01, (1, spec.seed_frames, spec.joints, 3))
    seed = steps.cumsum(axis=1).astype(np.float32)
    poses, stream = itertools.cycle(seed[0]), spl_tf.Stream(model)
    yield "stream", lambda: stream.push(next(poses))
    stream.reset()
    clock = itertools.count(0, 1 / TRACKER_FPS)
    yield f"stream_from_{TRACKER_FPS}_hz", lambda: stream.push(next(poses), np.zeros(3), next(clock))
    for name in ("saved_model", "onnx", "litert"):
        spl_tf.serving.export(model, folder / name, name)
        run = spl_tf.serving.load_exported(folder / name, name, threads=1)
        yield name, lambda run=run: run({"rotations": seed})
    import tensorflow as tf  # Only after `use_one_core`.

    served = tf.saved_model.load(str(folder / "saved_model"))
    yield "saved_model_one_window", lambda: served.signatures["one_window"](tf.constant(seed))["rotations"].numpy()


def main(_: list[str]) -> None:
    use_one_core()
    name = MODEL.value
    model = spl_tf.create_model(name, spl_tf.specs.AMASS) if name in spl_tf.list_models() else spl_tf.load_model(name)
    full_window = int(model.spec.seed_frames * max(1, TRACKER_FPS / model.spec.fps))
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for route, call in routes(model, Path(folder)):
            figures[route] = measure(call, CALLS.value, warm_up=full_window)
            print("{:<24} median {median_ms:8.3f} ms   p99 {p99_ms:8.3f} ms".format(route, **figures[route]))
    if JSON.value:
        setting = {"model": name, "parameters": model.count_params(), "calls": CALLS.value}
        files.write_json(JSON.value, {**setting, "machine": platform.platform(), "routes": figures})


if __name__ == "__main__":
    app.run(main)
