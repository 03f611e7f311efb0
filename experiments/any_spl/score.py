"""Scores an `any_spl` on rigs that it has never seen, and writes scores.json.

python experiments/any_spl/score.py DATA [--model=any_spl_human] [--only=S11,bandai]

DATA holds h36m and unseen. Choose by the sets up to kard alone: the others are for a finished model.
"""

import argparse
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import spl_tf
from spl_tf import rigs
from spl_tf.geometry import humans, tree
from spl_tf.io.h36m import read_h36m

SETS = {  # Each set's folder, and the split that is scored.
    "S11": ("h36m", "validation"),
    "bandai": ("unseen/tune/bandai", "all"),
    "sfu": ("unseen/tune/sfu", "all"),
    "kard": ("unseen/tune/kard", "all"),
    "mixamo": ("unseen/report/mixamo", "all"),
    "xsens_seated": ("unseen/report/xsens_seated", "all"),
    "dog": ("unseen/report/dog", "all"),
}
SEVENTEEN = [humans.H36M.names[joint] for joint in humans.H36M_17]
WALKS_OF_A_SET, SAMPLES_OF_A_WALK = 24, 8


def rounded(result: Any) -> Any:
    return json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))


def summary(report: spl_tf.evaluation.Report) -> dict[str, Any]:
    means = {name: by_action["mean"] for name, by_action in report.metrics.items()}
    return {"windows": report.windows, "horizons_ms": report.horizons_ms, "metrics": means, "shares": report.shares}


def walks(data: Path) -> list[spl_tf.Motion]:
    """Five seconds each of straight walks by S11 and from bandai."""
    h36m = [read_h36m(path) for path in sorted(data.glob("h36m/**/S11/walking_*.txt"))]
    bandai = [spl_tf.read_motion(path) for path in sorted(data.glob("unseen/tune/bandai/*_walk_*.bvh"))]
    chosen = []
    for clips in (h36m, bandai):
        length = round(5 * clips[0].fps)
        pieces = [clip[at : at + length] for clip in clips for at in range(0, len(clip) - length, length // 2)]
        chosen += pieces[:: max(len(pieces) // WALKS_OF_A_SET, 1)][:WALKS_OF_A_SET]
    return chosen


def gait(model: Any, clips: list[spl_tf.Motion]) -> dict[str, float]:
    """Over 3 s: how far the lowest joint strays from the floor, and the limbs' pace in the third second."""
    rows = []
    for number, clip in enumerate(clips):
        second, upright = round(clip.fps), rigs.upright(clip.up_axis())
        seed = clip[: 2 * second]
        body = rigs.subtrees(clip.skeleton.parents)[rigs.find_root(clip.skeleton.parents, seed.positions())]
        futures = [
            spl_tf.forecast(model, seed, 3000),
            *spl_tf.forecast_samples(model, seed, SAMPLES_OF_A_WALK, 3000, seed=number),
            clip[2 * second :],
        ]
        places = np.stack([future.positions()[:, body] for future in futures]) @ upright.T
        heights = (seed.positions()[:, body] @ upright.T)[..., 2]
        floor, height = np.median(heights.min(axis=1)), np.median(np.ptp(heights, axis=1))
        strays = np.abs(places[..., 2].min(axis=2) - floor).max(axis=1) / height
        limbs = (places - places[:, :, :1])[:, 2 * second :]
        paces = np.linalg.norm(np.diff(limbs, axis=1), axis=-1).mean(axis=(1, 2))
        rows.append([strays[0], strays[-1], paces[0] / paces[-1], paces[1:-1].mean() / paces[-1]])
    names = ("floor", "true_floor", "pace", "sampled_pace")
    return {"walks": len(clips), **dict(zip(names, np.mean(rows, axis=0).tolist()))}


def steadiness(model: Any, data: Path) -> dict[str, float]:
    """How much the forecast at 400 ms of a still pose shakes, in mm on each axis, with 20 mm of noise on its points."""
    clip, random = read_h36m(next(data.glob("h36m/**/S11/waiting_1.txt"))), np.random.default_rng(0)
    parents = tree.subtree_parents(clip.skeleton.parents, humans.H36M_17)
    deviations = []
    for pose in clip.positions()[:: len(clip) // 8, humans.H36M_17]:
        noisy = spl_tf.Keypoints(pose + random.normal(0, 0.02, (120, *pose.shape)), 30, parents=parents, up="y")
        futures = spl_tf.forecast(model, [noisy[end - 60 : end] for end in range(60, 120)], 400)
        deviations.append(np.std([future.positions()[-1] for future in futures], axis=0).mean())
    return {"input_mm": 20, "forecast_mm": 1000 * float(np.mean(deviations))}


def measurements(model: Any, data: Path) -> dict[str, Callable[[], Any]]:
    @functools.cache
    def dataset(folder: str) -> Any:
        if folder == "h36m":
            return spl_tf.load_dataset("h36m", data / folder)
        return spl_tf.load_dataset("folder", data / folder, skip_bad=True)

    def world(name: str, model: Any = model, **options: Any) -> dict[str, Any]:
        folder, split = SETS[name]
        return summary(spl_tf.evaluate(model, dataset(folder), "world", split, **options))

    def holding_a_noisy_pose() -> dict[str, Any]:
        def hold(seed: np.ndarray) -> np.ndarray:
            return seed[:, -1:].repeat(seed.shape[1], axis=1)

        options: dict[str, Any] = {"returns": "positions", "points": SEVENTEEN, "noise_mm": 20}
        return summary(spl_tf.evaluate(hold, dataset("h36m"), "world", "validation", **options))

    return {
        **{name: functools.partial(world, name) for name in SETS},
        "S11 fast_spl_h36m": lambda: world("S11", spl_tf.load_model("fast_spl_h36m")),
        "S11 points": functools.partial(world, "S11", points=SEVENTEEN),
        "S11 noise": functools.partial(world, "S11", points=SEVENTEEN, noise_mm=20),
        "S11 noise held": holding_a_noisy_pose,
        "S11 lost": functools.partial(world, "S11", points=SEVENTEEN, lost=0.2),
        **{f"{name} noise": functools.partial(world, name, noise_mm=20) for name in ("bandai", "sfu", "kard")},
        "steadiness": lambda: steadiness(model, data),
        "gait": lambda: gait(model, walks(data)),
        "h36m_mpjpe": lambda: summary(spl_tf.evaluate(model, dataset("h36m"), "h36m_mpjpe")),
        "h36m_stochastic": lambda: summary(spl_tf.evaluate(model, dataset("h36m"), "h36m_stochastic", points=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="any_spl_human")
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("scores.json"))
    args = parser.parse_args()
    for name, measure in measurements(spl_tf.load_model(args.model), args.data).items():
        if name in (args.only or [name]):
            result = rounded(measure())
            print(name, result.get("shares") or result, flush=True)
            earlier = json.loads(args.output.read_text()) if args.output.exists() else {}
            args.output.write_text(json.dumps(earlier | {name: result}) + "\n")


if __name__ == "__main__":
    main()
