"""What every dataset has in common before it is prepared: its files, its options and a plan for its clips."""

import abc
import dataclasses
import functools
import itertools
import os
import pickle
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from pathlib import Path, PurePath
from typing import IO, Any, ClassVar, Self

from spl_tf import fields, io
from spl_tf.datasets import store
from spl_tf.datasets.places import is_url
from spl_tf.datasets.sources.rates import checked_rates, explained, rates_by_file
from spl_tf.datasets.store import Description, Recording, digest
from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton
from spl_tf.geometry.interpolation import frame_count, frame_step
from spl_tf.io.clip import check_size
from spl_tf.io.numpy_files.npz import RateInDoubt

VERSION = "1.0.0"  # Raise it when the same files would give other clips.
_WORKER_BYTES = 32 * 2**20  # Parsing this much text takes longer than starting a process.
_BYTES_AT_ONCE = 256 * 2**20  # Of the files that are being read, which take several times that in memory.


Faults = dict[str, Exception | str]  # Why each file cannot be used, by name.
Plan = tuple[Description, Iterable[Recording]]


class Shelf:
    """Keeps on disk what was read from each file, so that none is read twice and only one is in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[str, int] = {}

    def __setitem__(self, name: str, value: object) -> None:
        self._places[name] = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, protocol=5)  # Older protocols copy every array first.

    def __getitem__(self, name: str) -> Any:
        self._file.seek(self._places[name])
        return pickle.load(self._file)


@dataclasses.dataclass(frozen=True)
class Source(abc.ABC):
    """Where a dataset comes from. A subclass's fields are its options."""

    name: ClassVar[str]
    summary: ClassVar[str]
    homepage: ClassVar[str | None] = None
    joints: ClassVar[int | None] = None
    pose: ClassVar[str | None] = fields.ROTATIONS  # None where the files decide.

    @classmethod
    def create(cls, **options: Any) -> Self:
        """Checks the names of `options`, of which None means "not given"."""
        given = {name: value for name, value in options.items() if value is not None}
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(set(given) - set(known)):
            takes = ", ".join(known) or "no options"
            raise SplError(f"The {cls.name} dataset does not take {', '.join(unknown)}. It takes {takes}.")
        if "source" in known and not given.get("source"):
            raise SplError(f"The {cls.name} dataset needs `source`, the folder that holds its files.")
        given |= {name: _folder(given[name], name) for name in ("source", "split_dir") if name in given}
        return cls(**given)

    @abc.abstractmethod
    def plan(self, shelf: Shelf) -> Plan:
        """Checks every file and makes every decision. The clips are made as they are asked for."""

    def packed(self, root: Path) -> Path:
        """Where its packed clips belong, below the folder for prepared data."""
        return root / self.name / self.config / "packed"

    def pack(self, root: Path) -> Path:
        """Packs the clips unless that has been done, and returns their folder."""
        if not self.packed(root).is_dir():
            root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=root) as scratch:
                store.pack(*self.plan(Shelf(scratch)), self.packed(root))
        return self.packed(root)

    def state(self) -> object:
        """A value whose `repr` changes whenever an input does."""
        return None

    @functools.cached_property
    def config(self) -> str:
        """The name of its TFDS config: a hash of the options, "_", and a hash of the inputs' state."""
        return f"{digest(self)[:10]}_{digest((VERSION, self.state()))[:10]}"


@dataclasses.dataclass(frozen=True)
class FileSource(Source):
    """A dataset that is read from the files below a folder."""

    suffixes: ClassVar[tuple[str, ...]]
    source: Path

    @functools.cached_property
    def paths(self) -> dict[str, Path]:
        """The files with one of `suffixes`, by their sorted names relative to `source`."""
        found = {clip_name(path.relative_to(self.source)): path for path in _walk(self.source, self.suffixes)}
        if not found:
            raise SplError(f"Found no {' or '.join(self.suffixes)} files below {self.source}; expected {self.summary}")
        return dict(sorted(found.items()))

    def state(self) -> object:
        # The change time catches an edit that keeps the size and restores the modification time.
        stats = {name: path.stat() if path.exists() else path.lstat() for name, path in self.paths.items()}
        return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]

    def survey[T](
        self, names: Iterable[str], look: Callable[[str, Path], tuple[T, object]], shelf: Shelf, required: bool
    ) -> tuple[dict[str, T], Faults]:
        """Reads each file once. Returns a summary of each, and the error of each that could not be read.

        Args:
            names: Keys of `paths`.
            look: From a name and a path to the file's summary and contents. It may be run in other processes.
            shelf: Takes the contents.
            required: Whether AMASS's shape files are errors. Otherwise they are passed over.
        """
        paths = {name: self.paths[name] for name in names}
        seen: dict[str, T] = {}
        errors: Faults = {}
        for result, name in zip(progress(_look_at_all(look, paths), len(paths), "Reading files"), paths):
            if not isinstance(result, Exception):
                seen[name], shelf[name] = result
            elif required or not isinstance(result, io.NoMotion):
                errors[name] = result
        return seen, errors

    def leave_out(self, faults: Mapping[str, Exception | str], skip_bad: bool | None = None) -> dict[str, str]:
        """Raises one error that lists all `faults`, unless they are to be skipped. None means that they cannot be.

        Files whose rate is in doubt are always skipped.
        """
        doubts = explained(self.paths[name] for name, fault in faults.items() if isinstance(fault, RateInDoubt))
        faults = {name: fault for name, fault in faults.items() if not isinstance(fault, RateInDoubt)}
        if faults and not skip_bad:
            count = "1 file" if len(faults) == 1 else f"{len(faults)} files"
            advice = "" if skip_bad is None else " Mend or remove them, or leave them out with --skip_bad."
            lines = "".join(f"\n  {faults[name]}" for name in sorted(faults))
            raise SplError(f"The {self.name} dataset cannot use {count} below {self.source}.{advice}{lines}")
        return doubts | {name: str(fault).replace(f"{self.source}{os.sep}", "") for name, fault in faults.items()}


