"""Reads and writes TRC files, the marker tables of Motion Analysis, OpenSim and OpenCap."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spl_tf.errors import SplError
from spl_tf.io.clip import Clip, check_fps, most_frames
from spl_tf.io.keypoints import Keypoints
from spl_tf.io.request import Request
from spl_tf.io.tables import cells
from spl_tf.io.text import Lines, open_text
from spl_tf.io.timed import timed_keypoints

_HEADER_LINES = 50
_AXIS = re.compile(r"[XYZ]\d*", re.IGNORECASE)


def _cells(line: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split("\t" if "\t" in line.strip() else None)]


def _line_from(lines: Iterator[str], word: str) -> list[str]:
    """The filled cells of the next line that starts with `word`."""
    for line in itertools.islice(lines, _HEADER_LINES):
        if line.strip().strip('"').lower().startswith(word.lower()):
            return [cell for cell in _cells(line) if cell]
    raise SplError(f"expected a TRC file's header, with a line that starts with {word}.")


def _rows(lines: Lines, width: int) -> Iterator[tuple[int, list[str]]]:
    for line in lines:
        row = _cells(line)
        if not any(row) or _AXIS.fullmatch(next(filter(None, row))):
            continue
        # Without tabs, a short row does not show which markers it lacks.
        if any(row[width:]) or (len(row) < width and "\t" not in line):
            raise SplError(f"line {lines.number}: the header's markers take {width} cells, but the row has {len(row)}.")
        yield lines.number, row[:width] + [""] * (width - len(row))


def read_trc(request: Request) -> Keypoints:
    """Reads a TRC file. Its rows count, whatever number of frames its header gives."""
    with open_text(request.path) as file:
        lines = Lines(file)
        with lines.blamed():
            header = iter(lines)
            keys = [key.lower() for key in _line_from(header, "DataRate")]
            stated = dict(zip(keys, _cells(next(header, ""))))
            fps = cells.lone_number(stated.get("datarate", "")) or np.nan
            check_fps(fps, "DataRate")
            names = _line_from(header, "Frame")[2:]
            most = most_frames(len(names))
        labels = ["Frame#", "Time", *(f"{name} {axis}" for name in names for axis in "XYZ")]
        table = cells.numbers(_rows(lines, len(labels)), labels, most)
    points = table[:, 2:].reshape(len(table), -1, 3)
    frames = table[:, 0] if (np.diff(table[:, 0]) > 0).all() else None
    return timed_keypoints(points, request, fps=fps, frames=frames, names=names, unit=stated.get("units", "").lower())


def write_trc(path: Path, clip: Clip) -> None:
    """Writes the positions. A lost point leaves its cells empty."""
    names, rate = clip.skeleton.names, cells.cell_text(clip.fps)
    if bad := [name for name in names if not name.strip() or set(name) & set("\t\r\n")]:
        raise SplError(f"TRC cannot hold the name {bad[0]!r}: it is empty, or has a tab or a line break.")
    stated = {"DataRate": rate, "CameraRate": rate, "NumFrames": len(clip), "NumMarkers": len(names)}
    stated |= {"Units": clip.skeleton.unit or "unknown", "OrigDataRate": rate}
    stated |= {"OrigDataStartFrame": 1, "OrigNumFrames": len(clip)}
    header = [
        ["PathFileType", "4", "(X/Y/Z)", path.name],
        list(stated),
        [str(value) for value in stated.values()],
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *(f"{axis}{index + 1}" for index in range(len(names)) for axis in "XYZ")],
        [],
    ]
    points = clip.positions().reshape(len(clip), -1)
    rows = (map(cells.cell_text, (frame + 1, frame / clip.fps, *row)) for frame, row in enumerate(points))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines("\t".join(row) + "\n" for row in itertools.chain(header, rows))
