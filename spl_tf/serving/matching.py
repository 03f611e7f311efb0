"""Finds a model's joints in a clip's rig."""

import collections
from collections.abc import Sequence

from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton, tree
from spl_tf.specs import Spec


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


def match_joints(spec: Spec, skeleton: Skeleton) -> list[int]:
    """For each of the model's joints, the one in `skeleton` with the same name, parent and rest direction.

    `skeleton` may order its joints differently, and may have more of them.
    """
    wanted = spec.skeleton
    index = {path: joint for joint, path in enumerate(_paths(skeleton))}
    paths = _paths(wanted)
    needs = f"The model needs the skeleton it was trained on, with {len(wanted)} joints: {_some(wanted.names)}."
    if absent := [name for name in wanted.names if name not in skeleton.names]:
        raise SplError(f"{needs} The clip has {len(skeleton)} joints, and lacks {_some(absent)}.")
    if misplaced := [path for path in paths if path not in index]:
        name, *above = (name for name, _ in min(misplaced, key=len))
        place = f"a child of {above[0]}" if above else "the root"
        raise SplError(f"{needs} The clip's hierarchy differs: {name} must be {place}.")
    joints = [index[path] for path in paths]
    matched = Skeleton(wanted.names, wanted.parents, [skeleton.offsets[joint] for joint in joints])
    if turned := wanted.turned_bones(matched, spec.root):
        raise SplError(
            f"{needs} The clip has the same names but other axes: at rest, the bones to "
            f"{_some([wanted.names[joint] for joint in turned])} point elsewhere. Retarget it, or train on its rig."
        )
    return joints
