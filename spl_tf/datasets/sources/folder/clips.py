"""Turns a file's clip into the arrays that are stored."""

import numpy as np

from spl_tf import geometry, io
from spl_tf.geometry import tree
from spl_tf.geometry.interpolation import frame_step

_CHUNK_FRAMES = 2**13  # Handled at once, so that a long take needs little memory.


def stored_arrays(clip: io.Clip, fps: float, frames: int, root: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The poses and the root's path, as `frames` frames at `fps`, with lengths multiplied by `scale`."""
    poses = np.empty((frames, len(clip.skeleton), 3), np.float32)
    path = np.empty((frames, 3), np.float32)
    for first in range(0, frames, _CHUNK_FRAMES):
        rows = np.arange(first, min(first + _CHUNK_FRAMES, frames))
        part = clip.at(rows * frame_step(clip.fps, fps), fps)
        if isinstance(part, io.Motion) and isinstance(clip, io.Motion):
            poses[rows], path[rows] = _carried_by(part, root, clip.rotations[0])
        else:
            poses[rows], path[rows] = scale * part.positions(), part.positions()[:, root]
    return poses, scale * path


def _carried_by(motion: io.Motion, root: int, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotations and a path that put the body where it was, while the joints above `root` keep the pose `held`."""
    above = tree.ancestors(motion.skeleton.parents)[root]
    if not above:
        return motion.rotations, motion.root_positions
    turns, places = motion.transforms()
    rotations = motion.rotations.copy()
    if (rotations[:, above] != held[above]).any():
        skeleton = motion.skeleton
        held_turns, _ = geometry.forward_kinematics(geometry.rotvec_to_rotmat(held), skeleton.parents, skeleton.offsets)
        rotations[:, root] = geometry.rotmat_to_rotvec(held_turns[skeleton.parents[root]].T @ turns[:, root])
        rotations[:, above] = held[above]
    return rotations, places[:, root]
