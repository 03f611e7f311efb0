"""What a reader is asked for: a file, and what the caller knows about it."""

import dataclasses
import logging
import math
from pathlib import Path

from spl_tf.errors import SplError

NOTES = logging.getLogger("spl_tf.io")
_SAME_RATE = 0.01


class NoRate(SplError):
    """A file that states no frame rate, or none to be trusted, was read without `fps`."""


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `read_motion` that a reader needs."""

    path: Path
    fps: float | None = None
    animation: str | int | None = None

    def note(self, message: str) -> None:
        """Tells the user how something unusual was read."""
        NOTES.warning("%s: %s", self.path, message)

    def rate(self, stated: float | None, why: str = "the file states no frame rate", error: type = NoRate) -> float:
        """The file's rate, or the caller's if the file states none. Without either, raises `error` and says `why`."""
        if stated is None:
            if self.fps is None:
                raise error(f"{why}. Give it as `fps=` in Python, or as --fps on the command line.")
            return self.fps
        if self.fps is not None and not math.isclose(stated, self.fps, rel_tol=_SAME_RATE):
            self.note(f"read at the {stated:.5g} Hz that the file states. `fps` is for files that state no rate.")
        return stated
