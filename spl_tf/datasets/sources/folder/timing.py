"""A folder's frame rate, window and splits, chosen to suit how many clips it has and how long they are."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from spl_tf.datasets.store import digest
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import RATE_TOLERANCE

_FPS, _LOWEST_FPS, _MOST_PHASES = 30.0, 10.0, 4
_SEED_MS, _HORIZON_MS = 2000, 400
_WINDOWS_IN_A_TAKE = 5  # To split by time: two to train on, one each to validate and test, and two gaps of a half.
Stretches = Mapping[str, Sequence[range]]  # Each file's frames at the spec's rate, parted at its glitches.
Spans = list[tuple[str, range]]  # Of one file: splits, and their frames at the spec's rate.


@dataclasses.dataclass(frozen=True)
class Layout:
    """The window, the spans of each file that is used, and a sentence on how they were split."""

    seed_frames: int
    horizon: int
    spans: dict[str, Spans]
    note: str


def nominal_rate(fps: float) -> float:
    """A file's rate without the rounding of its frame time: 120.005 Hz is 120."""
    return float(round(fps)) if math.isclose(fps, round(fps), rel_tol=RATE_TOLERANCE) else fps


def rates(clips: Iterable[tuple[float, int]], fps: float | None) -> tuple[float, int]:
    """The spec's rate and how many of its phases to store, from each clip's rate and frames."""
    seconds: dict[float, float] = collections.defaultdict(float)
    for rate, frames in clips:
        seconds[nominal_rate(rate)] += frames / rate
    usual = max(seconds, key=seconds.__getitem__)
    fps = fps or float(np.clip(usual, _LOWEST_FPS, _FPS))
    return fps, int(np.clip(usual / fps + 0.01, 1, _MOST_PHASES))


def lay_out(
    stretches: Stretches,
    groups: Mapping[str, str],
    listed: Mapping[str, str] | None,
    fps: float,
    seed_ms: float | None,
    horizon_ms: float | None,
) -> Layout:
    """Chooses the window where it is not given, and splits: as `listed`, or else by file, or else by time.

    `groups` gives the files that hold the same recording the same value.
    """
    seed, horizon = (max(1, round(ms * fps / 1000)) for ms in (seed_ms or _SEED_MS, horizon_ms or _HORIZON_MS))
    longest = {name: max(map(len, file)) for name, file in stretches.items()}
    lengths = {name: file[-1].stop for name, file in stretches.items()}

    def window(room: int, share: float) -> tuple[int, int]:
        """A seed and a horizon that fit in `room` frames. The seed takes `share` of what the horizon leaves."""
        ahead = horizon if horizon_ms else max(1, min(horizon, room * 3 // 4, room - 2))
        return max(2, seed if seed_ms else min(seed, math.ceil((room - ahead) * share))), ahead

    # Nine frames in ten should lie in pieces that hold a window, with room to slide it.
    pieces = np.sort([len(piece) for file in stretches.values() for piece in file])
    usual = int(pieces[np.searchsorted(np.cumsum(pieces), 0.1 * pieces.sum())])
    if listed:
        rooms = (max(longest[name] for name in lengths if listed[name] == split) for split in set(listed.values()))
        usual = min(usual, *rooms)
    chosen = window(usual, 0.5)
    if sum(chosen) > pieces[-1]:
        raise SplError(
            f"The clips are too short: a window needs {chosen[0]} + {chosen[1]} frames at {fps:g} Hz, and the longest "
            f"unbroken stretch has {pieces[-1]}. Lower --seed_ms or --horizon_ms, or add longer clips."
        )
    if listed:
        return Layout(*chosen, _whole(lengths, listed), "Split by the list files.")

    usable = {groups[name] for name in lengths if longest[name] >= sum(chosen)}
    if len(usable) >= 5 or (len(usable) >= 3 and pieces[-1] < _WINDOWS_IN_A_TAKE * 2 * horizon):
        note = "Split by file, about 80/10/10, in the order of a hash of the names. --split_dir sets the splits."
        return Layout(*chosen, _whole(lengths, _by_file(lengths, groups, usable)), note)
    shorter = min(chosen, window(int(pieces[-1]) // _WINDOWS_IN_A_TAKE, 1.0), key=sum)
    # Parts of a recording can only be held out of one copy of it.
    fullest = {groups[name]: name for name in sorted(lengths, key=lengths.__getitem__)}
    spans = {name: _by_time(stretches[name], sum(shorter)) for name in lengths if name in fullest.values()}
    if all(split == "train" for file in spans.values() for split, _ in file):
        note = "All frames are for training: there are too few to hold any out."
        return Layout(*chosen, _whole(lengths, dict.fromkeys(lengths, "train")), note)
    return Layout(*shorter, spans, "Split by time, with gaps: there are too few clips to hold whole ones out.")


def _whole(lengths: Mapping[str, int], splits: Mapping[str, str]) -> dict[str, Spans]:
    return {name: [(splits[name], range(frames))] for name, frames in lengths.items()}


def _by_file(lengths: Mapping[str, int], groups: Mapping[str, str], usable: set[str]) -> dict[str, str]:
    """Holds out a tenth of the `usable` groups twice, at least one each time."""
    sizes: dict[str, int] = collections.Counter()
    for name, frames in lengths.items():
        sizes[groups[name]] += frames
    large = sum(lengths.values()) / 4  # Such a recording is better trained on.
    order = sorted(usable, key=lambda group: (sizes[group] > large, digest(group)))
    count = max(1, round(len(order) / 10))
    held = dict.fromkeys(order[:count], "test") | dict.fromkeys(order[count : 2 * count], "validation")
    return {name: held.get(groups[name], "train") for name in lengths}


def _by_time(stretches: Sequence[range], window: int) -> Spans:
    """Holds out the end of a file's longest stretch, if that leaves enough of it to train on."""
    longest, frames = max(stretches, key=len), stretches[-1].stop
    held, gap = max(window, len(longest) // 10), window // 2
    trained = longest.stop - 2 * (held + gap)
    if trained - longest.start < window:
        return [("train", range(frames))]
    spans = [
        ("train", range(trained)),
        ("validation", range(trained + gap, trained + gap + held)),
        ("test", range(longest.stop - held, longest.stop)),
        ("train", range(longest.stop + gap, frames)),
    ]
    return [(split, part) for split, part in spans if len(part) >= window]
