"""Prepares generated files of AMASS's size, and reports the time, the peak memory and the time to draw a batch.

    python experiments/benchmarks/scale.py --json=scale.json
    python experiments/benchmarks/scale.py --frames=900000 --clips=860

The files go to a temporary folder (set TMPDIR to move it). The full size needs about 8 GB of disk.
"""

import argparse
import importlib
import json
import os
import platform
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from spl_tf import files, specs
from spl_tf.datasets import load_dataset

BATCH_SIZE = 64


def write_clips(source: Path, frames: int, clips: int) -> None:
    """Writes 60 Hz clips, with lengths spread from a second to minutes as AMASS's are."""
    rng = np.random.default_rng(0)
    ends = np.cumsum(rng.lognormal(sigma=1.0, size=clips))
    lengths = 1 + np.diff(np.rint(ends / ends[-1] * (frames - clips)), prepend=0).astype(int)
    for clip, length in enumerate(lengths):
        rates, phases = rng.random((2, 3 * specs.AMASS.joints + 3), np.float32)
        values = 0.5 * np.sin(np.arange(length, dtype=np.float32)[:, None] * 0.1 * rates + 6 * phases)
        path = source / f"subject_{clip // 25}" / f"{clip}_poses.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, poses=values[:, 3:], trans=values[:, :3], mocap_framerate=60.0)


def peak_megabytes() -> float:
    """The most memory that this process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(folder: Path, frames: int, clips: int) -> dict[str, object]:
    """Generates, prepares, reopens and samples one dataset."""
    write_clips(folder / "source", frames, clips)
    for module in ("tensorflow", "spl_tf.datasets.builders"):  # Their import does not grow with the data.
        importlib.import_module(module)
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        data = load_dataset("amass", folder / "source", data_dir=folder / "prepared")
        seconds.append(time.perf_counter() - start)
    peak = peak_megabytes()  # Before sampling, whose mapped pages count too, though the system may drop them.

    sampler, draws = data.sampler("train", BATCH_SIZE, augment=True), []
    for step in range(200):
        start = time.perf_counter()
        sampler(step)
        draws.append(time.perf_counter() - start)
    return {
        "frames": len(data.frames),
        "clips": len(data.clips("all")),
        "prepare_s": round(seconds[0], 2),
        "prepare_peak_mb": round(peak),
        "reopen_s": round(seconds[1], 3),
        "batch_size": BATCH_SIZE,
        "batch_median_ms": round(1000 * float(np.median(draws)), 2),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=9_000_000)
    parser.add_argument("--clips", type=int, default=8_600)
    parser.add_argument("--json", type=Path, help="Also write the figures to this file.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(Path(folder), arguments.frames, arguments.clips)
    print(json.dumps(figures, indent=1))
    if arguments.json:
        files.write_json(arguments.json, figures)


if __name__ == "__main__":
    main()
