"""The result of comparing models, and the forms that it is written in."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from spl_tf import files
from spl_tf.comparison import tables
from spl_tf.errors import SplError

_TITLE = "Comparison under"
_COLUMNS = ("model", "source", "seeds", "metric", "horizon_ms", "mean", "seed_sd", "low", "high", "versus")
# How each kind of table begins. A file that begins otherwise is the user's own.
_BEGINNINGS = {".md": _TITLE, ".tex": f"% {_TITLE}", ".csv": tables.comma_separated(_COLUMNS, []).strip()}
_PICTURES = (".png", ".svg", ".pdf")


class Cell(NamedTuple):
    """One metric at one horizon.

    Attributes:
        mean: Over the seeds, or None where a quoted row has a gap.
        seed_sd: The standard deviation over the seeds, if there are several.
        low: The lower end of the 95% interval over clips, if there are several.
        high: Its upper end.
    """

    mean: float | None
    seed_sd: float | None = None
    low: float | None = None
    high: float | None = None

    def text(self, digits: int) -> str:
        """Such as "57.4 ± 0.2 [52.1, 62.7]"."""
        if self.mean is None:
            return ""
        interval = "" if self.low is None else f" [{self.low:z.{digits}f}, {self.high:z.{digits}f}]"
        return tables.with_spread(self.mean, self.seed_sd, digits) + interval


@dataclasses.dataclass(frozen=True)
class Row:
    """One model's scores.

    Attributes:
        name: As it was given.
        seeds: How many models were scored for it. A quoted row has none.
        scores: For each metric that it has, a cell for each horizon.
    """

    name: str
    seeds: int
    scores: dict[str, list[Cell]]


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """Scores on the same windows. Printing it gives a Markdown table.

    Attributes:
        protocol: The protocol's name.
        dataset: The dataset's name.
        split: The split.
        horizons_ms: When each cell of a row is taken.
        windows: How many windows were scored.
        clips: How many clips they come from.
        rows: Zero-velocity, then the models, and then any quoted rows.
        trained_on: The clips that were left out because one of the models was trained on them.
        versus: The row whose scores were taken from all, if one was.
    """

    protocol: str
    dataset: str
    split: str
    horizons_ms: list[int]
    windows: int
    clips: int
    rows: list[Row]
    trained_on: list[str]
    versus: str | None = None

    @property
    def metrics(self) -> list[str]:
        """Those that any row has."""
        return list(dict.fromkeys(metric for row in self.rows for metric in row.scores))

    @property
    def caption(self) -> str:
        """What was scored, and how to read the cells."""
        cells = [cell for row in self.rows for series in row.scores.values() for cell in series]
        notes = {
            f"Each figure is the difference from {self.versus}.": self.versus is not None,
            "After ± is the standard deviation over seeds.": any(row.seeds > 1 for row in self.rows),
            "In brackets is a 95% interval over clips.": any(cell.low is not None for cell in cells),
            f"Clips left out because a model was trained on them: {len(self.trained_on)}.": self.trained_on,
            "Quoted rows were not measured here.": not all(row.seeds for row in self.rows),
        }
        title = f"{_TITLE} {self.protocol} on {self.dataset}, {self.split} split: {self.windows} windows"
        return " ".join([f"{title} of {self.clips} clips.", *(note for note, applies in notes.items() if applies)])

    def _table(self, text: Callable[[str], str], quoted: str) -> tuple[list[str], list[list[str]]]:
        """The header and the lines, in the language that `text` and the mark for `quoted` rows are in."""
        lines = []
        for metric in self.metrics:
            rows = [row for row in self.rows if metric in row.scores]
            digits = 1 if any(abs(cell.mean or 0) > 50 for row in rows for cell in row.scores[metric]) else 3
            for row in rows:
                name = text(row.name) if row.seeds else f"{quoted} {text(row.name)}"
                cells = [cell.text(digits) for cell in row.scores[metric]]
                lines.append([text(metric), name, str(row.seeds or ""), *cells])
        return ["Metric", "Model", "Seeds", *(f"{ms} ms" for ms in self.horizons_ms)], lines

    def to_markdown(self) -> str:
        """The caption and a table."""
        table = tables.markdown(*self._table(tables.markdown_text, "*quoted:*"))
        return f"{tables.markdown_text(self.caption)}\n\n{table}\n"

    def to_latex(self) -> str:
        """A `tabular` that needs no package, with the caption as a comment."""
        header, lines = self._table(tables.latex_text, r"\emph{quoted:}")
        lines = [[*line[:3], *(cell.replace("±", r"$\pm$").replace("-", "$-$") for cell in line[3:])] for line in lines]
        return f"% {tables.latex_text(self.caption)}\n{tables.latex(header, lines, labels=2)}\n"

    def to_csv(self) -> str:
        """A line for each model, metric and horizon, with the numbers unrounded."""
        lines = [
            (row.name, "measured" if row.seeds else "quoted", row.seeds, metric, ms, *cell, self.versus)
            for row in self.rows
            for metric, series in row.scores.items()
            for ms, cell in zip(self.horizons_ms, series)
        ]
        return tables.comma_separated(_COLUMNS, lines)

    def plot(self) -> Any:
        """A Matplotlib figure with a panel for each metric. Bars are the intervals over clips."""
        from spl_tf.plotting.curves import Curve, draw_curves

        def curve(row: Row) -> Curve:
            values = {metric: [(c.mean, c.low, c.high) for c in cells] for metric, cells in row.scores.items()}
            name = tables.one_line(row.name if row.seeds else f"quoted: {row.name}")
            return Curve(name, self.horizons_ms, values, dashed=not row.seeds)

        against = "" if self.versus is None else f", difference from {tables.one_line(self.versus)}"
        return draw_curves(f"Protocol: {self.protocol}{against}", list(map(curve, self.rows)), self.metrics)

    def save(self, path: files.PathLike) -> None:
        """Writes a .md, .csv or .tex table, or a .png, .svg or .pdf plot. A table replaces only an earlier one."""
        ending = check_output(path)
        writers = {".md": self.to_markdown, ".csv": self.to_csv, ".tex": self.to_latex}
        with files.staged(path) as draft:
            if ending in writers:
                draft.write_text(writers[ending](), encoding="utf-8")
            else:
                self.plot().savefig(draft, format=ending[1:], dpi=150)

    __repr__ = _repr_markdown_ = to_markdown


def check_output(path: files.PathLike) -> str:
    """The ending of a file that a comparison may be written to. Raises for any other."""
    target = Path(path).expanduser()
    ending = target.suffix.lower()
    if ending not in (*_BEGINNINGS, *_PICTURES) or target.is_dir():
        raise SplError(f"Expected a file that ends in {', '.join([*_BEGINNINGS, *_PICTURES])}, but got {path}.")
    if ending in _BEGINNINGS and target.is_file() and target.stat().st_size:
        beginning = _BEGINNINGS[ending].encode()
        with target.open("rb") as file:
            if file.read(len(beginning)) != beginning:
                raise SplError(f"{path} is not an earlier comparison, so it is left as it is. Choose another name.")
    return ending
