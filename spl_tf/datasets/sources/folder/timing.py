"""A folder's frame rate, window and splits, chosen to suit how many clips it has and how long they are."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from spl_tf.datasets.sources.base import digest
from spl_tf.errors import SplError
from spl_tf.geometry.interpolation import RATE_TOLERANCE

_FPS, _LOWEST_FPS, _MOST_PHASES = 30.0, 10.0, 4
_SEED_MS, _HORIZON_MS = 2000, 400
_WINDOWS_IN_A_TAKE = 5  # To split by time: two to train on, one each to validate and test, and two gaps of a half.
Lengths = Mapping[str, Sequence[int]]  # The frames in each unbroken piece of each file, at the spec's rate.
Spans = list[tuple[str, int, range]]  # Of one file: a split, a piece's number and its frames at the spec's rate.


@dataclasses.dataclass(frozen=True)
class Layout:
    """The window, each file's spans, and a sentence on how they were split."""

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
    lengths: Lengths,
    digests: Mapping[str, str],
    listed: Mapping[str, str] | None,
    fps: float,
    seed_ms: float | None,
    horizon_ms: float | None,
) -> Layout:
    """Chooses the window where it is not given, and splits: as `listed`, or else by file, or else by time."""
    seed, horizon = (max(1, round(ms * fps / 1000)) for ms in (seed_ms or _SEED_MS, horizon_ms or _HORIZON_MS))
    longest = {name: max(pieces) for name, pieces in lengths.items()}

    def window(room: int, share: float) -> tuple[int, int]:
        """A seed and a horizon that fit in `room` frames. The seed takes `share` of what the horizon leaves."""
        ahead = horizon if horizon_ms else max(1, min(horizon, room * 3 // 4, room - 2))
        return max(2, seed if seed_ms else min(seed, math.ceil((room - ahead) * share))), ahead

    # Nine frames in ten should lie in pieces that hold a window, with room to slide it.
    pieces = np.sort([piece for file in lengths.values() for piece in file])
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

    usable = {digests[name] for name in lengths if longest[name] >= sum(chosen)}
    if len(usable) >= 5 or (len(usable) >= 3 and pieces[-1] < _WINDOWS_IN_A_TAKE * 2 * horizon):
        note = "Split by file, about 80/10/10, in the order of a hash of the names. --split_dir sets the splits."
        return Layout(*chosen, _whole(lengths, _by_file(lengths, digests, usable)), note)
    shorter = min(chosen, window(int(pieces[-1]) // _WINDOWS_IN_A_TAKE, 1.0), key=sum)
    spans = {name: _by_time(file, sum(shorter)) for name, file in lengths.items()}
    if all(split == "train" for file in spans.values() for split, _, _ in file):
        return Layout(*chosen, spans, "All frames are for training: there are too few to hold any out.")
    return Layout(*shorter, spans, "Split by time, with gaps: there are too few clips to hold whole ones out.")


def _whole(lengths: Lengths, splits: Mapping[str, str]) -> dict[str, Spans]:
    return {name: [(splits[name], i, range(stop)) for i, stop in enumerate(file)] for name, file in lengths.items()}


def _by_file(lengths: Lengths, digests: Mapping[str, str], usable: set[str]) -> dict[str, str]:
    """Holds out a tenth of the `usable` recordings twice, at least one each time. Copies go together."""
    names = {digests[name]: name for name in sorted(lengths, reverse=True)}
    large = sum(map(sum, lengths.values())) / 4  # Such a clip is better trained on.
    order = sorted(usable, key=lambda poses: (sum(lengths[names[poses]]) > large, digest(names[poses])))
    count = max(1, round(len(order) / 10))
    held = dict.fromkeys(order[:count], "test") | dict.fromkeys(order[count : 2 * count], "validation")
    return {name: held.get(digests[name], "train") for name in lengths}


def _by_time(pieces: Sequence[int], window: int) -> Spans:
    """Holds out the end of a file's longest piece, if that leaves enough to train on."""
    spans = [("train", piece, range(stop)) for piece, stop in enumerate(pieces)]
    piece = int(np.argmax(pieces))
    stop, gap = pieces[piece], window // 2
    held = max(window, stop // 10)
    if (trained := stop - 2 * (held + gap)) >= window:
        spans[piece : piece + 1] = [
            ("train", piece, range(trained)),
            ("validation", piece, range(trained + gap, trained + gap + held)),
            ("test", piece, range(stop - held, stop)),
        ]
    return spans
