"""Runs flagfiles, or all in a folder, and writes a result file for each. Other flags go on to `spl-tf train`.

python experiments/run.py experiments/h36m --source=~/h3.6m
"""

import argparse
import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import spl_tf
from spl_tf import files
from spl_tf.cli import flags
from spl_tf.training import folder

BASELINES = ("zero_velocity", "constant_velocity")
PATHS = ("source", "data_dir", "split_dir")


def score_baseline(arguments: list[str]) -> dict[str, Any]:
    config = flags.to_config(flags.parse("train", arguments))
    data = config.load_dataset()
    model = spl_tf.create_model(config.model, data.spec)
    reports = [spl_tf.evaluate(model, data, protocol).to_dict() for protocol in config.protocols or [None]]
    return {"config": dataclasses.asdict(config), "versions": folder.versions(), "parameters": 0, "reports": reports}


def train(arguments: list[str], workdir: Path) -> dict[str, Any]:
    subprocess.run([sys.executable, "-m", "spl_tf", "train", *arguments, f"--workdir={workdir}"], check=True)
    config, scores = (json.loads((workdir / name).read_text()) for name in (folder.CONFIG_FILE, folder.SCORES_FILE))
    return config | scores


def write_result(path: Path, result: dict[str, Any]) -> None:
    """Writes a result on one line, without the paths of the machine that made it, and with scores rounded."""
    result = {**result, "config": {key: value for key, value in result["config"].items() if key not in PATHS}}
    rounded = json.loads(json.dumps(result["reports"]), parse_float=lambda text: round(float(text), 4))
    with files.staged(path) as draft:
        draft.write_text(json.dumps({**result, "reports": rounded}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--seeds", type=lambda text: text.split(","), help="such as 0,1,2; names get .seedN")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the run folders go")
    parser.add_argument("--results", type=Path, help="where the result files go; by default beside the flagfiles")
    args, extra = parser.parse_known_args()
    for path in args.paths:
        for flagfile in sorted(path.glob("*.flags")) if path.is_dir() else [path]:
            for seed in args.seeds or [None]:
                name = flagfile.stem + (f".seed{seed}" if seed else "")
                arguments = [f"--flagfile={flagfile}", *extra, *([f"--seed={seed}"] if seed else [])]
                if flags.parse("train", arguments).get("model") in BASELINES:
                    result = score_baseline(arguments)
                else:
                    result = train(arguments, args.runs / flagfile.parent.name / name)
                write_result((args.results or flagfile.parent) / f"{name}.json", result)


if __name__ == "__main__":
    main()
