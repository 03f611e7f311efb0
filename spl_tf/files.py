"""Stored files: writes that complete or leave the previous files as they were, and format versions."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spl_tf.errors import SplError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def staged(target: PathLike) -> Iterator[Path]:
    """Yields a path at which to write a file or a folder, which replaces `target` if the block succeeds.

    The path has the target's name, in a hidden folder beside it. A folder replaces a folder whole, so the caller must
    know that the old one is its own.
    """
    target = Path(target).expanduser().resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise SplError(f"{target} is a device or a pipe; expected the path of a file or a folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(Path(scratch, f"{target.name}.old"))
        draft.replace(target)


def write_json(path: PathLike, value: Any) -> None:
    """Writes `value` as strict JSON, whole or not at all."""
    with staged(path) as draft:
        draft.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def check_format(found: int, supported: int, what: object) -> None:
    """Refuses something that a later release stored."""
    if found > supported:
        raise SplError(f"{what} has format version {found}, but this spl_tf reads up to {supported}. Upgrade spl_tf.")
