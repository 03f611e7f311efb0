"""The error that a user's mistake raises."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class SplError(ValueError):
    """Bad input or a bad request. The message says what was found and what was expected."""


def choose(table: Mapping[str, T], name: str, kind: str) -> T:
    """Returns `table[name]`, or raises an error that lists the known names."""
    if name not in table:
        raise SplError(f"Unknown {kind} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]
