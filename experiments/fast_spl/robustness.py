"""An SMPL model's `joint_angle` error, as a share of zero-velocity's, on clips that stand in for users' data."""

import argparse

import numpy as np

import spl_tf
from spl_tf import files, specs
from spl_tf import geometry as g
from spl_tf.datasets import Dataset
from spl_tf.evaluation.metrics import amass_metrics

SEED, HORIZON = specs.AMASS.seed_frames, specs.AMASS.horizon
# For each SMPL joint, the Human3.6M joint that it follows.
FOLLOWS = (0, 6, 1, 11, 7, 2, 11, 8, 3, 12, 9, 4, 13, 16, 24, 14, 17, 25, 18, 26, 19, 27)


def played(data: Dataset, split: str, speed: float = 1, hop: int = 24, only: str = "") -> np.ndarray:
    """Whole windows at 60 Hz, from the clips with `only` in their names."""
    spec = data.spec.replace(fps=60 / speed, seed_frames=SEED, horizon=HORIZON)
    windows = data.fixed(split, spec, hop=round(hop / speed))
    clips = [clip for clip in data.clips(split) if only in clip.name]
    chosen = np.any([(clip.start <= windows.starts) & (windows.starts < clip.start + clip.frames) for clip in clips], 0)
    return np.concatenate([part["rotations"] for part in windows[chosen].cut()], axis=1)


def in_body_frame(rotations: np.ndarray, skeleton: g.Skeleton) -> np.ndarray:
    """Global rotation matrices, with the root's set to the identity."""
    local = g.rotvec_to_rotmat(rotations * (np.arange(rotations.shape[-2]) > 0)[:, None].astype(np.float32))
    return g.forward_kinematics(local, skeleton.parents, skeleton.offsets)[0]


def retargeted(windows: np.ndarray, human_walk: np.ndarray, smpl_walk: np.ndarray) -> np.ndarray:
    """Human3.6M windows on SMPL's joints. The two rigs are matched in their mean walking poses."""
    human, smpl = specs.H36M.skeleton, specs.AMASS.skeleton
    theirs = g.nearest_rotation(in_body_frame(human_walk, human).mean(axis=(0, 1)))[list(FOLLOWS)]
    ours = g.nearest_rotation(in_body_frame(smpl_walk, smpl).mean(axis=(0, 1)))
    turns = in_body_frame(windows, human)[:, :, list(FOLLOWS)] @ (theirs.swapaxes(-1, -2) @ ours)
    return g.rotmat_to_rotvec(turns[:, :, np.maximum(smpl.parents, 0)].swapaxes(-1, -2) @ turns)


def make_cases(cmu: Dataset, h36m: Dataset, split: str) -> dict[str, np.ndarray]:
    random, clean = np.random.default_rng(0), played(cmu, split)
    axes = g.arrays.normalize(random.normal(size=(len(clean), 1, 22, 3)))
    turns = g.rotvec_to_quat(axes * random.uniform(0, np.radians(30), (len(clean), 1, 22, 1)))
    jitter = np.radians(1) * random.normal(size=clean.shape) * (np.arange(SEED + HORIZON) < SEED)[:, None, None]
    walks = played(h36m, "train", hop=600, only="walking_"), played(cmu, "train", only="12_01")
    return {
        "CMU as recorded": clean,
        "CMU, each joint turned by up to 30 degrees": g.quat_to_rotvec(g.quat_multiply(turns, g.rotvec_to_quat(clean))),
        "CMU, 1 degree of jitter on each axis of the seed": clean + jitter,
        "CMU at 0.6 times the speed": played(cmu, split, 0.6),
        "CMU at 3 times the speed": played(cmu, split, 3),
        "Human3.6M, all actions": retargeted(played(h36m, split, hop=180), *walks),
        "Human3.6M, walking": retargeted(played(h36m, split, hop=48, only="walking_"), *walks),
        "Human3.6M, walking at 3 times the speed": retargeted(played(h36m, split, 3, 48, "walking_"), *walks),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast_spl_smpl")
    parser.add_argument("--source", required=True, help="the CMU clips in AMASS format")
    parser.add_argument("--split_dir")
    parser.add_argument("--h36m", required=True, help="the Human3.6M folder")
    parser.add_argument("--split", default="test")
    parser.add_argument("--json")
    args = parser.parse_args()
    model, cmu = spl_tf.load_model(args.model), spl_tf.load_dataset("amass", args.source, split_dir=args.split_dir)
    ratios = {}
    for name, windows in make_cases(cmu, spl_tf.load_dataset("h36m", args.h36m), args.split).items():
        seeds, true = windows[:, :SEED], windows[:, SEED:]
        forecasts = model.predict(seeds, batch_size=16), np.repeat(seeds[:, -1:], HORIZON, axis=1)
        ours, still = (amass_metrics(true, forecast)["joint_angle"].mean(axis=0) for forecast in forecasts)
        ratios[name] = [round(float(ratio), 3) for ratio in (ours / still)[[0, 3]]]
        print(f"{name}: {ratios[name]} at 100 and 400 ms, {len(windows)} windows")
    if args.json:
        files.write_json(args.json, {"model": args.model, "split": args.split, "ratios": ratios})


if __name__ == "__main__":
    main()
