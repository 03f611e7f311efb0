"""The error that a user's mistake raises."""

from collections.abc import Mapping, Sequence


class SplError(ValueError):
    """Bad input or a bad request. The message says what was found and what was expected."""


def choose[T](table: Mapping[str, T], name: str, kind: str) -> T:
    """Returns `table[name]`, or raises an error that lists the known names."""
    if name not in table:
        raise SplError(f"Unknown {kind} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]


def listing(words: Sequence[str], most: int = 5) -> str:
    """The first few of `words` for a message, and how many more there are."""
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")
