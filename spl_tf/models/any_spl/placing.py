"""From a window's fields to the points and turns that the network reads, on NumPy arrays or on tensors."""

from typing import NamedTuple

import numpy as np

from spl_tf import geometry as g
from spl_tf.fields import NOISE, POSITIONS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, components, indicator, namespace, pick, vector
from spl_tf.models.any_spl import turns
from spl_tf.models.any_spl.body import body_of
from spl_tf.specs import Spec


class Placed(NamedTuple):
    """Frames of a `Body`'s joints in the world, with z up.

    Attributes:
        points: `(batch, frames, joints, 3)`, less an origin.
        seen: `(batch, frames, joints)`, 1 or 0; None for a rig.
        quats: World rotations `(batch, frames, joints, 4)`, perhaps of the last frames alone; None for keypoints.
    """

    points: Tensor
    seen: Tensor
    quats: Tensor


def some_frames(spec: Spec, window: Frames, frames: list[int]) -> Frames:
    """Those frames of the fields that the model reads. Noise has no frames, and is kept."""
    names = (spec.pose, SEEN, ROOT_POSITIONS)
    chosen = {name: pick(window[name], frames, axis=1) for name in names if name in window}
    return chosen | {name: window[name] for name in window.keys() & {NOISE}}


def frames_read(spec: Spec, seed: Frames) -> Frames:
    """The seed's frames that the network reads. `body_of(spec).ages` has their times."""
    return some_frames(spec, seed, body_of(spec).frames)


def origin_of(spec: Spec, seed: Frames) -> Tensor:
    """A point near the body, `(batch, 1, 3)`. Far from the world's origin, float32 would lose small motions."""
    if spec.pose == ROTATIONS and ROOT_POSITIONS in seed:
        return seed[ROOT_POSITIONS][:, -1:]
    return namespace(seed[spec.pose]).zeros_like(seed[spec.pose][:, :1, 0])


def seen_in(window: Frames) -> Tensor:
    """1 for each keypoint of each frame that is finite and marked as seen, and 0 for the others."""
    xp = namespace(window[POSITIONS])
    seen = indicator(xp.sum(xp.abs(window[POSITIONS]), axis=-1) < np.inf)
    return seen * indicator(window[SEEN]) if SEEN in window else seen


def place(spec: Spec, window: Frames, origin: Tensor, offsets: np.ndarray | None = None, turned: int = 0) -> Placed:
    """Places a window's frames, with rotations for the last `turned` of them, or for all.

    `offsets` are the bones of a performer other than the spec's.
    """
    body, xp = body_of(spec), namespace(window[spec.pose])
    if spec.pose == POSITIONS:
        seen = pick(seen_in(window), body.joints, axis=2)
        points = pick(window[POSITIONS], body.joints, axis=2) - origin[:, None]
        return Placed(swap_axes(xp.where(seen[..., None] > 0, points, 0.0), body.upright), seen, None)
    parents, count = spec.skeleton.parents, len(body.joints)
    joints = [*body.joints, *tree.ancestors(parents)[spec.root]]
    bones = np.array(spec.skeleton.offsets if offsets is None else offsets, np.float32)[joints]
    local = g.rotvec_to_rotmat(pick(window[ROTATIONS], joints, axis=2))
    world, points = g.forward_kinematics(local, tree.subtree_parents(parents, joints), bones)
    points = points[:, :, :count] - points[:, :, :1]
    if ROOT_POSITIONS in window:
        points = points + (window[ROOT_POSITIONS] - origin)[:, :, None]
    world = xp.swapaxes(swap_axes(xp.swapaxes(world[:, -turned:, :count], 3, 4), body.upright), 3, 4)
    return Placed(swap_axes(points, body.upright), None, g.rotmat_to_quat(world))


def of_tokens(spec: Spec, placed: Placed, seed: Placed) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens' points, whether they are seen, and their turns against the last frame of `seed`."""
    tokens = body_of(spec).tokens
    if placed.quats is None:
        return placed.points, placed.seen, None
    quats = g.quat_multiply(placed.quats, g.quat_conjugate(seed.quats[:, -1:]))
    return pick(placed.points, tokens, axis=2), None, turns.from_quat(pick(quats, tokens, axis=2))


def swap_axes(vectors: Tensor, rotation: np.ndarray) -> Tensor:
    """Turns `(..., 3)` by a rotation that only swaps and reverses axes."""
    parts, axes = components(vectors, 3, "vectors"), np.abs(rotation).argmax(axis=1)
    return vector([parts[axis] if row[axis] > 0 else -parts[axis] for axis, row in zip(axes, rotation)])
