"""How a recurrent model writes a joint's rotation as numbers."""

import dataclasses
from collections.abc import Callable

from keras import ops

from spl_tf import geometry as g
from spl_tf.geometry.arrays import Tensor, matrix, normalize
from spl_tf.geometry.rotations import nearest_quat


@dataclasses.dataclass(frozen=True)
class Representation:
    """A way to write rotations.

    Attributes:
        size: Numbers for each joint.
        encode: From rotation vectors `(batch, frames, joints, 3)` and the frame from which to keep them continuous.
        to_quat: From any values `(..., size)` to the nearest rotation, as a unit quaternion.
    """

    size: int
    encode: Callable[[Tensor, int], Tensor]
    to_quat: Callable[[Tensor], Tensor]


def _flat_matrices(rotvec: Tensor, anchor: int) -> Tensor:
    return ops.reshape(g.rotvec_to_rotmat(rotvec), (*ops.shape(rotvec)[:-1], 9))


REPRESENTATIONS = {
    "rotvec": Representation(3, g.unwrap_rotvec, g.rotvec_to_quat),
    "quat": Representation(4, lambda rotvec, anchor: g.continuous_quat(g.rotvec_to_quat(rotvec), anchor), normalize),
    "sixd": Representation(
        6,
        lambda rotvec, anchor: g.rotmat_to_sixd(g.rotvec_to_rotmat(rotvec)),
        lambda values: g.rotmat_to_quat(g.sixd_to_rotmat(values)),
    ),
    "rotmat": Representation(9, _flat_matrices, lambda values: nearest_quat(matrix(ops.unstack(values, axis=-1)))),
}
