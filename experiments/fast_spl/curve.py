"""Draws docs/images/training.png: the validation error of the quick and the full recipe against training time."""

import json
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).parent

figure = Figure((6, 3.2), layout="constrained")
axes = figure.subplots()
for name, label in {"quick.seed2": "quick recipe", "h36m": "full recipe"}.items():
    result = json.loads((HERE / f"{name}.json").read_text())
    minutes, errors = zip(*((row["seconds"] / 60, row["validation"]) for row in result["history"]))
    axes.plot(minutes, errors, marker=".", label=label)
axes.set(xlabel="minutes of training", ylabel="mean angle error on S11, rad", xlim=0)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(HERE.parents[1] / "docs/images/training.png", dpi=110)
