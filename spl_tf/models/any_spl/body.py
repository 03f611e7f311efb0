"""What `any_spl` needs to know of a rig or a set of points. It is worked out once for each."""

import dataclasses
import functools
from collections.abc import Hashable

import numpy as np

from spl_tf import fields, rigs
from spl_tf.geometry import tree
from spl_tf.models.any_spl.history import frames_to_read
from spl_tf.models.any_spl.joints import body_joints, distinct_joints
from spl_tf.models.any_spl.view import Tree
from spl_tf.specs import Spec

_MOST_KEYPOINTS = 40  # A larger set has fingers or a face, which ride along.


@dataclasses.dataclass(frozen=True)
class Body:
    """The joints that are forecast, and the frames that are read.

    Attributes:
        joints: The body's joints in the rig, root first.
        tree: Their tree.
        tokens: Those that the network sees, as indices into `joints`. The others lie on one of them.
        token_tree: Their tree.
        token_of: For each joint of the rig, the token that it is, lies on or hangs from.
        reach: For each joint of the rig, its distance from that token at rest.
        free: For each of `joints`, 1 if it may turn.
        frames: The seed's frames that are read.
        ages: `(1, frames)`, their seconds before the last.
        upright: The rotation that makes z the up axis.
    """

    joints: list[int]
    tree: Tree
    tokens: list[int]
    token_tree: Tree
    token_of: list[int]
    reach: np.ndarray
    free: np.ndarray
    frames: list[int]
    ages: np.ndarray
    upright: np.ndarray


def what_counts(spec: Spec) -> Hashable:
    """All of a spec that decides a forecast. The offsets of a few keypoints do not, and they differ in every clip."""
    rig = spec.skeleton.parents if _all_are_tokens(spec) else (spec.skeleton, spec.modelled)
    return rig, spec.pose, spec.root, spec.up, spec.fps, spec.seed_frames


def _all_are_tokens(spec: Spec) -> bool:
    return spec.pose == fields.POSITIONS and spec.joints <= _MOST_KEYPOINTS


@functools.lru_cache(maxsize=64)
def body_of(spec: Spec) -> Body:
    """The body of a spec's rig."""
    skeleton, root = spec.skeleton, spec.root
    if _all_are_tokens(spec):
        joints = [root, *(joint for joint in range(spec.joints) if joint != root)]
    else:
        joints = body_joints(skeleton, root)
    seen = joints if spec.pose == fields.POSITIONS else distinct_joints(skeleton, joints)
    token_of = [
        next((seen.index(joint) for joint in (own, *above) if joint in seen), 0)
        for own, above in enumerate(tree.ancestors(skeleton.parents))
    ]
    (rest,) = rigs.rest_points(skeleton)
    back = frames_to_read(spec.fps)
    back = back[back < spec.seed_frames]
    return Body(
        joints=joints,
        tree=_tree(spec, joints),
        tokens=[joints.index(joint) for joint in seen],
        token_tree=_tree(spec, seen),
        token_of=token_of,
        reach=np.linalg.norm(rest - rest[seen][token_of], axis=-1).astype(np.float32),
        free=np.isin(joints, spec.modelled if spec.holds_root else [root, *spec.modelled]).astype(np.float32),
        frames=(spec.seed_frames - 1 - back).tolist(),
        ages=(back / spec.fps).astype(np.float32)[None],
        upright=rigs.upright(spec.up).astype(np.float32),
    )


def _tree(spec: Spec, joints: list[int]) -> Tree:
    """The tree of `joints`. Any that is not below the first is hung from it."""
    parents = np.maximum(tree.subtree_parents(spec.skeleton.parents, joints), 0)
    parents[0] = -1
    return Tree.of(parents.astype(np.int32)[None])
