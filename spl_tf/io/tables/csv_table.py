"""Reads and writes CSV files of 3D points, with one row for each frame."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from spl_tf.errors import SplError
from spl_tf.io.clip import Clip, most_frames
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.request import Request
from spl_tf.io.tables import cells
from spl_tf.io.tables.csv_header import FORMULA_STARTS, Header, find_header
from spl_tf.io.text import Lines, open_text
from spl_tf.io.timed import timed_keypoints

_Row = tuple[int, list[str]]  # A line's number and its cells.

_DELIMITERS = ",;\t| "
_HEADER_LINES = 40
_HEADER_CHARS = 2**19
_VICON_SECTIONS = ("Devices", "Joints", "Model Outputs", "Segments", "Trajectories")


def _section(line: str) -> str | None:
    title = line.strip().strip(_DELIMITERS + '"')
    return title if title in _VICON_SECTIONS else None


def _point_lines(lines: Lines) -> Iterator[str]:
    """All lines, or just the trajectories of a Vicon export with several sections."""
    section = None
    for line in lines:
        section = _section(line) or section
        if section in (None, "Trajectories"):
            yield line


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise SplError(f"this is not a CSV table: {error}.") from None


def _find_header(file: TextIO) -> tuple[Header, str]:
    """The header, and the delimiter with which it shows the most points."""
    lines, head = Lines(file), []
    with lines.blamed():
        for line in itertools.islice(_point_lines(lines), _HEADER_LINES):
            head.append(line)
            if sum(map(len, head)) > _HEADER_CHARS:
                break
    found = []
    for delimiter in _DELIMITERS:
        rows = [
            next(_rows([line], delimiter)) for line in head if len(line) < csv.field_size_limit() or delimiter in line
        ]
        if header := find_header(rows):
            found.append((header, delimiter))
    if not found:
        raise SplError(
            "no row names the points' columns. Expected columns such as `nose_x`, `nose_y` and `nose_z`, or a row of "
            "names over a row of X, Y and Z, and then one row for each frame. Load any other table as an array, and "
            "give it to `spl_tf.Keypoints`."
        )
    return max(found, key=lambda pair: len(pair[0].axes))


def _frame_rows(file: TextIO, header: Header, delimiter: str, columns: list[int]) -> Iterator[_Row]:
    """Each frame's line number and its cells in `columns`. A row of empty cells between others is a lost frame."""
    lines = Lines(file)
    clock = [column for column in (header.time, header.frame) if column is not None]
    empty: list[int] = []
    started = False
    for row in _rows(itertools.islice(_point_lines(lines), header.rows, None), delimiter):
        if any(cell.strip() for cell in row[header.width :]):
            raise SplError(
                f"line {lines.number}: the row has {len(row)} cells, but the header has {header.width}. "
                "If the numbers have decimal commas, save the table with `;` between cells."
            )
        row += [""] * (header.width - len(row))
        picked = [row[column] for column in columns]
        filled = [cell for cell in row if cell.strip()]
        if not filled:
            empty += [lines.number] * (started and not clock)
        elif len(filled) > 1 or cells.lone_number(filled[0]) is not None:  # One cell of text is a comment.
            yield from ((number, [""] * len(columns)) for number in empty)
            yield lines.number, picked
            empty, started = [], True


def _clock(rows: Iterable[_Row], size: int, ticks: list[_Row]) -> Iterator[_Row]:
    """Passes on each row's first `size` cells, and keeps the others in `ticks`."""
    for line, row in rows:
        ticks.append((line, row[size:]))
        yield line, row[:size]


def _ticks(ticks: list[_Row], column: int, label: str) -> np.ndarray | None:
    """A column of times or frame numbers, or None if it holds other text, such as dates or file names."""
    if all(cells.lone_number(row[column]) is None for _, row in (ticks[0], ticks[-1])):
        return None
    return cells.numbers(((line, [row[column]]) for line, row in ticks), [label], len(ticks))[:, 0]


def read_csv(request: Request) -> Keypoints:
    """Reads a CSV file. Columns that are no point's and no clock's are passed over."""
    with open_text(request.path) as file:
        header, delimiter = _find_header(file)
        if header.flat:
            request.note(f"these have no z column, and were left out: {', '.join(header.flat)}.")
        count = len(header.axes)
        names = header.names or [str(point) for point in range(count)]
        columns = [column for axes in header.axes for column in axes] + header.confidence
        labels = [f"{name} {axis}" for name in names for axis in "xyz"] + names[: len(header.confidence)]
        clocks = {key: at for key, at in (("times", header.time), ("frames", header.frame)) if at is not None}
        ticks: list[_Row] = []
        file.seek(0)
        rows = _frame_rows(file, header, delimiter, [*columns, *clocks.values()])
        table = cells.numbers(_clock(rows, len(columns), ticks), labels, most_frames(count))
    clock = {key: _ticks(ticks, column, key) for column, key in enumerate(clocks)}
    return timed_keypoints(
        table[:, : 3 * count].reshape(-1, count, 3),
        request,
        fps=header.fps,
        times=clock.get("times"),
        time_unit=header.time_unit,
        frames=clock.get("frames"),
        names=header.names,
        confidence=table[:, 3 * count :] if header.confidence else None,
        unit=header.unit,
        up=header.up,
    )


def write_csv(path: Path, clip: Clip) -> None:
    """Writes a column `time` in seconds, and then `name_x`, `name_y` and `name_z` for each point."""
    names = ["'" * name.startswith(FORMULA_STARTS) + " ".join(name.splitlines()) for name in clip.skeleton.names]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *(f"{name}_{axis}" for name in names for axis in "xyz")])
        for frame, points in enumerate(clip.positions()):
            writer.writerow(map(cells.cell_text, (frame / clip.fps, *points.ravel())))
