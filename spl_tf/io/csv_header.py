"""Finds, among the first rows of a table, which columns hold which point."""

import dataclasses
import re
from collections.abc import Sequence

from spl_tf.errors import SplError
from spl_tf.io import cells
from spl_tf.io.layouts import plain_name
from spl_tf.io.units import METRES

Row = Sequence[str]

_SURE = "visibility|confidence|likelihood|score|conf|vis"
_UNIT = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
# In turn: nose_x or NoseX; x_nose or x0.
_SUFFIXED = re.compile(
    rf"(?P<name>.*?[^ _.:-])(?:[ _.:-]*(?P<axis>[xyz]|{_SURE})|[ _.:-](?P<short>[vc]))", re.IGNORECASE
)
_PREFIXED = re.compile(rf"(?P<axis>[xyz]|{_SURE}|[vc])(?:[ _.:-]+|(?=\d))(?P<name>.+)", re.IGNORECASE)
_AXIS = re.compile(rf"([xyz]|{_SURE})\d*", re.IGNORECASE)
_TIME = re.compile(r"(?:t|time|times|timestamps?|seconds)(?P<unit>s|sec|secs|seconds|ms|millis|milliseconds|us|ns)?")
_FRAME = re.compile(r"frames?(?:id|idx|index|no|num|number)?")
_RATE = re.compile(r"(?:export)?(?:fps|framerate|datarate|frequency|samplerate|samplingrate|rate)(?:hz)?")
_LONGEST_NAME = 200
_UNIT_NAMES = {**{unit: unit for unit in METRES}, "meters": "m", "centimeters": "cm", "millimeters": "mm"}
_NOT_POINTS = ("rotation", "deg", "rad", "n", "nmm")  # Over or under three columns that are no position.
FORMULA_STARTS = ("=", "+", "-", "@", "'")  # Names that start so are written after a quote, for spreadsheets' sake.


@dataclasses.dataclass
class Header:
    """Where things are in a table.

    Attributes:
        rows: How many rows come before the first frame.
        width: The number of cells in its widest row.
        names: The points' names, or None if they are only numbered.
        axes: Each point's x, y and z columns.
        confidence: Each point's column of confidence, if all have one.
        time: The column of timestamps.
        time_unit: Their unit, if it is stated.
        frame: The column of frame numbers.
        fps: The rate, if a title row states it.
        unit: The unit of length, if it is stated.
        up: The up axis, if the program that wrote the table has a fixed one.
    """

    rows: int
    width: int
    names: list[str] | None
    axes: list[list[int]]
    confidence: list[int]
    time: int | None = None
    time_unit: str | None = None
    frame: int | None = None
    fps: float | None = None
    unit: str = ""
    up: str | None = None


def _cell(row: Row, column: int) -> str:
    return row[column].strip() if column < len(row) else ""


def _without_unit(cell: str) -> tuple[str, str]:
    cell = cell.strip()[:_LONGEST_NAME]
    return (match[1], match[2].lower()) if (match := _UNIT.fullmatch(cell)) else (cell, "")


def _role(axis: str) -> str:
    return axis.lower() if axis.lower() in "xyz" else "sure"


def _named_columns(row: Row) -> list[tuple[str, dict[str, int]]]:
    """The points of a row such as `nose_x, nose_y, nose_z`, each with its columns by role."""
    found = []
    for pattern in (_SUFFIXED, _PREFIXED):
        points: list[tuple[str, dict[str, int]]] = []
        latest: dict[str, dict[str, int]] = {}
        for column, cell in enumerate(row):
            if match := pattern.fullmatch(_without_unit(cell)[0]):
                name, role = match["name"], _role(match["axis"] or match["short"])
                if name not in latest or role in latest[name]:
                    latest[name] = {}
                    points.append((name, latest[name]))
                latest[name][role] = column
        found.append([(name, roles) for name, roles in points if {"x", "y"} <= set(roles) and "w" not in roles])
    return max(found, key=len)


