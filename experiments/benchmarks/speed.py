"""Times training and forecasting against the same networks in stock Keras and in PyTorch, each in its own process."""

import argparse
import importlib
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from cases import BATCH, CASES, summary, timed_warm

from spl_tf import files

# The module that builds the network, and whether it is compiled.
CONTENDERS = {
    "spl_tf": ("with_spl_tf", True),
    "keras": ("with_keras", False),
    "keras_xla": ("with_keras", True),
    "pytorch": ("with_torch", False),
    "pytorch_compiled": ("with_torch", True),
}


def measure(contender: str, case: str, precision: str) -> dict[str, Any]:
    """One contender's times in ms, its peak memory, and the seconds from before its imports to its first step."""
    start, (module, compiled) = time.time(), CONTENDERS[contender]
    result = importlib.import_module(module).measure(CASES[case], precision, compiled)
    result["first_step_s"] = round(result.pop("first_step_at") - start, 1)
    return result | {"peak_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)}


def product_limit(case: str) -> dict[str, Any]:
    """The times in ms of the matrix products alone, at the rate of one large product in NumPy."""
    square = np.ones((3072, 3072), np.float32)
    per_ms = 2 * len(square) ** 3 / timed_warm(lambda: square @ square)["median"]
    step, forecast = (BATCH * CASES[case].operations(training) / per_ms for training in (True, False))
    return {"gflops": round(per_ms / 1e6), "step": summary([step]), "forecast_64": summary([forecast])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--precision", default="float32", choices=["float32", "mixed_bfloat16"])
    parser.add_argument("--json", type=Path, help="where to write the figures; other cases in it are kept")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(measure(args.contenders[0], args.cases[0], args.precision)))
        return
    results = json.loads(args.json.read_text()) if args.json and args.json.exists() else {}
    for case in args.cases:
        rows = results[case] = {}
        for name in args.contenders:
            flags = ["--worker", "--cases", case, "--contenders", name, "--precision", args.precision]
            output = subprocess.run([sys.executable, __file__, *flags], check=True, stdout=subprocess.PIPE).stdout
            rows[name] = json.loads(output.splitlines()[-1])
            print(case, name, rows[name], flush=True)
        if len({row["parameters"] for row in rows.values()}) > 1:
            sys.exit("The networks differ in size.")
        rows["products"] = product_limit(case)
        print(case, "the matrix products alone, on the CPU:", rows["products"], flush=True)
        if args.json:
            files.write_json(args.json, results)


if __name__ == "__main__":
    main()
