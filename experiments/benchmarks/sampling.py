"""Measures how long fifty sampled futures of one seed take on one core.

python experiments/benchmarks/sampling.py --model=spl_sampler_h36m --calls=200 --json=sampling.json
"""

import platform

import numpy as np
from absl import app, flags
from latency import CALLS, JSON, MODEL, measure, use_one_core

import spl_tf
from spl_tf import files

SAMPLES = 50

flags.set_default(MODEL, "spl_sampler_h36m")
flags.set_default(CALLS, 200)


def main(_: list[str]) -> None:
    use_one_core()
    model = spl_tf.load_model(MODEL.value)
    spec, random = model.spec, np.random.default_rng(0)
    rotations = random.normal(0, 0.01, (spec.seed_frames, spec.joints, 3)).cumsum(axis=0).astype(np.float32)
    path = np.zeros((spec.seed_frames, 3), np.float32)
    clip = spl_tf.Motion(spec.skeleton, rotations, path, spec.fps)

    def on_arrays() -> object:
        seed = {"rotations": rotations[None].repeat(SAMPLES, axis=0), "root_positions": path[None].repeat(SAMPLES, 0)}
        return model.forecast({**seed, "noise": random.standard_normal((SAMPLES, model.noise_size), np.float32)})

    routes = {"model.forecast": on_arrays, "forecast_samples": lambda: spl_tf.forecast_samples(model, clip, SAMPLES)}
    figures = {}
    for route, call in routes.items():
        figures[route] = measure(call, CALLS.value, warm_up=3)
        print("{:<24} median {median_ms:8.3f} ms   p99 {p99_ms:8.3f} ms".format(route, **figures[route]))
    if JSON.value:
        setting = {"model": MODEL.value, "samples": SAMPLES, "frames": spec.horizon, "calls": CALLS.value}
        files.write_json(JSON.value, {**setting, "machine": platform.platform(), "routes": figures})


if __name__ == "__main__":
    app.run(main)
