"""The result of scoring a model."""

import dataclasses
from typing import Any

Scores = dict[str, dict[str, list[float]]]


@dataclasses.dataclass(frozen=True)
class Report:
    """Scores under one protocol. Printing it gives a table.

    Attributes:
        protocol: The protocol's name.
        horizons_ms: When each score in a list is taken.
        windows: How many windows were scored.
        metrics: Metric, then action or "mean", then a list by horizon.
        zero_velocity: The same for the baseline, on the same windows.
        model: The model's name.
        dataset: The dataset's name.
        split: The split.
        left_out: Why each clip that was not scored was left out, by name.
    """

    protocol: str
    horizons_ms: list[int]
    windows: int
    metrics: Scores
    zero_velocity: Scores
    model: str
    dataset: str
    split: str
    left_out: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, ready for JSON."""
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        header = ["", "", *(f"{ms} ms" for ms in self.horizons_ms)]
        rows = [header]
        for metric, groups in self.metrics.items():
            digits = 1 if max(self.zero_velocity[metric]["mean"]) > 50 else 3
            lines = [(self.model if group == "mean" else f"  {group}", values) for group, values in groups.items()]
            for index, (label, values) in enumerate([*lines, ("zero-velocity", self.zero_velocity[metric]["mean"])]):
                rows.append(["" if index else metric, label, *(f"{value:.{digits}f}" for value in values)])
        widths = [max(map(len, column)) for column in zip(*rows)]
        table = [
            "  ".join(
                cell.ljust(width) if k < 2 else cell.rjust(width) for k, (cell, width) in enumerate(zip(row, widths))
            )
            for row in rows
        ]
        title = f"Protocol {self.protocol} on {self.dataset}, {self.split} split: {self.windows} windows"
        notes = [f"Left out {name}: {why}" for name, why in self.left_out.items()]
        if len(notes) > 10:
            notes[10:] = [f"... and {len(notes) - 10} more; the JSON report and `left_out` list them all."]
        return "\n".join([title, *table, *notes])

    __repr__ = __str__
