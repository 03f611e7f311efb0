"""Times training and forecasting against the same networks in stock Keras and in PyTorch, each in its own process."""

import argparse
import importlib
import json
import resource
import subprocess
import sys
import time

import numpy as np
from cases import BATCH, CASES, median_ms

from spl_tf import files

# The module that builds the network, and whether XLA is on (None: the package's default).
CONTENDERS = {
    "spl_tf": ("with_spl_tf", None),
    "spl_tf_no_xla": ("with_spl_tf", False),
    "keras": ("with_keras", False),
    "keras_xla": ("with_keras", True),
    "pytorch": ("with_torch", None),
}
# Each of our times, and the baselines' time that it is held against.
WORK = {
    "step": "step",
    "forecast_1": "forecast_1",
    "saved_model_1": "forecast_1",
    "saved_model_xla_1": "forecast_1",
    "forecast_64": "forecast_64",
}


def measure(contender: str, case: str, precision: str) -> dict[str, float]:
    """One contender's times in ms, its peak memory, and the seconds from before its imports to its first step."""
    start, (module, xla) = time.time(), CONTENDERS[contender]
    result = importlib.import_module(module).measure(CASES[case], precision, xla)
    result["first_step_s"] = result.pop("first_step_at") - start
    result["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {name: round(value, 2) for name, value in result.items()}


def product_limit(case: str) -> dict[str, float]:
    """The times in ms of the matrix products alone, at the rate of one large product in NumPy."""
    square = np.ones((3072, 3072), np.float32)
    per_ms = 2 * len(square) ** 3 / median_ms(lambda: square @ square)
    step, forecast = (BATCH * CASES[case].operations(training) / per_ms for training in (True, False))
    return {"gflops": round(per_ms / 1e6), "step": round(step, 2), "forecast_64": round(forecast, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument(
        "--contenders", nargs="+", default=["spl_tf", "keras", "keras_xla", "pytorch"], choices=CONTENDERS
    )
    parser.add_argument("--precision", default="float32", choices=["float32", "mixed_bfloat16"])
    parser.add_argument("--json")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(measure(args.contenders[0], args.cases[0], args.precision)))
        return
    results: dict[str, dict] = {}
    for case in args.cases:
        rows = results[case] = {}
        for name in args.contenders:
            flags = ["--worker", "--cases", case, "--contenders", name, "--precision", args.precision]
            output = subprocess.run([sys.executable, __file__, *flags], check=True, stdout=subprocess.PIPE).stdout
            rows[name] = json.loads(output.splitlines()[-1])
            print(case, name, rows[name], flush=True)
        if len({row["parameters"] for row in rows.values()}) > 1:
            sys.exit("The networks differ in size.")
        baselines = [row for name, row in rows.items() if not name.startswith("spl_tf")]
        if baselines and (ours := rows.get("spl_tf")):
            ratios = {k: min(row[same] for row in baselines) / ours[k] for k, same in WORK.items() if k in ours}
            print(
                case, "against the faster baseline:", ", ".join(f"{k} {v:.2f}x" for k, v in ratios.items()), flush=True
            )
        rows["products"] = product_limit(case)
        print(case, "the matrix products alone, on the CPU:", rows["products"], flush=True)
        if args.json:
            files.write_json(args.json, results)


if __name__ == "__main__":
    main()
