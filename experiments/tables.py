"""Fills the tables in the docs from the result files. With --check, only says whether they are up to date."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from any_spl.tables import TABLES as ANY_SPL_TABLES
from benchmarks.tables import TABLES as SPEED_TABLES

from spl_tf.comparison.tables import markdown as table
from spl_tf.comparison.tables import with_spread

HERE = Path(__file__).parent
PUBLISHED = json.loads((HERE / "published.json").read_text())
ACTIONS = ("walking", "eating", "smoking", "discussion")
AMASS_METRICS = ("euler", "joint_angle", "positional", "pck_auc")
DEPARTURES = {
    "algorithm": "Muon, not Adam",
    "cell": "a GRU, where the default is an LSTM",
    "dropout": "no dropout",
    "head": "sparse SPL, not dense",
    "noise": "input noise of our own schedule",
    "pose_loss": "**the per-joint loss**, not mean squared error",
    "representation": "rotation vectors, not matrices",
    "truth_decay": "a quicker sampling schedule",
    "weight_decay": "weight decay",
}
Result = dict[str, Any]


def load(pattern: str) -> list[Result]:
    return [json.loads(path.read_text()) for path in sorted(HERE.glob(f"{pattern}.json"))]


def report(result: Result, protocol: str, split: str = "test") -> Result:
    return next(r for r in result["reports"] if (r["protocol"], r["split"]) == (protocol, split))


def cells(values: Iterable[float], digits: int = 2) -> list[str]:
    return [f"{value:.{digits}f}" for value in values]


def horizons(scores: Result) -> list[str]:
    return [f"{ms} ms" for ms in scores["horizons_ms"]]


def spread(values: Sequence[float], digits: int = 3) -> str:
    return with_spread(np.mean(values), np.std(values, ddof=1), digits)


def size(result: Result) -> str:
    return f"{result['parameters'] / 1e6:.2f} M, {result['config']['steps']} steps" if result["parameters"] else ""


def sixteen(by_action: dict[str, list[float]]) -> float:
    return float(np.mean([by_action[action] for action in ACTIONS]))


def euler(result: Result, split: str = "test") -> dict[str, list[float]]:
    return report(result, "h36m_euler", split)["metrics"]["euler"]


def mpjpe(result: Result, split: str = "test") -> list[float]:
    return report(result, "h36m_mpjpe", split)["metrics"]["mpjpe"]["mean"]


def fast_spl_h36m(metric: str, digits: int) -> str:
    (full,), quick, protocol = load("fast_spl/h36m"), load("fast_spl/quick.seed*"), f"h36m_{metric}"
    scores = report(full, protocol)
    ours = {
        "zero-velocity": scores["zero_velocity"][metric]["mean"],
        "quick recipe, mean of 3 seeds": np.mean([report(r, protocol)["metrics"][metric]["mean"] for r in quick], 0),
        "`fast_spl_h36m`": scores["metrics"][metric]["mean"],
        "the same, with the root hidden": load("without_root")[0]["fast_spl_h36m"][metric],
    }
    rows = [[name, *cells(values, digits)] for name, values in ours.items()]
    rows += [[f"*quoted:* {name}", *map(str, values)] for name, values in PUBLISHED[protocol].items()]
    return table(["Model", *horizons(scores)], rows)


def fast_spl_euler() -> str:
    return fast_spl_h36m("euler", digits=3)


def fast_spl_mpjpe() -> str:
    return fast_spl_h36m("mpjpe", digits=1)


def with_pretraining() -> str:
    (tuned,), hidden = load("any_spl/h36m"), load("without_root")[0]["any_spl_h36m"]
    rows = {
        "`any_spl_h36m`": (mpjpe(tuned), euler(tuned)["mean"]),
        "the same, with the root hidden": (hidden["mpjpe"], hidden["euler"]),
    }
    lines = [[name, *cells(mm, 1), *cells(angles[-1:], 3)] for name, (mm, angles) in rows.items()]
    return table(["Model", *horizons(report(tuned, "h36m_mpjpe")), "Euler, 400 ms"], lines)


def fast_spl_heads() -> str:
    rows = []
    for name, pattern in {"with sparse SPL": "quick", "linear readout alone": "quick_linear"}.items():
        runs = load(f"fast_spl/{pattern}.seed*")
        figures = [
            [sixteen(euler(r)), euler(r)["mean"][0], euler(r)["mean"][3], mpjpe(r)[0], mpjpe(r)[3]] for r in runs
        ]
        rows.append([name, size(runs[0]), *map(spread, zip(*figures), (3, 3, 3, 2, 2))])
    return table(["Head", "Size", "16 cells", "Euler, 80 ms", "Euler, 400 ms", "mm, 80 ms", "mm, 400 ms"], rows)


def later(metric: str, digits: int) -> str:
    """The short runs that were scored by this metric."""
    protocol, rows = f"h36m_{metric}", []
    results = [r for r in load("later_short/*") if any(scores["protocol"] == protocol for scores in r["reports"])]
    for result in results:
        config, minutes = result["config"], result["curve"][-1]["processor_seconds"] / 60
        run = f"{config['steps']} steps of {config['batch_size']}, {minutes:.0f} min"
        rows.append([f"`{config['model']}`", run, *cells(report(result, protocol)["metrics"][metric]["mean"], digits)])
    return table(["Model", "Trained for", *horizons(report(results[0], protocol))], rows)


def later_mpjpe() -> str:
    return later("mpjpe", digits=1)


def later_euler() -> str:
    return later("euler", digits=3)


def spl_sampler() -> str:
    scores = report(load("stochastic/spl_sampler")[0], "h36m_stochastic")
    metrics, ours = list(scores["metrics"]), {"zero-velocity": "zero_velocity", "`spl_sampler_h36m`": "metrics"}
    rows = [[name, *cells((scores[key][metric]["mean"][0] for metric in metrics), 3)] for name, key in ours.items()]
    for name, quoted in PUBLISHED["h36m_stochastic"].items():
        rows.append([f"*second-hand:* {name}", *(f"{quoted[m]:.3f}" if m in quoted else "" for m in metrics)])
    return table(["Model", *(f"`{metric}`" for metric in metrics)], rows)


def spl_sampler_trials() -> str:
    metrics, trials = ("ade", "fde", "cmd"), load("stochastic/spl_sampler_trials")[0]["trials"]
    rows = [[trial["change"], *cells((trial[metric] for metric in metrics), 3)] for trial in trials]
    return table(["Change", *(f"`{metric}`" for metric in metrics)], rows)


def by_metric(results: dict[str, Result], protocol: str, metrics: Sequence[str]) -> str:
    first = report(next(iter(results.values())), protocol)
    scores = {"zero-velocity": first["zero_velocity"]}
    scores |= {name: report(result, protocol)["metrics"] for name, result in results.items()}
    rows = [[f"`{metric}`", name, *cells(scores[name][metric]["mean"])] for metric in metrics for name in scores]
    return table(["Metric", "Model", *horizons(first)], rows)


def cmu() -> str:
    names = {"narrow `rnn_spl`": "cmu/rnn_spl", "`fast_spl_smpl`": "fast_spl/smpl"}
    return by_metric({name: load(path)[0] for name, path in names.items()}, "amass", AMASS_METRICS)


def bvh() -> str:
    results = {f"`{name}`": load(f"bvh/{name}")[0] for name in ("constant_velocity", "fast_spl")}
    return by_metric(results, "default", ("position", "angle", "root_position"))


def robustness() -> str:
    rows = load("fast_spl/robustness")[0]["ratios"].items()
    return table(["Input", "100 ms", "400 ms"], ([name, *(f"{ratio:.2f}" for ratio in pair)] for name, pair in rows))


def departures(result: Result, common: str) -> str:
    """The options of a run that its table's file of common flags does not set, and that are not sizes."""
    shared = set(re.findall(r"--set=(\w+)=", (HERE / common).read_text()))
    options = {k: v for k, v in result["config"]["options"].items() if k not in shared and not k.endswith("units")}
    if result["config"]["model"] == "rnn_spl":
        options.pop("pose_loss", None)  # The per-joint loss is its own.
    return "; ".join(DEPARTURES[name].format(value) for name, value in options.items())


