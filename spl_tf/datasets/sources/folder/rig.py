"""The one rig of a folder: which files are on it, and its bones, root, up axis and mirror."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np

from spl_tf import fields, geometry, io, rigs
from spl_tf.datasets.sources.folder.takes import Take
from spl_tf.geometry import Mirror, Skeleton

_OTHER_UNIT = 2.2  # Performers differ less in size than this; inches and centimetres differ more.
_JUDGED_TAKES = 64  # Enough to tell which way is up.
_UNNAMED = "point_0"  # The first name of keypoints that came without names and fit no layout.


def strangers(takes: Mapping[str, Take]) -> dict[str, str]:
    """How each take differs that is not on the rig of most."""
    groups: list[list[str]] = []
    for name, take in takes.items():
        same = next((group for group in groups if not _difference(take, takes[group[0]])), None)
        if same is None:
            groups.append(same := [])
        same.append(name)

    def weight(group: list[str]) -> tuple[int, bool, int]:
        return len(group), takes[group[0]].pose == fields.ROTATIONS, sum(takes[name].frames for name in group)

    usual = max(groups, key=weight, default=[])
    return {
        name: f"its rig is not that of {usual[0]}: {_difference(takes[name], takes[usual[0]])}."
        for group in groups
        if group is not usual
        for name in group
    }


def _difference(take: Take, usual: Take) -> str:
    skeleton, wanted = take.sample.skeleton, usual.sample.skeleton
    if take.pose != usual.pose:
        return f"it holds {take.pose}, not {usual.pose}"
    if len(skeleton) != len(wanted):
        return f"it has {len(skeleton)} joints, not {len(wanted)}"
    if len({take.sample.up, usual.sample.up} - {None}) > 1:
        return f"its up axis is {take.sample.up}, not {usual.sample.up}"
    if skeleton == wanted or (take.pose == fields.POSITIONS and _UNNAMED in (skeleton.names[0], wanted.names[0])):
        return ""
    try:
        if take.pose == fields.POSITIONS:
            match = rigs.match_points(wanted, skeleton)
        else:
            match = rigs.match_rig(wanted, usual.root, skeleton)
    except rigs.OtherRig as error:
        return error.reason
    return "" if match.joints == sorted(match.joints) else "it has its joints in another order"


@dataclasses.dataclass(frozen=True)
class Rig:
    """What the takes of a folder have in common.

    Attributes:
        skeleton: With the median of the takes' bones.
        root: The joint that carries the body.
        up: The world's up axis.
        mirror: The left-right symmetry, if the takes' poses have one.
        moves: For each joint, whether it moves in any take, once those above the root are held still.
        scales: What each take's lengths are multiplied by: 1, unless it is in another unit than most.
        offsets: The own bones of each take that has rotations and differs from `skeleton`.
    """

    skeleton: Skeleton
    root: int
    up: str
    mirror: Mirror | None
    moves: np.ndarray
    scales: dict[str, float]
    offsets: dict[str, np.ndarray]


def common_rig(takes: Mapping[str, Take], up: str | None) -> Rig:
    """The rig of takes that share one. `up` is the up axis, if the user stated it."""
    samples = [take.sample for take in takes.values()]
    trees = collections.Counter((sample.skeleton.names, sample.skeleton.parents) for sample in samples)
    names, parents = trees.most_common(1)[0][0]  # Keypoints may each have inferred their own.
    usual = [name for name, take in takes.items() if take.sample.skeleton.parents == parents]
    # A take that slides the top joint hides that the body hangs lower, so the lowest root of any take counts.
    above = rigs.subtrees(parents).T
    root = max(sorted({takes[name].root for name in usual}), key=lambda joint: above[joint].sum())
    scales = _unit_scales(takes, parents, root)
    unit = next(takes[name].sample.skeleton.unit for name in takes if scales[name] == 1)
    judged = [sample.positions() for sample in samples[:: 1 + len(samples) // _JUDGED_TAKES]]
    up = up or next((sample.up for sample in samples if sample.up), None)
    moves = np.any([take.moves for take in takes.values()], axis=0)

    motions = {name: take.sample for name, take in takes.items() if isinstance(take.sample, io.Motion)}
    if not motions:
        bones = np.array([np.multiply(takes[name].sample.skeleton.offsets, scales[name]) for name in usual])
        lengths = np.median(np.linalg.norm(bones, axis=-1, keepdims=True), axis=0)
        skeleton = Skeleton(names, parents, geometry.arrays.normalize(bones[0]) * lengths, unit)
        return Rig(skeleton, root, up or rigs.find_up(parents, *judged), None, moves, scales, {})

    own = _own_bones(motions, scales, root)
    skeleton = Skeleton(names, parents, np.median(list(own.values()), axis=0), unit)
    offsets = {name: bones for name, bones in own.items() if not np.allclose(bones, skeleton.offsets)}
    up = up or rigs.find_up(parents, *judged, rest=skeleton)
    mirror = rigs.find_mirror(skeleton, root, up, np.concatenate([motion.rotations for motion in motions.values()]))
    moves = np.where(above[root], (np.arange(len(parents)) == root) & moves[above[root]].any(), moves)
    return Rig(skeleton, root, up, mirror, moves, scales, offsets)


def _unit_scales(takes: Mapping[str, Take], parents: tuple[int, ...], root: int) -> dict[str, float]:
    def size(take: Take) -> float:
        """Sizes compare only along one tree."""
        measured = (take.sample.skeleton.parents, take.root) == (parents, root)
        return take.size if measured else rigs.body_size(parents, take.sample.positions(), root)

    sizes = np.array([size(take) for take in takes.values()])
    ratios = dict(zip(takes, (np.quantile(sizes, 0.5, method="lower") / sizes).tolist()))
    return {name: ratio if max(ratio, 1 / ratio) > _OTHER_UNIT else 1.0 for name, ratio in ratios.items()}


def _own_bones(motions: Mapping[str, io.Motion], scales: Mapping[str, float], root: int) -> dict[str, np.ndarray]:
    """Each take's offsets.

    Position channels replace those that a file states. But a model knows its rig by the stated directions, so a bone
    that its channels turn elsewhere keeps its stated offset.
    """
    scale = np.array([scales[name] for name in motions])[:, None, None]
    stated = scale * [motion.skeleton.offsets for motion in motions.values()]
    real = scale * [np.median(motion.offsets(), axis=0) for motion in motions.values()]
    skeleton = dataclasses.replace(next(iter(motions.values())).skeleton, offsets=np.median(stated, axis=0))
    replaced = rigs.subtrees(skeleton.parents)[root].copy()
    replaced[[root, *rigs.turned_bones(skeleton, root, np.median(real, axis=0))]] = False
    return dict(zip(motions, np.where(replaced[:, None], real, stated)))
