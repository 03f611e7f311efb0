"""The tables of docs/speed.md, from the files in results."""

import json
from pathlib import Path
from typing import Any

from spl_tf.comparison.tables import markdown as table

OURS, LIMIT = "spl_tf", "products"


def load(name: str) -> dict[str, Any]:
    return json.loads((Path(__file__).with_name("results") / f"{name}.json").read_text())


def with_range(times: dict[str, float]) -> str:
    """The median, and the least and the most if there was more than one call."""
    digits = 1 if times["median"] < 100 else 0
    median, least, most = (f"{times[name]:.{digits}f}" for name in ("median", "least", "most"))
    return f"{median} ({least} to {most})" if times["calls"] > 1 else median


def waiting() -> str:
    rows = [[work, with_range(times), str(times["calls"])] for work, times in load("waiting").items()]
    return table(["Work", "ms", "Calls"], rows)


def commands() -> str:
    rows = [[work, with_range(row), str(row["calls"]), str(row["peak_mb"])] for work, row in load("commands").items()]
    return table(["`spl-tf` command", "Seconds", "Runs", "Peak MB"], rows)


def latency() -> str:
    models, cell = load("latency")["models"], "{median_ms:.2f} ({p99_ms:.2f})"
    rows = [
        [f"`{route}`", *(cell.format(**own[route]) if route in own else "" for own in models.values())]
        for route in max(models.values(), key=len)
    ]
    return table(["Route", *(f"`{name}`" for name in models)], rows)


def against_baselines(works: dict[str, str], facts: dict[str, str]) -> str:
    """Each contender's times, and how many times faster we are. An export is also held against their "forecast_1"."""
    rows = []
    for case, contenders in load("speed").items():
        for name, row in contenders.items():
            times = [with_range(row[work]) if work in row else "" for work in works]
            if any(times):
                others = [f"{row[fact]:.0f}" if fact in row else "" for fact in facts]
                rows.append([f"`{case}`" * (name == OURS), name, *times, *others])
        baselines, ratios = [row for name, row in contenders.items() if name not in (OURS, LIMIT)], []
        for work in works:
            alike = {work, "forecast_1"} if work.endswith("_1") else {work}
            rivals = [row[name] for row in baselines for name in alike if name in row]
            ratios.append(min(times["median"] for times in rivals) / contenders[OURS][work]["median"])
        rows.append(["", "**ratio**", *(f"**{ratio:.2f}x**" for ratio in ratios), *[""] * len(facts)])
    return table(["Network", "", *works.values(), *facts.values()], rows)


def speed_in_batches() -> str:
    facts = {"first_step_s": "First step, s", "peak_mb": "Peak MB"}
    return against_baselines({"step": "Training step", "forecast_64": "Forecast"}, facts)


def speed_of_one() -> str:
    served = {"saved_model_xla_1": "`one_window`", "saved_model_1": "`serving_default`"}
    return against_baselines({"forecast_1": "Python", **served, "int8_1": "int8"}, {})


TABLES = (waiting, commands, latency, speed_in_batches, speed_of_one)