def full_size() -> str:
    rows = []
    for name in ("rnn", "rnn_spl"):
        (result,) = load(f"full_size/{name}")
        scores, kept = euler(result), min(result["history"], key=lambda row: row["validation"])
        on_s11 = euler(result, "validation")
        figures = [*map(sixteen, (PUBLISHED["h36m"][name], scores, on_s11)), scores["mean"][3], on_s11["mean"][3]]
        rows.append([f"`{name}`", size(result), str(kept["step"]), *cells(figures, 3)])
    scored = ["*Quoted* 16 cells, S5", "Our 16 cells, S5", "S11", "All actions at 400 ms, S5", "S11"]
    return table(["Model", "Run", "Kept step", *scored], rows)


def paper_h36m() -> str:
    rows = []
    for name, quoted in PUBLISHED["h36m"].items():
        (result,) = load(f"h36m/{name}")
        scores, theirs = euler(result), sixteen(quoted)
        means = [f"{theirs:.3f}", f"{sixteen(scores):.3f}", f"{sixteen(scores) / theirs - 1:+z.1%}"]
        rows.append([f"`{name}`", *means, size(result), departures(result, "h36m/common.txt")])
    return table(["Model", "*Quoted* mean", "Our mean", "Gap", "Reduced to", "Further departures"], rows)


