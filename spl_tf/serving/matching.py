"""Finds a model's joints in a clip's rig."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton, tree
from spl_tf.io import Motion
from spl_tf.specs import Spec

_SLIDING = 0.5  # Of a bone's length.


def _paths(skeleton: Skeleton) -> list[tuple[tuple[str, int], ...]]:
    """A key for each joint that does not depend on their order: its name and its ancestors', with twins numbered."""
    seen: collections.Counter[tuple[str, int]] = collections.Counter()
    labels = []
    for name, parent in zip(skeleton.names, skeleton.parents):
        labels.append((name, seen[name, parent]))
        seen[name, parent] += 1
    return [tuple(labels[j] for j in (joint, *chain)) for joint, chain in enumerate(tree.ancestors(skeleton.parents))]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _needs(wanted: Skeleton) -> str:
    return f"The model needs the skeleton it was trained on, with {len(wanted)} joints: {_some(wanted.names)}."


def _match_tree(wanted: Skeleton, skeleton: Skeleton) -> list[int]:
    index = {path: joint for joint, path in enumerate(_paths(skeleton))}
    paths = _paths(wanted)
    if absent := [name for name in wanted.names if name not in skeleton.names]:
        raise SplError(f"{_needs(wanted)} The clip has {len(skeleton)} joints, and lacks {_some(absent)}.")
    if misplaced := [path for path in paths if path not in index]:
        name, *above = (name for name, _ in min(misplaced, key=len))
        place = f"a child of {above[0]}" if above else "the root"
        raise SplError(f"{_needs(wanted)} The clip's hierarchy differs: {name} must be {place}.")
    return [index[path] for path in paths]


def match_rig(spec: Spec, motion: Motion) -> tuple[list[int], float]:
    """The clip's joint for each of the model's, and the performer's size over the model's.

    Joints match by name, parent and rest direction. The clip may order them differently, and may have more of them.
    """
    wanted, joints = spec.skeleton, _match_tree(spec.skeleton, motion.skeleton)
    stated = np.array(motion.skeleton.offsets)
    # Position channels replace the stated offset. Where they slide, as a prop's do, the joint hangs on no bone.
    actual, rigid = stated.copy(), np.ones(len(stated), bool)
    for joint, values in motion.translations.items():
        actual[joint] = np.median(values, axis=0)
        rigid[joint] = np.ptp(values, axis=0).max() <= _SLIDING * np.linalg.norm(actual[joint])
    bones = [j for j, chain in enumerate(tree.ancestors(wanted.parents)) if spec.root in chain and rigid[joints[j]]]

    turned = set(bones)
    for offsets in (stated, actual):
        turned &= set(wanted.turned_bones(dataclasses.replace(wanted, offsets=offsets[joints]), spec.root))
    if turned:
        raise SplError(
            f"{_needs(wanted)} The clip has the same names but other axes: at rest, the bones to "
            f"{_some([wanted.names[j] for j in sorted(turned)])} point elsewhere. Retarget it, or train on its rig."
        )
    own, models = (np.linalg.norm(offsets, axis=-1)[bones].sum() for offsets in (actual[joints], wanted.offsets))
    return joints, own / models if own and models else 1.0
