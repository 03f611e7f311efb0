"""Scores our Human3.6M models with the root hidden, as it is from the published ones: without_root.py SOURCE."""

import sys
from pathlib import Path

import numpy as np

import spl_tf
from spl_tf import files


def scores(name: str, data: spl_tf.datasets.Dataset) -> dict[str, list[float]]:
    model = spl_tf.load_model(name)

    def without_root(seeds: np.ndarray) -> np.ndarray:
        return model.forecast(model.spec.without_root(seeds), 25)

    reports = {metric: spl_tf.evaluate(without_root, data, f"h36m_{metric}") for metric in ("euler", "mpjpe")}
    return {metric: np.round(report.metrics[metric]["mean"], 4).tolist() for metric, report in reports.items()}


if __name__ == "__main__":
    h36m = spl_tf.load_dataset("h36m", sys.argv[1])
    results = {name: scores(name, h36m) for name in ("fast_spl_h36m", "any_spl_h36m")}
    files.write_json(Path(__file__).with_suffix(".json"), results)
