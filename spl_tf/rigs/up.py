"""Finds which way is up."""

from collections.abc import Sequence

import numpy as np

from spl_tf.rigs import bones
from spl_tf.rigs.root import find_root

# For each up axis, the rotation that makes it z. Its last row is that axis.
UPRIGHT = {
    sign + axis: np.roll(np.eye(3), 2 - index, axis=0) * ([[1], [-1], [-1]] if sign else 1)
    for sign in ("", "-")
    for index, axis in enumerate("xyz")
}
_DIRECTIONS = np.array([turn[2] for turn in UPRIGHT.values()])


def find_up(parents: Sequence[int], *clips: np.ndarray) -> str:
    """The world's up axis, such as "y" or "-z", from the points of one clip or of several on one rig."""
    hanging = np.zeros(3)
    for points in clips:
        root = find_root(parents, points)
        body = bones.subtrees(parents)[root] & (np.arange(len(parents)) != root)
        hanging += np.nansum(bones.bone_vectors(parents, bones.some_frames(points))[:, body], axis=(0, 1))
    return list(UPRIGHT)[np.argmin(_DIRECTIONS @ hanging)]
