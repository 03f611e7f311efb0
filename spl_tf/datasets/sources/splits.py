"""Which split a clip goes to: by list files or by a hash, with copies kept together."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from spl_tf.datasets.sources.base import clip_name
from spl_tf.datasets.store import SPLITS, digest
from spl_tf.errors import SplError
from spl_tf.io.text import Lines, open_text

UNLISTED = "in none of the list files"
_LIST_FILES = (
    ("train.txt", "validation.txt", "test.txt"),
    ("training_fnames.txt", "validation_fnames.txt", "test_fnames.txt"),  # The paper's.
)


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        with open_text(path) as file:
            lines = Lines(file)
            return [(lines.number, line.strip()) for line in lines]
    except SplError as error:
        raise SplError(f"{path}: {error}") from None


def read_lists(split_dir: Path) -> dict[str, tuple[str, str]]:
    """Each listed name's split, and the file and line that list it."""
    names = max(_LIST_FILES, key=lambda names: sum((split_dir / name).is_file() for name in names))
    if missing := [name for name in names if not (split_dir / name).is_file()]:
        raise SplError(f"{split_dir} has no {' or '.join(missing)}; expected {', '.join(names)}. A list may be empty.")
    listed: dict[str, tuple[str, str]] = {}
    for split, path in zip(SPLITS, (split_dir / name for name in names)):
        for number, line in _lines(path):
            name, place = clip_name(PureWindowsPath(line)), f"{path}, line {number}"
            if listed.setdefault(name, (split, place))[0] != split:
                raise SplError(f"{name} is in two splits: {listed[name][1]} and {place}.")
    return listed


def by_lists(split_dir: Path, known: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The split of each listed file, and a fault for each listed name that is not there.

    `known` gives the file for each name by which a list may call it.
    """
    assigned: dict[str, str] = {}
    faults = {}
    for name, (split, place) in read_lists(split_dir).items():
        if name not in known:
            faults[name] = f"{name} is missing, but listed in {place}; expected a path relative to the source."
        elif assigned.setdefault(known[name], split) != split:
            raise SplError(f"{known[name]} is in two splits under different names, one of them in {place}.")
    return dict(sorted(assigned.items())), faults


def by_hash(key: str) -> str:
    """90% train, 5% validation and 5% test, whatever other clips there are."""
    return {18: "validation", 19: "test"}.get(int(digest(key), 16) % 20, "train")


def join_twins(assigned: Mapping[str, str], groups: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Moves the files of each group to the earliest of their splits. Returns the splits, and a note on each move."""
    first: dict[str, str] = {}
    for name in sorted(groups, key=lambda name: SPLITS.index(assigned[name])):
        first.setdefault(groups[name], name)
    joined = {name: assigned[first[group]] for name, group in groups.items()}
    notes = [
        f"Moved {name} from {assigned[name]} to {split}: it is the same recording as {first[groups[name]]}."
        for name, split in joined.items()
        if split != assigned[name]
    ]
    return joined, notes
