"""What is remembered of each file in a folder while the others are read, and which files share a rig."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from spl_tf.datasets import cleaning
from spl_tf.datasets.sources.base import digest
from spl_tf.geometry import Skeleton
from spl_tf.io import Motion, read_motion

_OTHER_UNIT = 2.2  # Performers differ less in size than this; inches and centimetres differ more.


@dataclasses.dataclass(frozen=True)
class Take:
    """A summary of one file.

    Attributes:
        skeleton: Its rig.
        fps: Its frame rate.
        frames: Its length.
        digest: A hash of its poses.
        size: About its performer's height.
        pieces: The frames in each unbroken piece that cleaning leaves.
        bridged: How many jumps cleaning bridged.
        turns: For each joint, whether it turns.
        slides: For each joint, whether its position channels change.
        poses: A few frames' rotations `(samples, joints, 3)`.
        offsets: Those frames' offsets, position channels included.
    """

    skeleton: Skeleton
    fps: float
    frames: int
    digest: str
    size: float
    pieces: list[int]
    bridged: int
    turns: np.ndarray
    slides: np.ndarray
    poses: np.ndarray
    offsets: np.ndarray


def look(path: Path, samples: int, keep: Callable[[list[Motion]], None]) -> Take:
    """Reads and cleans a file, and keeps `samples` of its frames."""
    motion = read_motion(path)
    cleaned = cleaning.clean(motion)
    keep(cleaned.pieces)
    moves = np.zeros((2, len(motion.skeleton)), bool)
    for piece in cleaned.pieces:
        moves |= cleaning.movement(piece)
    longest = max(cleaned.pieces, key=len, default=motion)
    some = longest.at(((np.arange(samples) + 0.5) * len(longest) / samples).astype(int), motion.fps)
    return Take(
        skeleton=motion.skeleton,
        fps=motion.fps,
        frames=len(motion),
        digest=digest(motion.rotations),
        size=cleaning.body_size(some),
        pieces=[len(piece) for piece in cleaned.pieces],
        bridged=cleaned.bridged,
        turns=moves[0],
        slides=moves[1],
        poses=some.rotations,
        offsets=some.offsets(),
    )


def other_rigs(takes: Mapping[str, Take]) -> dict[str, str]:
    """How each take differs that is not on the rig of most."""
    hierarchies: dict[tuple, list[list[str]]] = collections.defaultdict(list)
    for name, take in takes.items():
        rigs = hierarchies[take.skeleton.names, take.skeleton.parents]
        same = next((rig for rig in rigs if not _turned(take.skeleton, takes[rig[0]].skeleton)), None)
        if same is None:
            rigs.append(same := [])
        same.append(name)
    rigs = [rig for rigs in hierarchies.values() for rig in rigs]
    usual = max(rigs, key=lambda rig: (len(rig), sum(takes[name].frames for name in rig)), default=[])
    return {
        name: f"its rig is not that of {usual[0]}: {_difference(takes[name].skeleton, takes[usual[0]].skeleton)}."
        for rig in rigs
        if rig is not usual
        for name in rig
    }


def _turned(skeleton: Skeleton, usual: Skeleton) -> list[int]:
    if skeleton == usual:
        return []
    return skeleton.turned_bones(usual, cleaning.carriers(usual.parents)[-1])


def _difference(skeleton: Skeleton, usual: Skeleton) -> str:
    if len(skeleton) != len(usual):
        return f"it has {len(skeleton)} joints, not {len(usual)}"
    for joint, name in enumerate(skeleton.names):
        if name != usual.names[joint]:
            return f"joint {joint} is {name!r}, not {usual.names[joint]!r}"
        if skeleton.parents[joint] != usual.parents[joint]:
            return f"{name!r} has another parent"
    return f"at rest, {skeleton.names[_turned(skeleton, usual)[0]]!r} points another way"


def unit_scales(takes: Mapping[str, Take]) -> dict[str, float]:
    """What to multiply each take's lengths by: 1, unless it is in another unit than most."""
    usual = float(np.quantile([take.size for take in takes.values()], 0.5, method="lower"))
    ratios = {name: usual / take.size for name, take in takes.items()}
    return {name: ratio if max(ratio, 1 / ratio) > _OTHER_UNIT else 1.0 for name, ratio in ratios.items()}


def repairs(takes: Collection[Take]) -> list[str]:
    """A note on what cleaning changed, if it changed anything."""
    frames = sum(take.frames for take in takes)
    dropped = frames - sum(sum(take.pieces) for take in takes)
    bridged, cuts = sum(take.bridged for take in takes), sum(len(take.pieces) - 1 for take in takes)
    note = (
        f"Cleaned all splits. Frames dropped as T-poses or other stray poses: {dropped} of {frames}. "
        f"Jumps of a joint, bridged: {bridged}. Jumps of the whole body, cut: {cuts}."
    )
    return [note] if dropped or bridged or cuts else []
