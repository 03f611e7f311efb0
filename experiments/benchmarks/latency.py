"""Measures one frame's latency on one core, for each way of serving a model.

    python experiments/benchmarks/latency.py --model=fast_spl_h36m --model=any_spl_human --json=latency.json

`--model` is anything that `load_model` takes, or an architecture's name, which is then built on `specs.AMASS`. A model
without a rig is put on that spec too.
"""

import itertools
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from cases import times_of

import spl_tf
from spl_tf import files
from spl_tf.serving import trials

MODELS = flags.DEFINE_multi_string("model", "fast_spl", "A pretrained name, a run folder, a file or an architecture.")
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
    median, tail = np.percentile(times_of(call, warm_up + calls)[warm_up:], [50, 99])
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
        yield name, partial(run, {"rotations": seed})
    if hasattr(model, "predictor"):
        spl_tf.serving.export(model, folder / "engine", "engine")
        run = spl_tf.serving.load_exported(folder / "engine", "engine", threads=1)
        yield "engine", partial(run, trials.of_frames(model, set()).inputs)
    import tensorflow as tf  # Only after `use_one_core`.

    served = tf.saved_model.load(str(folder / "saved_model"))
    yield "saved_model_one_window", lambda: served.signatures["one_window"](tf.constant(seed))["rotations"].numpy()


def measure_routes(name: str) -> dict[str, dict[str, float]]:
    model = spl_tf.create_model(name, spl_tf.specs.AMASS) if name in spl_tf.list_models() else spl_tf.load_model(name)
    model = model if model.spec else model.for_spec(spl_tf.specs.AMASS)
    full_window = int(model.spec.seed_frames * max(1, TRACKER_FPS / model.spec.fps))
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for route, call in routes(model, Path(folder)):
            figures[route] = measure(call, CALLS.value, warm_up=full_window)
            print("{} {:<24} median {median_ms:8.3f} ms   p99 {p99_ms:8.3f} ms".format(name, route, **figures[route]))
    return figures


def main(_: list[str]) -> None:
    use_one_core()
    figures = {name: measure_routes(name) for name in MODELS.value}
    if JSON.value:
        files.write_json(JSON.value, {"calls": CALLS.value, "machine": platform.platform(), "models": figures})


if __name__ == "__main__":
    app.run(main)