def _stacked_columns(row: Row, above: Sequence[Row]) -> list[tuple[str, dict[str, int]]]:
    """The points of a row of axes, named by the nearest row above it that tells them apart."""
    groups: list[dict[str, int]] = []
    for column, cell in enumerate(row):
        if match := _AXIS.fullmatch(_without_unit(cell)[0]):
            role = _role(match[1])
            if role == "x":
                groups.append({})
            if groups:
                groups[-1].setdefault(role, column)
    groups = [g for g in groups if "y" in g and not any(plain_name(_cell(r, g["x"])) in _NOT_POINTS for r in above)]
    candidates = [[_cell(names, group["x"]) for group in groups] for names in reversed(above)]
    labelled = [names for names, cells_ in zip(candidates, reversed(above)) if "Name" in cells_[:2]]
    named = [names for names in labelled or candidates if all(names) and 2 * len(set(names)) > len(names)]
    return list(zip(named[0], groups)) if named else []


def _read_titles(header: Header, titles: Sequence[Row]) -> None:
    """Takes the rate and the unit from rows such as `Export Frame Rate, 120` or `fps: 30`, or from Vicon's title."""
    words = [word.strip() for row in titles for cell in row for word in re.split("[:=]", cell) if word.strip()]
    for key, value in zip(map(plain_name, words), words[1:]):
        rate = cells.number(value.lower().removesuffix("hz"))
        if (key == "trajectories" or _RATE.fullmatch(key)) and rate is not None and rate > 0:
            header.fps = rate
            header.up = "z" if key == "trajectories" else None
        elif key in ("unit", "units", "lengthunits"):
            header.unit = _UNIT_NAMES.get(value.lower(), "")


def _read_clock(header: Header, rows: Sequence[Row]) -> None:
    taken = {column for columns in header.axes for column in columns}
    for row in rows:
        for column, cell in reversed(list(enumerate(row))):
            name, unit = map(plain_name, _without_unit(cell))
            if column not in taken and (match := _TIME.fullmatch(name) and _TIME.fullmatch(name + unit)):
                unit = match["unit"] or ""
                header.time = column
                header.time_unit = "ms" if unit.startswith("m") else "s" if unit.startswith("s") else unit or None
            elif column not in taken and _FRAME.fullmatch(name):
                header.frame = column


def find_header(rows: Sequence[Row]) -> Header | None:
    """The header among a table's first rows, or None if no row has the columns of a point."""
    for index, row in enumerate(rows):
        points = _stacked_columns(row, rows[max(index - 6, 0) : index])
        stacked = bool(points)
        if not (points := points or _named_columns(row)):
            continue
        below = rows[index + 1] if index + 1 < len(rows) else []
        stated = {plain_name(_cell(below, roles["x"])) for _, roles in points}
        has_units = bool(stated & set(_UNIT_NAMES))
        solid = [(name, roles) for name, roles in points if "z" in roles]
        solid = [(name, roles) for name, roles in solid if plain_name(_cell(below, roles["x"])) not in _NOT_POINTS]
        if not solid:
            raise SplError("the points have x and y but no z, so they are 2D. spl_tf forecasts 3D points.")
        names = [
            name[1:] if name.startswith("'") and name[1:].startswith(FORMULA_STARTS) else name for name, _ in solid
        ]
        header = Header(
            rows=index + 1 + has_units,
            width=max(map(len, rows[max(index - stacked, 0) : index + 1])),
            names=None if all(name.isdigit() for name in names) else names,
            axes=[[roles[axis] for axis in "xyz"] for _, roles in solid],
            confidence=[roles["sure"] for _, roles in solid] if all("sure" in roles for _, roles in solid) else [],
        )
        _read_titles(header, rows[:index])
        _read_clock(header, rows[max(index - stacked, 0) : index + 1])
        first = header.axes[0][0]
        header.unit = _UNIT_NAMES.get(
            plain_name(_cell(below, first)) if has_units else _without_unit(row[first])[1], header.unit
        )
        return header
    return None
