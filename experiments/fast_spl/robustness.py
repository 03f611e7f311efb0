"""An SMPL model's `joint_angle` error, as a share of zero-velocity's, on altered clips that stand in for other data."""

import argparse

import numpy as np

import spl_tf
from spl_tf import files
from spl_tf import geometry as g
from spl_tf.evaluation.metrics import amass_metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "model": "fast_spl_smpl",
        "source": None,
        "split_dir": None,
        "split": "test",
        "json": None,
    }.items():
        parser.add_argument(f"--{name}", default=default)
    args = parser.parse_args()
    model, data = spl_tf.load_model(args.model), spl_tf.load_dataset("amass", args.source, split_dir=args.split_dir)
    random = np.random.default_rng(0)

    def played(speed: float) -> np.ndarray:
        return np.concatenate(data.arrays(args.split, data.spec.replace(fps=60 / speed), hop=round(24 / speed)), axis=1)

    clean = played(1)
    axes = g.arrays.normalize(random.normal(size=(len(clean), 1, 22, 3)))
    turns = g.rotvec_to_quat(axes * random.uniform(0, np.radians(30), (len(clean), 1, 22, 1)))
    jitter = np.radians(1) * random.normal(size=clean.shape) * (np.arange(144) < 120)[:, None, None]
    cases = {
        "as recorded": clean,
        "each joint turned by up to 30 degrees": g.quat_to_rotvec(g.quat_multiply(turns, g.rotvec_to_quat(clean))),
        "1 degree of jitter on each axis of the seed": clean + jitter,
        "played at 0.6 times the speed": played(0.6),
        "played at 3 times the speed": played(3),
    }
    ratios = {}
    for name, windows in cases.items():
        seeds, true = windows[:, :120], windows[:, 120:]
        forecasts = model.predict(seeds), np.repeat(seeds[:, -1:], 24, axis=1)
        ours, still = (amass_metrics(true, forecast)["joint_angle"].mean(axis=0) for forecast in forecasts)
        ratios[name] = (ours / still)[[0, 3]].round(3).tolist()
        print(f"{name}: {ratios[name]} at 100 and 400 ms")
    if args.json:
        files.write_json(args.json, {"model": args.model, "split": args.split, "ratios": ratios})


if __name__ == "__main__":
    main()
