"""What is remembered of each file in a folder while the others are read, and which files share a rig."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from spl_tf import rigs
from spl_tf.datasets.sources.base import digest
from spl_tf.datasets.sources.folder import cleaning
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
        root: The joint that carries its body.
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
    root: int
    poses: np.ndarray
    offsets: np.ndarray


def look(path: Path, samples: int, keep: Callable[[list[Motion]], None]) -> Take:
    """Reads and cleans a file, and keeps `samples` of its frames."""
    motion = read_motion(path)
    cleaned = cleaning.clean(motion)
    keep(cleaned.pieces)
    turns = np.zeros(len(motion.skeleton), bool)
    for piece in cleaned.pieces:
        turns |= cleaning.turning(piece)
    longest = max(cleaned.pieces, key=len, default=motion)
    some = longest.at(((np.arange(samples) + 0.5) * len(longest) / samples).astype(int), motion.fps)
    root = rigs.find_root(motion.skeleton.parents, some.positions())
    return Take(
        skeleton=motion.skeleton,
        fps=motion.fps,
        frames=len(motion),
        digest=digest(motion.rotations),
        size=rigs.body_size(motion.skeleton.parents, some.positions(), root),
        pieces=[len(piece) for piece in cleaned.pieces],
        bridged=cleaned.bridged,
        turns=turns,
        root=root,
        poses=some.rotations,
        offsets=some.offsets(),
    )


def other_rigs(takes: Mapping[str, Take]) -> dict[str, str]:
    """How each take differs that is not on the rig of most."""
    groups: list[list[str]] = []
    for name, take in takes.items():
        same = next((group for group in groups if not _difference(take, takes[group[0]])), None)
        if same is None:
            groups.append(same := [])
        same.append(name)
    usual = max(groups, key=lambda group: (len(group), sum(takes[name].frames for name in group)), default=[])
    return {
        name: f"its rig is not that of {usual[0]}: {_difference(takes[name], takes[usual[0]])}."
        for group in groups
        if group is not usual
        for name in group
    }


def _difference(take: Take, usual: Take) -> str:
    try:
        joints = rigs.match_rig(usual.skeleton, usual.root, take.skeleton).joints
    except rigs.OtherRig as error:
        return error.reason
    return "" if joints == list(range(len(take.skeleton))) else "it has more joints, or has them in another order"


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
