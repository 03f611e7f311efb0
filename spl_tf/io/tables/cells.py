"""Turns a table's cells into numbers, as spreadsheets in any country save them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from spl_tf.errors import SplError

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_BLOCK_CELLS = 2**17  # Rows are converted this many cells at a time, so a file's text is never in memory whole.
# A mark that cannot be parting thousands: it has other than three digits after it, or a bare 0 or another mark before.
_DECIMAL = r"{0}(?!\d{{3}}(?!\d))\d|(?<![\d.,])0{0}\d|{1}\d{{3}}{0}\d"
_DECIMAL_COMMA, _DECIMAL_POINT = (re.compile(_DECIMAL.format(*marks)) for marks in ((",", r"\."), (r"\.", ",")))
_THOUSANDS = {mark: re.compile(rf"(?<=\d)[{mark}'\u2019 \xa0\u202f](?=\d{{3}}(?!\d))") for mark in ".,"}


def number(cell: str, decimal_comma: bool) -> float | None:
    """The number in a cell, NaN if it is marked as missing, or None for other text."""
    cell = cell.strip().replace("\u2212", "-")
    if cell.lower() in _MISSING:
        return np.nan
    if decimal_comma:
        cell = _THOUSANDS["."].sub("", cell).replace(",", ".")
        if cell.count(".") > 1:
            return None
    else:
        cell = _THOUSANDS[","].sub("", cell)
    try:
        return float(cell)
    except ValueError:
        return None


def lone_number(cell: str) -> float | None:
    """The number in a cell that has no others beside it to show the decimal mark. One comma is decimal."""
    return number(cell, decimal_comma=cell.count(",") == 1 and cell.rfind(",") > cell.rfind("."))


def _converted(rows: dict[int, Sequence[str]], labels: Sequence[str]) -> np.ndarray:
    text = "\t".join(map("\t".join, rows.values()))
    comma = "," in text and (bool(_DECIMAL_COMMA.search(text)) or not _DECIMAL_POINT.search(text))
    if not comma:
        try:
            return np.array([[cell or "nan" for cell in row] for row in rows.values()], np.float64)
        except ValueError:
            pass
    table = np.empty((len(rows), len(labels)))
    for values, (line, row) in zip(table, rows.items()):
        for column, cell in enumerate(row):
            if (value := number(cell, comma)) is None:
                raise SplError(f"line {line}: `{labels[column]}` is {cell[:40]!r}; expected a number or an empty cell.")
            values[column] = value
    return table


def numbers(rows: Iterable[tuple[int, Sequence[str]]], labels: Sequence[str], most: int) -> np.ndarray:
    """`(rows, columns)`, from pairs of a line's number and its cells, one for each of `labels`."""
    blocks, block = [], {}
    for count, (line, row) in enumerate(rows, 1):
        if count > most:
            raise SplError(f"line {line}: the file has more than the limit of {most} frames of this many points.")
        block[line] = row
        if len(block) * len(labels) > _BLOCK_CELLS:
            blocks.append(_converted(block, labels))
            block = {}
    if block:
        blocks.append(_converted(block, labels))
    if not blocks:
        raise SplError("no rows of numbers follow the header.")
    return np.concatenate(blocks)


def cell_text(value: float) -> str:
    """A number as it is written: to float32's precision and more, and empty for NaN."""
    return "" if np.isnan(value) else f"{value:.10g}"
