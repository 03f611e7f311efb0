"""Frame rates that the user states, for files that have none or a wrong one."""

import collections
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from spl_tf import io
from spl_tf.errors import SplError
from spl_tf.io.clip import check_fps
from spl_tf.io.numpy_files.npz import RateInDoubt, doubt, doubtful_subset

Rates = tuple[tuple[str, float], ...]  # Pairs of a folder or a file, and its rate.


def checked_rates(rates: Any) -> Rates:
    """The option `rates`, from a mapping or from a list of "FOLDER=HZ"."""
    try:
        pairs = rates.items() if isinstance(rates, Mapping) else (text.rsplit("=", 1) for text in rates)
        checked = tuple(sorted((folder.strip("/ "), float(fps)) for folder, fps in pairs))
    except (ValueError, TypeError, AttributeError):
        raise SplError(f"`rates` must give folders their rates, as in --rates=CMU=120, but is {rates!r}.") from None
    for _, fps in checked:
        check_fps(fps, "rates")
    return checked


def rates_by_file(rates: Rates, source: Path, names: Iterable[str]) -> dict[str, float]:
    """The rate of each file that `rates` covers. A longer path counts before a shorter one."""
    stated: dict[str, float] = {}
    above = "/".join(source.parts[-2:])  # The source may be a subset or a subject.
    for folder, fps in sorted(rates, key=lambda pair: pair[0].count("/")):
        covered = [name for name in names if f"/{folder}/" in f"/{above}/{name}/"]
        if not covered:
            raise SplError(f"`rates` names {folder!r}, but there is no such folder or file below {source}.")
        stated |= dict.fromkeys(covered, fps)
    return stated


def read(path: Path, stated: float | None, fps: float | None = None, animation: str | int | None = None) -> io.Clip:
    """Reads a file at the `stated` rate, or else at its own, or else at `fps`."""
    try:  # A reader logs each rate that it is given and does not need, so it gets one only if it asks.
        clip = io.read_motion(path, animation=animation)
    except io.NoRate as error:
        if not stated and (not fps or isinstance(error, RateInDoubt)):
            raise
        clip = io.read_motion(path, fps=stated or fps, animation=animation)
    return clip.replace(fps=stated or clip.fps, tracks={}, extras={}, source=None)


def explained(doubtful: Iterable[Path]) -> dict[str, str]:
    """Why the files whose rate is in doubt are left out, with one entry for each subset."""
    return {
        f"{subset} ({count} SMPL-X {'file' if count == 1 else 'files'})": (
            f"{doubt(subset)}. State it with --rates={subset}=HZ, or use the SMPL+H release."
        )
        for subset, count in collections.Counter(str(doubtful_subset(path)) for path in doubtful).items()
    }