@dataclasses.dataclass(frozen=True)
class SplitSource(FileSource):
    """Files whose splits the user may list, and of which some may be bad.

    Attributes:
        split_dir: Holds the list files, if the splits come from lists.
        skip_bad: Leave out files that cannot be used, and do not stop at them.
        rates: The true frame rate of the files in a folder, such as {"TotalCapture": 60} or ["CMU/62=60"].
    """

    split_dir: Path | None = None
    skip_bad: bool = False
    rates: Any = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "rates", checked_rates(self.rates))

    @property
    def stated_rates(self) -> dict[str, float]:
        """The rate of each file that `rates` covers."""
        return rates_by_file(self.rates, self.source, self.paths)

    def state(self) -> object:
        lists = sorted(self.split_dir.glob("*.txt")) if self.split_dir else []
        return super().state(), [(path.name, path.read_bytes()) for path in lists if path.is_file()]

    def require_clips(self, usable: Sized, left_out: Mapping[str, str]) -> None:
        """Raises if no file is usable, with the first few reasons."""
        if not usable:
            reasons = "".join(f"\n  {name}: {why}" for name, why in itertools.islice(left_out.items(), 20))
            raise SplError(f"Found no usable clips below {self.source}; expected {self.summary}{reasons}")


def clip_name(relative: PurePath) -> str:
    """A relative path as text that is the same on every system: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", relative.as_posix().encode(errors="backslashreplace").decode())


def resampled_frames(path: Path, skeleton: Skeleton, frames: int, fps: float, new_fps: float) -> int:
    """How many frames a clip of the file at `path` has once resampled. Raises if that is past the limit."""
    count = frame_count(frames, frame_step(fps, new_fps))
    try:
        check_size(count, len(skeleton))
    except SplError as error:
        raise SplError(f"{path}: resampled from {fps:g} to {new_fps:g} Hz, {error}") from None
    return count


def _look_at_all[T](look: Callable[[str, Path], T], paths: Mapping[str, Path]) -> Iterator[T | Exception]:
    """Each file's result or fault, in order. Much text is parsed on several cores."""
    import joblib

    sizes = [path.stat().st_size for path in paths.values() if path.suffix.lower() != ".npz" and path.exists()]
    workers = min(joblib.cpu_count(), sum(sizes) // _WORKER_BYTES, _BYTES_AT_ONCE // max([1, *sizes]))
    calls = (joblib.delayed(_attempt)(look, name, path) for name, path in paths.items())
    return joblib.Parallel(max(workers, 1), return_as="generator")(calls)


def _attempt[T](look: Callable[[str, Path], T], name: str, path: Path) -> T | Exception:
    try:
        return look(name, path)
    except (SplError, OSError) as error:
        return error


def progress[T](items: Iterable[T], count: int, label: str) -> Iterable[T]:
    """`items`, with a progress bar if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, label, count, console=console, transient=True) if console.is_terminal else items


def _folder(path: Any, option: str) -> Path:
    if is_url(path):
        raise SplError(f"`{option}` must be a folder on this machine, but is {path}. Copy or mount it first.")
    folder = Path(path).expanduser().resolve()
    if not folder.is_dir():
        raise SplError(
            f"`{option}` must be a folder, but {folder} {'is a file' if folder.exists() else 'does not exist'}."
        )
    return folder


def _walk(folder: Path, suffixes: tuple[str, ...], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, unless they lead back up, and passes over hidden entries such as macOS's "._" copies."""
    if (real := folder.resolve()) in above:
        return
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk(path, suffixes, (*above, real))
        elif path.suffix.lower() in suffixes:
            yield path
