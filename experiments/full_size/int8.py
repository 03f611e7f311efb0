"""What int8 costs a trained model on Human3.6M's S11: int8.py RUN SOURCE. It writes int8.json."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import spl_tf
from spl_tf import files


def main(run: str, source: str) -> None:
    model, data = spl_tf.load_model(run), spl_tf.load_dataset("h36m", source)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.tflite"
        difference = spl_tf.serving.export(model, path, "litert", int8=True)
        served, size = spl_tf.serving.load_exported(path, "litert"), path.stat().st_size

        def in_int8(seeds: np.ndarray) -> np.ndarray:
            return np.concatenate([served({"rotations": seed[None]})["rotations"] for seed in seeds])

        both = {"float32": model, "int8": in_int8}
        reports = {name: spl_tf.evaluate(one, data, "h36m_euler", "validation") for name, one in both.items()}
    result = {name: np.round(report.metrics["euler"]["mean"], 4).tolist() for name, report in reports.items()}
    result |= {"difference_rad": round(difference, 4), "file_mb": round(size / 1e6, 1)}
    files.write_json(Path(__file__).with_suffix(".json"), result)
    print(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
