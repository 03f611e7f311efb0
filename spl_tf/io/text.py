"""Opens text files, and hands out their lines within the limits."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO

import charset_normalizer

from spl_tf import limits
from spl_tf.errors import SplError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp932", "cp1252"]


def open_text(path: Path) -> TextIO:
    """Opens a file in UTF-8, UTF-16, UTF-32, Shift-JIS or Latin-1. What can be UTF-8 is."""
    matches = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1.0)
    if not matches:
        raise SplError("this is not text in a known encoding. Save it as UTF-8.")
    return path.open(encoding=min(matches, key=lambda match: match.encoding != "utf_8").encoding)


def parse_json(file: IO[Any]) -> Any:
    """The value in a JSON file."""
    text = file.read(limits.MAX_JSON_BYTES + 1)
    if len(text) > limits.MAX_JSON_BYTES:
        raise SplError(f"its JSON is longer than the limit of {limits.MAX_JSON_BYTES} bytes.")
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise SplError(f"this is not valid JSON: {error}.") from None


class Lines:
    """A file's non-blank lines. `number` is the line that an error is about."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.number = 0

    def __iter__(self) -> Iterator[str]:
        while line := self.file.readline(limits.MAX_LINE_CHARS):
            self.number += 1
            if len(line) == limits.MAX_LINE_CHARS:
                raise SplError(f"the line is longer than the limit of {limits.MAX_LINE_CHARS} characters.")
            if self.number > 3 * limits.MAX_FRAMES:
                raise SplError(f"the file has more than the limit of {3 * limits.MAX_FRAMES} lines.")
            if (line := line.removeprefix("\ufeff")) and not line.isspace():
                yield line

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the line's number to an error from inside the block."""
        try:
            yield
        except SplError as error:
            raise SplError(f"line {max(self.number, 1)}: {error}") from None
