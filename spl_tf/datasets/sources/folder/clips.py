"""Turns a file's clip into the arrays that are stored."""

import numpy as np

from spl_tf import io, rigs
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
            poses[rows] = rigs.fold_into_root(part.rotations, clip.skeleton.parents, root, held=clip.rotations[0])
            path[rows] = part.positions()[:, root] if root else part.root_positions
        else:
            poses[rows], path[rows] = scale * part.positions(), part.positions()[:, root]
    return poses, scale * path
