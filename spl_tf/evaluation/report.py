"""The result of scoring a model."""

import dataclasses
from typing import Any

Scores = dict[str, dict[str, list[float]]]

# Metrics that are compared with another metric, and not with zero-velocity.
_REFERENCES = {"slide": "true_slide", "radius": "fixed_radius"}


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
        glitched_windows: How many windows were left out because the recording jumps in them.
        shares: Metrics as shares of their baselines, where the protocol defines such.
        tracker: How many bare points the model was shown in place of the data's own pose, and with what faults.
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
    glitched_windows: int = 0
    shares: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    tracker: dict[str, float] = dataclasses.field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, ready for JSON."""
        return dataclasses.asdict(self)

    def _rows(self, metric: str) -> list[list[str]]:
        groups = self.metrics[metric]
        lines = [(self.model if group == "mean" else f"  {group}", values) for group, values in groups.items()]
        if metric in _REFERENCES.values():
            return []
        if _REFERENCES.get(metric) in self.metrics:
            lines.append((_REFERENCES[metric].replace("_", " "), self.metrics[_REFERENCES[metric]]["mean"]))
        elif metric in self.zero_velocity:
            lines.append(("zero-velocity", self.zero_velocity[metric]["mean"]))
        digits = 1 if max(lines[-1][1]) > 50 else 3
        rows = [["", label, *(f"{value:.{digits}f}" for value in values)] for label, values in lines]
        if metric in self.shares:
            rows.append(["", "share", *(f"{value:.2f}" for value in self.shares[metric])])
        rows[0][0] = metric
        return rows

    def __str__(self) -> str:
        header = ["", "", *(f"{ms} ms" for ms in self.horizons_ms)]
        rows = [header, *(row for metric in self.metrics for row in self._rows(metric))]
        widths = [max(map(len, column)) for column in zip(*rows)]
        table = [
            "  ".join(
                cell.ljust(width) if k < 2 else cell.rjust(width) for k, (cell, width) in enumerate(zip(row, widths))
            )
            for row in rows
        ]
        title = f"Protocol {self.protocol} on {self.dataset}, {self.split} split: {self.windows} windows"
        if self.tracker:
            title += ", seen as {points} points with {noise_mm:g} mm of noise and {lost:.0%} lost".format(
                **self.tracker
            )
        notes = [f"Left out {name}: {why}" for name, why in self.left_out.items()]
        if len(notes) > 10:
            notes[10:] = [f"... and {len(notes) - 10} more; the JSON report and `left_out` list them all."]
        if self.glitched_windows:
            notes.append(f"Windows left out because the recording has a glitch in them: {self.glitched_windows}.")
        return "\n".join([title, *table, *notes])

    __repr__ = __str__
