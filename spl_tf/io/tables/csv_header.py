"""Finds, among the first rows of a table, which columns hold which point."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from spl_tf.errors import SplError
from spl_tf.geometry.skeleton import METRES
from spl_tf.io.layouts import simplified
from spl_tf.io.tables import cells

Row = Sequence[str]
_Point = tuple[str, dict[str, int]]  # A name, and the columns of "x", "y", "z" and "sure".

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
_STACKED_ROWS = 5  # How far above the axes the names may be.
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
        flat: The names that have only an x and a y column.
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
    flat: list[str]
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


def _named_columns(row: Row) -> list[_Point]:
    """The points of a row such as `nose_x, nose_y, nose_z`, each with its columns by role."""
    found = []
    for pattern in (_SUFFIXED, _PREFIXED):
        points: list[_Point] = []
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


def _stacked_columns(row: Row, above: Sequence[Row]) -> list[_Point]:
    """The points of a row of axes, named by the nearest row above it that tells them apart."""
    groups: list[dict[str, int]] = []
    for column, cell in enumerate(row):
        if match := _AXIS.fullmatch(_without_unit(cell)[0]):
            role = _role(match[1])
            if role == "x":
                groups.append({})
            elif role != "sure" and (not groups or role in groups[-1]):
                return []
            if groups:
                groups[-1].setdefault(role, column)
    groups = [roles for roles in groups if "y" in roles and _is_position(roles, above)]
    labelled = [names for names in above if "Name" in names[:2]]  # Motive has rows of types and IDs as well.
    for names_row in reversed(labelled or above):
        names = [_cell(names_row, roles["x"]) for roles in groups]
        if all(names) and 2 * len(set(names)) > len(names):
            return list(zip(names, groups))
    return []


def _is_position(roles: dict[str, int], rows: Sequence[Row]) -> bool:
    return not any(simplified(_cell(row, roles["x"])) in _NOT_POINTS for row in rows)


def _is_legend(row: Row) -> bool:
    """Whether a row under the header holds units or other words, and so is no frame."""
    words = {cell.strip().lower() for cell in row} - {"", "nan"}
    return bool(words) and not any(re.search(r"\d", word) for word in words)


def _unquoted(name: str) -> str:
    return name[1:] if name.startswith("'") and name[1:].startswith(FORMULA_STARTS) else name


def _read_titles(header: Header, titles: Sequence[Row]) -> None:
    """Takes the rate and the unit from rows such as `Export Frame Rate, 120` or `fps: 30`, or from Vicon's title."""
    words = [word.strip() for row in titles for cell in row for word in re.split("[:=]", cell) if word.strip()]
    for key, value in zip(map(simplified, words), words[1:]):
        rate = cells.lone_number(value.lower().removesuffix("hz"))
        if (key == "trajectories" or _RATE.fullmatch(key)) and rate is not None and rate > 0:
            header.fps = rate
            header.up = "z" if key == "trajectories" else None
        elif key in ("unit", "units", "lengthunits"):
            header.unit = _UNIT_NAMES.get(value.lower(), "")


def _read_clock(header: Header, rows: Sequence[Row]) -> None:
    taken = {column for columns in header.axes for column in columns}
    for row in rows:
        for column, cell in reversed(list(enumerate(row))):
            name, unit = map(simplified, _without_unit(cell))
            if column not in taken and (match := _TIME.fullmatch(name) and _TIME.fullmatch(name + unit)):
                unit = match["unit"] or ""
                header.time = column
                header.time_unit = "ms" if unit.startswith("m") else "s" if unit.startswith("s") else unit or None
            elif column not in taken and _FRAME.fullmatch(name):
                header.frame = column


def _header(points: list[_Point], rows: Sequence[Row], first: int, last: int) -> Header:
    """The header whose names and axes are in the rows from `first` to `last`."""
    legends = list(itertools.takewhile(_is_legend, rows[last + 1 :]))
    solid = [(_unquoted(name), roles) for name, roles in points if "z" in roles and _is_position(roles, legends)]
    if not solid:
        raise SplError("the points have x and y but no z, so they are 2D. spl_tf forecasts 3D points.")
    names, columns = zip(*solid)
    header = Header(
        rows=last + 1 + len(legends),
        width=max(map(len, rows[first : last + 1])),
        names=None if all(name.isdigit() for name in names) else list(names),
        axes=[[roles[axis] for axis in "xyz"] for roles in columns],
        confidence=[roles["sure"] for roles in columns] if all("sure" in roles for roles in columns) else [],
        flat=[name for name, roles in points if "z" not in roles],
    )
    _read_titles(header, rows[:first])
    _read_clock(header, rows[first : last + 1])
    x = columns[0]["x"]
    for unit in (_without_unit(rows[last][x])[1], *(simplified(_cell(row, x)) for row in legends)):
        header.unit = _UNIT_NAMES.get(unit, header.unit)
    return header


def find_header(rows: Sequence[Row]) -> Header | None:
    """The header among a table's first rows, or None if no row has the columns of a point."""
    for index, row in enumerate(rows):
        if points := _stacked_columns(row, rows[max(index - _STACKED_ROWS, 0) : index]):
            return _header(points, rows, index - 1, index)
        if points := _named_columns(row):
            return _header(points, rows, index, index)
    return None
