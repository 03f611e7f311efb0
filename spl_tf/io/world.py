"""Stands a motion upright for the formats whose importers take y to be up."""

import numpy as np

from spl_tf import geometry
from spl_tf.io.motion import Motion
from spl_tf.io.smpl import SmplSource


def with_y_up(motion: Motion) -> Motion:
    """Turns the whole motion so that y is up, if its up axis is stated or it was read as SMPL. Others stay."""
    up = motion.up or (motion.source.up if isinstance(motion.source, SmplSource) else None)
    if up in (None, "y"):
        return motion
    # About x where possible, as Blender does, so that a z-up motion comes back in its own axes.
    angles = {"z": (-1, 0, 0), "-z": (1, 0, 0), "-y": (2, 0, 0), "x": (0, 0, 1), "-x": (0, 0, -1)}
    turn = geometry.rotvec_to_rotmat(np.multiply(angles[str(up)], np.pi / 2)).round()
    roots = [joint for joint, parent in enumerate(motion.skeleton.parents) if parent < 0]
    rotations, places = motion.rotations.copy(), motion.offsets()[:, roots] @ turn.T
    rotations[:, roots] = geometry.rotmat_to_rotvec(turn @ geometry.rotvec_to_rotmat(rotations[:, roots]))
    translations = {**motion.translations, **dict(zip(roots[1:], places.swapaxes(0, 1)[1:]))}
    return motion.replace(rotations=rotations, root_positions=places[:, 0], translations=translations, up="y")
