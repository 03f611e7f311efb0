"""What a rig's files do not state, found from their motion: the moving root, the up axis and the mirror."""

import numpy as np

from spl_tf import geometry
from spl_tf.geometry import Mirror, Skeleton, tree

# What each direction must gain on the evidence to be chosen: nearly all files have y or z up.
_UP_HANDICAPS = {"y": 0.0, "z": 0.05, "x": 0.15, "-y": 0.2, "-z": 0.25, "-x": 0.35}
_MIRROR_TOLERANCE = 0.06  # Of the body's extent. Fitted skeletons are never quite symmetric.
_FLIPPED_AXES = 2.0  # Radians between a joint's usual rotation and its partner's reflected one.


def subtrees(parents: tuple[int, ...]) -> np.ndarray:
    """`(joints, joints)`: row j marks joint j and all below it."""
    inside = np.eye(len(parents), dtype=bool)
    for joint, chain in enumerate(tree.ancestors(parents)):
        inside[chain, joint] = True
    return inside


def moving_root(parents: tuple[int, ...], turns: np.ndarray, slides: np.ndarray) -> int:
    """The first joint that moves and carries the body, or the still joint at which the moving parts branch."""
    moves, inside, root = turns | slides, subtrees(parents), 0
    while not moves[root]:
        counts = {child: moves[inside[child]].sum() for child, parent in enumerate(parents) if parent == root}
        child = max(counts, key=counts.__getitem__, default=None)
        # A sliding child is the body even if props or IK targets move beside it.
        if child is None or not (counts[child] == moves.sum() or (slides[child] and 2 * counts[child] > moves.sum())):
            break
        root = child
    return root


def up_axis(root_rotations: np.ndarray, positions: np.ndarray) -> str:
    """The world's up direction, from the root's world rotations `(poses, 3, 3)` and the body's `(poses, joints, 3)`.

    Along it the lowest joint keeps one height, mostly zero, the body turns without tilting, and most bodies are tall.
    """
    extents = np.ptp(positions, axis=1).mean(axis=0)
    size = extents.max() or 1.0

    def cost(direction: str) -> float:
        axis = "xyz".index(direction[-1])
        lowest = (positions[..., axis] * (-1 if "-" in direction else 1)).min(axis=1) / size
        floor = np.median(lowest)
        unsteady = min(np.abs(lowest - floor).mean(), 0.5) + 1 - np.linalg.norm(root_rotations[:, axis].mean(axis=0))
        return 2 * unsteady + min(abs(floor), 0.3) + 0.5 * (1 - extents[axis] / size) + _UP_HANDICAPS[direction]

    return min(_UP_HANDICAPS, key=cost)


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
    rest = inside.T @ offsets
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
    plain, reflected = places - places[:, :, root, None]
    misses = np.linalg.norm(reflected - mirror.points(plain[:, mirror.partners]), axis=-1)
    # Where one side's axes are turned about the bones, positions agree but the rotations are ones the rig never has.
    usual, mirrored = geometry.nearest_rotation(rotmats.mean(axis=1))
    limbs = body & (np.arange(len(skeleton)) != root)
    if geometry.rotation_angle(usual.swapaxes(-1, -2) @ mirrored)[limbs].max() > _FLIPPED_AXES:
        return np.inf
    # A flat rig is nearly symmetric from front to back too, but that swaps only close neighbours, such as fingers.
    width = np.linalg.norm(plain - plain[:, mirror.partners], axis=-1).mean(axis=0).max()
    extent = np.ptp(plain[:, body], axis=1).max(axis=-1).mean()
    return float(misses[:, body].mean(axis=0).max() / min(extent, 4 * width)) if width > 0.1 * extent else np.inf