def paper_h36m_cells() -> str:
    results = {name: load(f"h36m/{name}")[0] for name in PUBLISHED["h36m"]}
    times = horizons(report(results["zero_velocity"], "h36m_euler"))
    rows = [[action, f"`{name}`", *cells(euler(r)[action])] for action in ACTIONS for name, r in results.items()]
    return table(["Action", "Model", *times], rows)


def paper_amass() -> str:
    rows = []
    for name, quoted in PUBLISHED["amass"].items():
        (result,) = load(f"cmu/{name}")
        scores = report(result, "amass")["metrics"]
        theirs, ours = ([quoted[m][-1] for m in AMASS_METRICS], [scores[m]["mean"][-1] for m in AMASS_METRICS])
        pairs = [f"{our} (*{their}*)" for our, their in zip(cells(ours), cells(theirs))]
        rows.append([f"`{name}`", *pairs, size(result), departures(result, "cmu/common.txt")])
    return table(["Model", *(f"`{metric}`" for metric in AMASS_METRICS), "Reduced to", "Further departures"], rows)


def ablation() -> str:
    rows = []
    for name in ("dense_mean_squared", "dense_per_joint", "independent", "sparse_spl", "spl"):
        scores = [*map(euler, load(f"ablation/{name}.seed*"))]
        figures = [[sixteen(s), s["mean"][0], s["mean"][3]] for s in scores]
        rows.append([f"`{name}`", *map(spread, zip(*figures))])
    return table(["Head and loss", "16 cells", "All actions, 80 ms", "All actions, 400 ms"], rows)


TABLES: dict[str, Callable[[], str]] = {
    make.__name__: make
    for make in (
        *(fast_spl_euler, fast_spl_mpjpe, fast_spl_heads, cmu, robustness, bvh, spl_sampler, spl_sampler_trials),
        *(paper_h36m, paper_h36m_cells, paper_amass, ablation, later_mpjpe, later_euler),
        *(full_size, with_pretraining),
        *SPEED_TABLES,
        *ANY_SPL_TABLES,
    )
}


def main() -> int:
    stale = []
    for page in sorted(HERE.parent.glob("docs/**/*.md")):
        old = page.read_text(encoding="utf-8")
        new = re.sub(
            r"<!-- table: (\w+) -->.*?<!-- end -->",
            lambda match: f"<!-- table: {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->",
            old,
            flags=re.DOTALL,
        )
        if new != old and "--check" in sys.argv:
            stale.append(page.name)
        elif new != old:
            page.write_text(new, encoding="utf-8")
    if stale:
        print(f"Out of date: {', '.join(stale)}. Run experiments/tables.py.")
    return bool(stale)


if __name__ == "__main__":
    sys.exit(main())
