"""Finds one rig's joints in another."""

import collections
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spl_tf.errors import SplError, listing
from spl_tf.geometry import Skeleton, tree
from spl_tf.rigs.bones import body_size, rest_points, subtrees

_SLIDING = 0.5  # Of a bone's length.
_SHORT = 0.25  # Of the longest bone. The direction of a shorter one varies by performer.
_TURNED = np.radians(45)  # Performers on one rig differ by less, and rigs with other axes by far more.
_NAMESPACE = re.compile(r".*[:|]")


class Match(NamedTuple):
    """How a rig holds the one that was wanted.

    Attributes:
        joints: Its joint for each of the wanted ones.
        scale: Its size over the wanted one's, whether the performer or the unit makes the difference.
    """

    joints: list[int]
    scale: float


class OtherRig(SplError):
    """Two rigs do not match. `reason` is a clause about the rig that was offered, such as "it lacks Head"."""

    reason: str


def match_rig(
    wanted: Skeleton, root: int, offered: Skeleton, translations: Mapping[int, np.ndarray] | None = None
) -> Match:
    """Finds the joints of `wanted` in `offered`, or raises `OtherRig`.

    Joints match by name, parent and rest direction. Letter case and a prefix such as "mixamorig1:" do not count.
    The offered rig may order its joints differently, and may have more of them.

    Args:
        wanted: A model's skeleton, or the usual one of a folder.
        root: Its root. Only the bones below it are compared.
        offered: A clip's skeleton, or a dataset's.
        translations: The offered rig's position channels, as a `Motion` has them.
    """
    joints = _match_tree(wanted, offered)
    stated = np.array(offered.offsets)
    # Position channels replace the stated offset. Where they slide, as a prop's do, the joint hangs on no bone.
    actual = stated.copy()
    rigid = np.ones(len(stated), bool)
    for joint, values in (translations or {}).items():
        actual[joint] = np.median(values, axis=0)
        rigid[joint] = np.ptp(values, axis=0).max() <= _SLIDING * np.linalg.norm(actual[joint])
    bones = [joint for joint in _below(wanted, root) if rigid[joints[joint]]]

    turned = set(bones).intersection(*(turned_bones(wanted, root, offsets[joints]) for offsets in (stated, actual)))
    if turned:
        names = listing([wanted.names[joint] for joint in sorted(turned)])
        raise _refusal(wanted, f"it has the same names but other axes: at rest, the bones to {names} point elsewhere")
    own, usual = (np.linalg.norm(offsets, axis=-1)[bones].sum() for offsets in (actual[joints], wanted.offsets))
    return Match(joints, float(own / usual) if own and usual else 1.0)


def match_points(wanted: Skeleton, offered: Skeleton) -> Match:
    """`match_rig` for keypoints. They have no rest pose, and their tree may be inferred, so only names count."""
    names, offered_names = _common_spelling(wanted, offered)
    index = {path: joint for joint, path in enumerate(_paths(offered_names, [-1] * len(offered)))}
    paths = _paths(names, [-1] * len(wanted))
    if not set(paths) <= set(index):
        raise _refusal(wanted, "it has fewer points of the same name")
    joints = [index[path] for path in paths]
    own = body_size(tree.subtree_parents(offered.parents, joints), rest_points(offered)[:, joints])
    return Match(joints, own / body_size(wanted.parents, rest_points(wanted)))


def turned_bones(skeleton: Skeleton, root: int, offsets: ArrayLike) -> list[int]:
    """The joints below `root` whose bones point another way at rest if the skeleton has these `offsets`."""
    below = _below(skeleton, root)
    bones = np.array([skeleton.offsets, offsets])[:, below]
    lengths = np.linalg.norm(bones, axis=-1)
    long = (lengths > _SHORT * lengths.max(axis=1, keepdims=True, initial=0)).all(axis=0)
    turned = (bones[0] * bones[1]).sum(axis=-1) < np.cos(_TURNED) * lengths.prod(axis=0)
    return [joint for joint, differs in zip(below, long & turned) if differs]


def _below(skeleton: Skeleton, root: int) -> list[int]:
    return [joint for joint in np.flatnonzero(subtrees(skeleton.parents)[root]).tolist() if joint != root]


def _common_spelling(wanted: Skeleton, offered: Skeleton) -> tuple[Sequence[str], Sequence[str]]:
    """Both rigs' names, read so that the offered ones include the wanted ones."""
    spellings = zip(_spellings(wanted.names), _spellings(offered.names))
    names, offered_names = min(spellings, key=lambda pair: len(set(pair[0]) - set(pair[1])))
    if absent := [full for full, name in zip(wanted.names, names) if name not in offered_names]:
        raise _refusal(wanted, f"it has {len(offered)} joints, and lacks {listing(absent)}")
    return names, offered_names


def _match_tree(wanted: Skeleton, offered: Skeleton) -> list[int]:
    names, offered_names = _common_spelling(wanted, offered)
    index = {path: joint for joint, path in enumerate(_paths(offered_names, offered.parents))}
    paths = _paths(names, wanted.parents)
    if misplaced := [joint for joint, path in enumerate(paths) if path not in index]:
        joint = min(misplaced, key=lambda joint: len(paths[joint]))
        parent = wanted.parents[joint]
        place = f"a child of {wanted.names[parent]}" if parent >= 0 else "the root"
        raise _refusal(wanted, f"its hierarchy differs: {wanted.names[joint]} must be {place}")
    return [index[path] for path in paths]


def _spellings(names: Sequence[str]) -> list[Sequence[str]]:
    """Ever more forgiving ways to read names: as they are, without case or namespace, and without a shared prefix."""
    bare = [_NAMESPACE.sub("", name).casefold() for name in names]
    prefix = os.path.commonprefix(bare)  # noqa: RUF071 (These are names, not paths.)
    return [names, bare, [name.removeprefix(prefix) for name in bare]]


def _paths(names: Sequence[str], parents: Sequence[int]) -> list[tuple[tuple[str, int], ...]]:
    """A key for each joint that does not depend on their order: its name and its ancestors', with twins numbered."""
    seen: collections.Counter[tuple[str, int]] = collections.Counter()
    labels = []
    for name, parent in zip(names, parents):
        labels.append((name, seen[name, parent]))
        seen[name, parent] += 1
    return [tuple(labels[j] for j in (joint, *chain)) for joint, chain in enumerate(tree.ancestors(parents))]


def _refusal(wanted: Skeleton, reason: str) -> OtherRig:
    error = OtherRig(
        f"The model needs the skeleton it was trained on, with {len(wanted)} joints: {listing(wanted.names)}. "
        f"This rig is another: {reason}. Retarget the motion, or train on its rig."
    )
    error.reason = reason
    return error
