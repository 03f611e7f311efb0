"""Times whole `spl-tf` processes on small and large inputs, with their peak memory. It writes results/commands.json.

python experiments/benchmarks/commands.py DATA [--repeats=3] [--only=prepare]

DATA holds h36m and pretrain/cmu24. The other inputs are generated.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from cases import summary

import spl_tf
from spl_tf import files

RESULTS = Path(__file__).with_name("results") / "commands.json"
FRESH = "fresh"  # This folder is emptied before each run.
FIRST_STEP = f"train --dataset=folder --source=wide --workdir={FRESH} --steps=1 --score_splits= --data_dir=prepared"
WITH_CACHE = "The same again, from XLA's cache"
COMMANDS = {
    "`models`": "models",
    "`predict`, a clip of 2 s": f"predict --input=clip.bvh --output={FRESH}/next.bvh",
    "`predict`, 200 joints": f"predict --input=wide/0.bvh --output={FRESH}/next.bvh",
    "`predict`, a take of one hour": f"predict --input=hour/take.bvh --output={FRESH}/next.bvh",
    "`evaluate`, `fast_spl_h36m` under `h36m_mpjpe`": (
        "evaluate --model=fast_spl_h36m --dataset=h36m --source=data/h36m --protocol=h36m_mpjpe --data_dir=prepared"
    ),
    "`export`, `fast_spl_smpl`": f"export --model=fast_spl_smpl --output={FRESH}/served",
    "`export`, `any_spl_human`": f"export --model=any_spl_human --like=clip.bvh --output={FRESH}/served",
    "`prepare`, 8 hours of CMU in 2,090 files": (
        f"prepare --dataset=folder --source=data/pretrain/cmu24 --skip_bad --data_dir={FRESH}"
    ),
    "`prepare`, a take of one hour": f"prepare --dataset=folder --source=hour --data_dir={FRESH}",
    "`train`, one step of `fast_spl` on 200 joints": f"{FIRST_STEP} --model=fast_spl",
    WITH_CACHE: f"{FIRST_STEP} --model=fast_spl",
    "`train`, one step of `any_spl_human` on 200 joints": FIRST_STEP,
}


def swaying(skeleton: spl_tf.Skeleton, seconds: float, fps: float, seed: int) -> spl_tf.Motion:
    """A clip in which every joint sways at a rate of its own."""
    times = np.arange(round(seconds * fps))[:, None, None] / fps
    rates, phases = np.random.default_rng(seed).uniform(1, 6, (2, len(skeleton), 3))
    return spl_tf.Motion(skeleton, 0.3 * np.sin(times * rates + phases), np.sin(times[:, 0] * [0.1, 0.2, 0]), fps)


def with_extra_joints(body: spl_tf.Skeleton, joints: int) -> spl_tf.Skeleton:
    """Fans short chains out from the head and the hands, as a face and fingers do."""
    tips, parents = [body.names.index(name) for name in ("head", "left_wrist", "right_wrist")], list(body.parents)
    for extra in range(joints - len(body)):
        parents.append(len(parents) - 1 if extra % 4 else tips[extra // 4 % 3])
    offsets = np.random.default_rng(0).normal(0, 0.015, (joints - len(body), 3))
    names = [*body.names, *(f"extra{number}" for number in range(len(offsets)))]
    return spl_tf.Skeleton(tuple(names), tuple(parents), np.vstack([body.offsets, offsets]))


def write_inputs(home: Path, data: Path) -> None:
    walk = spl_tf.datasets.walker("walk")
    (home / "data").symlink_to(data.resolve())
    spl_tf.write_motion(home / "clip.bvh", walk[:60])
    spl_tf.write_motion(home / "hour/take.bvh", swaying(walk.skeleton, 3600, 120, 0))
    for take in range(10):
        spl_tf.write_motion(home / f"wide/{take}.bvh", swaying(with_extra_joints(walk.skeleton, 200), 10, 30, take))
    for source in ("--dataset=h36m --source=data/h36m", "--dataset=folder --source=wide"):
        run(f"prepare {source} --data_dir=prepared", home)


def run(command: str, home: Path, cache: bool = False) -> tuple[float, float]:
    """The seconds, and the peak memory in MB of its largest process."""
    shutil.rmtree(home / FRESH, ignore_errors=True)
    variables = os.environ | {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={home / 'xla'}" if cache else ""}
    arguments, start = [sys.executable, "-m", "spl_tf", *command.split()], time.perf_counter()
    process = subprocess.Popen(arguments, cwd=home, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"spl-tf {command} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run only the rows whose label holds this text")
    args = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if args.only and RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        # A process starts with its parent's peak memory, so the large inputs are made in another.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, Path(folder), args.data).result()
        for label, command in COMMANDS.items():
            if args.only in label:
                if cache := label == WITH_CACHE:
                    run(command, Path(folder), cache)
                seconds, peaks = zip(*(run(command, Path(folder), cache) for _ in range(args.repeats)))
                results[label] = summary(seconds) | {"peak_mb": round(max(peaks))}
                print(label, results[label], flush=True)
                files.write_json(RESULTS, results)


if __name__ == "__main__":
    main()
