"""Recognises a recording by its motion: mirrored, trimmed, rounded or resampled, in any unit and heading.

A clip's fingerprint is a hash of its poses, which finds exact copies, and its activity curve, which finds the others.
"""

import dataclasses
import hashlib
import lzma
from collections.abc import Mapping, Sequence

import numpy as np

from spl_tf import fields, limits
from spl_tf.errors import SplError
from spl_tf.fingerprints.activity import activity
from spl_tf.fingerprints.matching import similar

__all__ = ["Fingerprints", "compress", "expand", "fingerprint", "matches", "twins"]

_HASH_BYTES = 8
_CURVE = "<i2"
_FILTERS = [{"id": lzma.FILTER_LZMA2, "dict_size": 2**16}]  # The default takes 94 MB and gains nothing here.


def fingerprint(poses: np.ndarray, fps: float, pose: str = fields.ROTATIONS) -> bytes:
    """The fingerprint of one clip. `poses` `(frames, joints, 3)` are the field that `pose` names."""
    exact = hashlib.sha256(np.add(poses, 0, dtype="<f4", order="C"))  # Adding 0 turns -0 into 0.
    return exact.digest()[:_HASH_BYTES] + activity(poses, fps, pose).astype(_CURVE).tobytes()


def _curve(clip: bytes) -> np.ndarray:
    return np.frombuffer(clip[_HASH_BYTES:], _CURVE)


def matches(clips: Sequence[bytes], others: Sequence[bytes] | None = None) -> set[tuple[int, int]]:
    """Pairs of a number in `clips` and one in `others` (by default `clips` again) that hold the same recording.

    Among many copies of one recording not every pair is given, but enough to link them all.
    """
    curves = [_curve(clip) for clip in clips]
    pairs = similar(curves, curves if others is None else [_curve(clip) for clip in others])
    exact = {clip[:_HASH_BYTES]: number for number, clip in enumerate(clips if others is None else others)}
    pairs |= {(number, exact[clip[:_HASH_BYTES]]) for number, clip in enumerate(clips) if clip[:_HASH_BYTES] in exact}
    return {(one, other) for one, other in pairs if others is not None or one != other}


def twins(clips: Mapping[str, bytes]) -> dict[str, str]:
    """For each name, the first name among the clips that share a recording with it, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = np.array(sorted(matches(list(clips.values()))), int).reshape(-1, 2)
    _, groups = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(clips),) * 2), directed=False)
    firsts: dict[int, str] = {}
    return {name: firsts.setdefault(group, name) for name, group in zip(clips, groups)}


def compress(clips: Sequence[bytes]) -> np.ndarray:
    """Fingerprints, in their order, as a uint8 array of about 8 bytes for each second of motion."""
    curves = [_curve(clip) for clip in clips]
    lengths = np.array([len(clips), *map(len, curves)], "<u4")
    changes = np.diff(np.concatenate([np.zeros(1, _CURVE), *curves]))
    folded = ((changes << 1) ^ (changes >> 15)).astype(_CURVE)  # 0, -1, 1, -2 become 0, 1, 2, 3.
    planes = folded.view(np.uint8).reshape(-1, 2).T  # The high bytes are nearly all zero.
    hashes = b"".join(clip[:_HASH_BYTES] for clip in clips)
    return np.frombuffer(lzma.compress(lengths.tobytes() + hashes + planes.tobytes(), filters=_FILTERS), np.uint8)


def expand(array: np.ndarray) -> list[bytes]:
    """The inverse of `compress`."""
    try:
        data = lzma.LZMADecompressor().decompress(np.asarray(array, np.uint8).tobytes(), limits.MAX_FILE_BYTES)
        count = int(np.frombuffer(data, "<u4", 1)[0])
        lengths = np.frombuffer(data, "<u4", count, offset=4).astype(int)
        hashes = np.frombuffer(data, f"V{_HASH_BYTES}", count, offset=4 + 4 * count)
        planes = np.frombuffer(data, np.uint8, offset=4 + 4 * count + hashes.nbytes).reshape(2, lengths.sum())
    except (lzma.LZMAError, ValueError) as error:
        raise SplError("The stored fingerprints are damaged.") from error
    folded = planes[0] + 256 * planes[1].astype(int)
    values = np.cumsum((folded >> 1) ^ -(folded & 1)).astype(_CURVE)
    return [exact.tobytes() + curve.tobytes() for exact, curve in zip(hashes, np.split(values, np.cumsum(lengths)))]


@dataclasses.dataclass(frozen=True, repr=False)
class Fingerprints:
    """A set of clips, such as those that a model was trained on. `len` counts them, and `|` joins two sets."""

    clips: frozenset[bytes] = frozenset()

    def __len__(self) -> int:
        return len(self.clips)

    def __repr__(self) -> str:
        return f"Fingerprints({len(self)} clips)"

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        return Fingerprints(self.clips | other.clips)

    def to_array(self) -> np.ndarray:
        """A compact uint8 array, which is the same for equal sets."""
        return compress(sorted(self.clips))

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Fingerprints":
        """The inverse of `to_array`."""
        return cls(frozenset(expand(array)))
