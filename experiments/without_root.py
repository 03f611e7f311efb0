"""Scores fast_spl_h36m with the root hidden from it, as it is from the published models: without_root.py SOURCE."""

import sys
from pathlib import Path

import numpy as np

import spl_tf
from spl_tf import files

model, data = spl_tf.load_model("fast_spl_h36m"), spl_tf.load_dataset("h36m", sys.argv[1])


def without_root(seeds: np.ndarray) -> np.ndarray:
    seeds[:, :, 0] = 0
    return model.forecast(seeds, 25)


reports = [spl_tf.evaluate(without_root, data, protocol) for protocol in ("h36m_euler", "h36m_mpjpe")]
means = [[round(value, 4) for value in metric["mean"]] for report in reports for metric in report.metrics.values()]
files.write_json(Path(__file__).with_suffix(".json"), {"euler": means[0], "mpjpe": means[1]})
