"""The tables of docs/any_rig_results.md. experiments/tables.py writes them."""

import json
from pathlib import Path
from typing import Any

from spl_tf.comparison.tables import markdown as table

HERE = Path(__file__).parent
LEADS = (0, 2, 4)  # 100, 400 and 1000 ms among the horizons of `world`.
AT_400 = 2
RIGS = {
    "S11": "Human3.6M S11",
    "S11 fast_spl_h36m": "the same, by `fast_spl_h36m`, which trained on that rig",
    "bandai": "bandai: styled walks and gestures",
    "sfu": "sfu: locomotion, dance and sport",
    "kard": "kard: real Kinect tracks",
    "mixamo": "mixamo: game clips with fingers",
    "xsens_seated": "xsens_seated: storytelling",
    "dog": "a dog",
}
POINTS = {
    "S11 points": "clean",
    "S11 lost": "a fifth lost at random",
    "S11 noise": "20 mm of noise",
    "S11 noise held": "20 mm of noise, by holding the last noisy pose",
}
WAYS = ("untouched", "fine_tuned", "fast_spl")


def load(name: str) -> dict[str, Any]:
    return json.loads((HERE / f"{name}.json").read_text())


def share(result: dict[str, Any], metric: str, lead: int) -> str:
    return f"{result['shares'][metric][lead]:.2f}" if metric in result["shares"] else "none"


def any_rig() -> str:
    scores = load("scores")
    header = ["Set", "Windows", "`pose`, 100 ms", "400 ms", "1000 ms", "`root`, 400 ms", "`slide`, 400 ms"]
    columns = [*(("pose", lead) for lead in LEADS), ("root", AT_400), ("slide", AT_400)]
    rows = [
        [label, str(scores[name]["windows"]), *(share(scores[name], *column) for column in columns)]
        for name, label in RIGS.items()
    ]
    return table(header, rows)


def any_points() -> str:
    scores = load("scores")
    rows = [[label, *(share(scores[name], "pose", lead) for lead in LEADS)] for name, label in POINTS.items()]
    return table(["S11's 17 joints as bare points", "`pose`, 100 ms", "400 ms", "1000 ms"], rows)


def any_radius() -> str:
    rows = [
        [
            name.replace(" noise", ", with 20 mm of noise"),
            *(f"{result['metrics']['coverage'][lead]:.0%}" for lead in LEADS),
            share(result, "radius", AT_400),
        ]
        for name, result in load("scores").items()
        if "radius" in result.get("shares", ()) and name not in ("S11 points", "S11 lost")
    ]
    return table(["Set", "Inside, 100 ms", "400 ms", "1000 ms", "Radius over a fixed sphere's, 400 ms"], rows)


def any_behaviour() -> str:
    gait, steadiness = (load("scores")[name] for name in ("gait", "steadiness"))
    rows = [
        ["The lowest joint's worst distance from the floor in 3 s, over the height", f"{gait['floor']:.1%}"],
        ["The same in the true walks", f"{gait['true_floor']:.1%}"],
        ["The limbs' pace in the third second, over the true pace", f"{gait['pace']:.2f}"],
        ["The same in sampled futures", f"{gait['sampled_pace']:.2f}"],
        ["How much the forecast of a still pose shakes, with 20 mm of noise", f"{steadiness['forecast_mm']:.0f} mm"],
    ]
    return table(["Measure", "Mean"], rows)


def any_published() -> str:
    ours, quoted = load("scores")["h36m_mpjpe"], load("../published")["h36m_mpjpe"]["siMLPe (2023)"]
    (errors,) = ours["metrics"].values()
    rows = {"`any_spl_human`": errors, "*quoted:* siMLPe, trained on Human3.6M": quoted}
    header = ["Model", *(f"{ms} ms" for ms in ours["horizons_ms"])]
    return table(header, [[name, *(f"{error:.1f}" for error in row)] for name, row in rows.items()])


def any_stochastic() -> str:
    ours, quoted = load("scores")["h36m_stochastic"]["metrics"], load("../published")["h36m_stochastic_unseen"]
    rows = [["`any_spl_human`", *(f"{mean:.3f}" for (mean,) in ours.values())]]
    for name, theirs in quoted.items():
        rows.append([f"*second-hand:* {name}", *(f"{theirs[key]:.3f}" if key in theirs else "" for key in ours)])
    return table(["Model", *(f"`{metric}`" for metric in ours)], rows)


def any_fine_tuning() -> str:
    results, rows = load("fine_tuning"), []
    for name in sorted({key.rpartition(" ")[0] for key in results}):
        first = results[f"{name} {WAYS[0]}"]
        shares = (share(results[f"{name} {way}"]["test"], "pose", AT_400) for way in WAYS)
        rows.append([name.split()[0], str(first["minutes"]), str(first["test"]["windows"]), *shares])
    return table(["Set", "Minutes of data", "Test windows", "Untouched", "Fine-tuned", "`fast_spl` from scratch"], rows)


TABLES = (any_rig, any_points, any_radius, any_behaviour, any_published, any_stochastic, any_fine_tuning)
