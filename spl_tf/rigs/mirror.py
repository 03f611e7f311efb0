"""Finds a rig's left-right symmetry, whatever its joints are called."""

import numpy as np

from spl_tf import geometry
from spl_tf.geometry import Mirror, Skeleton
from spl_tf.rigs.bones import rest_points, subtrees

_MIRROR_TOLERANCE = 0.06  # Of the body's extent. Fitted skeletons are never quite symmetric.
_FLIPPED_AXES = 2.0  # Radians between a joint's usual rotation and its partner's reflected one.


def find_mirror(skeleton: Skeleton, root: int, up: str, poses: np.ndarray) -> Mirror | None:
    """The left-right symmetry, if reflecting `poses` `(poses, joints, 3)` by it really gives their mirror images."""
    errors = {}
    for axis in {0, 1, 2} - {"xyz".index(up[-1])}:  # A mirror along the up axis would turn clips upside down.
        if (partners := _partners(skeleton, root, axis)) and partners != sorted(partners):
            mirror = Mirror(tuple(partners), axis)
            errors[mirror] = _mirror_error(skeleton, root, mirror, poses)
    best = min(errors, key=errors.__getitem__, default=None)
    return best if best and errors[best] < _MIRROR_TOLERANCE else None


def _partners(skeleton: Skeleton, root: int, axis: int) -> list[int] | None:
    """Pairs each branch with the one of the same size that lies nearest to its reflection, whatever their names."""
    inside = subtrees(skeleton.parents)
    sizes, offsets = inside.sum(axis=1), np.array(skeleton.offsets)
    (rest,) = rest_points(skeleton)
    centres = inside @ rest / sizes[:, None] - rest + offsets  # Of each branch, from the joint that it hangs on.
    reflected = Mirror((), axis).points(centres)
    partners, pairs = list(range(len(skeleton))), [(root, root)]
    while pairs:
        ones, others = ({child for child, parent in enumerate(skeleton.parents) if parent == j} for j in pairs.pop())
        options = [
            (np.linalg.norm(reflected[a] - centres[b]), a, b) for a in ones for b in others if sizes[a] == sizes[b]
        ]
        free = ones | others
        for _, one, other in sorted(options):
            if {one, other} <= free:
                free -= {one, other}
                partners[one], partners[other] = other, one
                pairs.append((one, other))
        if free:
            return None
    return partners


def _mirror_error(skeleton: Skeleton, root: int, mirror: Mirror, poses: np.ndarray) -> float:
    """How far the worst joint of a reflected pose is from the pose's mirror image, as a share of the body's extent."""
    body = subtrees(skeleton.parents)[root]
    rotmats = geometry.rotvec_to_rotmat(np.stack([poses, mirror.rotations(poses)]))
    places = geometry.forward_kinematics(rotmats, skeleton.parents, skeleton.offsets)[1]
    posed, reflected = places - places[:, :, root, None]
    misses = np.linalg.norm(reflected - mirror.points(posed[:, mirror.partners]), axis=-1)
    # Where one side's axes are turned about the bones, positions agree but the rotations are ones the rig never has.
    usual, mirrored = geometry.nearest_rotation(rotmats.mean(axis=1))
    limbs = body & (np.arange(len(skeleton)) != root)
    if geometry.rotation_angle(usual.swapaxes(-1, -2) @ mirrored)[limbs].max() > _FLIPPED_AXES:
        return np.inf
    # A flat rig is nearly symmetric from front to back too, but that swaps only close neighbours, such as fingers.
    width = np.linalg.norm(posed - posed[:, mirror.partners], axis=-1).mean(axis=0).max()
    extent = np.ptp(posed[:, body], axis=1).max(axis=-1).mean()
    return float(misses[:, body].mean(axis=0).max() / min(extent, 4 * width)) if width > 0.1 * extent else np.inf
