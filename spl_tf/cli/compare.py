"""What `spl-tf compare` makes of its arguments."""

import json
from pathlib import Path
from typing import Any

from spl_tf.comparison.entrants import group
from spl_tf.errors import SplError


def rows_of(arguments: list[str]) -> dict[str, list[Any]]:
    """Each argument is a model, or NAME=MODEL. Models of one name are its seeds."""
    named: dict[str, list[Any]] = {}
    plain = []
    for argument in arguments:
        # A path may hold "=" itself, as runs/rate=0.1 does, so the longest end that exists is the model.
        starts = [0, *(at + 1 for at, sign in enumerate(argument) if sign == "=")]
        start = next((at for at in starts if Path(argument[at:]).expanduser().exists()), starts[-1])
        if start > 1:
            named.setdefault(argument[: start - 1], []).append(argument[start:])
        else:
            plain.append(argument)
    rows = group(plain)
    if twice := rows.keys() & named.keys():
        raise SplError(f"Two rows are named {min(twice)!r}. Give one of them another name.")
    return rows | group(named)


def read_quoted(path: str, protocol: str) -> dict[str, Any]:
    """The rows that a JSON file holds for a protocol."""
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise SplError(f"{path} is not JSON: {error}") from error
    if not isinstance(content, dict) or not isinstance(content.get(protocol), dict):
        raise SplError(f'{path} has no rows for this protocol; expected {{"{protocol}": {{"NAME": [VALUE, ...]}}}}.')
    return content[protocol]
