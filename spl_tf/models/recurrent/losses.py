"""The losses that a recurrent model can train on. Each maps true and predicted channels to `(frames, batch)`."""

import math
from collections.abc import Callable

from keras import ops

from spl_tf import geometry as g
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.per_joint_loss import per_joint
from spl_tf.models.recurrent.codec import PoseCodec


def euler_difference(true: Tensor, predicted: Tensor) -> Tensor:
    """The differences of the Euler angles of unit quaternions, wrapped into [-pi, pi): `(..., 4)` -> `(..., 3)`."""
    gap = g.rotmat_to_euler(g.quat_to_rotmat(predicted)) - g.rotmat_to_euler(g.quat_to_rotmat(true))
    return gap - math.tau * ops.floor(gap / math.tau + 0.5)


def _mean_squared(codec: PoseCodec, true: Tensor, predicted: Tensor) -> Tensor:
    return ops.mean(ops.square(predicted - true), axis=-1)


def _per_joint(codec: PoseCodec, true: Tensor, predicted: Tensor) -> Tensor:
    return per_joint(codec.joints(true), codec.joints(predicted))


def _euler(codec: PoseCodec, true: Tensor, predicted: Tensor) -> Tensor:
    return ops.mean(ops.abs(euler_difference(codec.quaternions(true), codec.quaternions(predicted))), axis=(-2, -1))


def _geodesic(codec: PoseCodec, true: Tensor, predicted: Tensor) -> Tensor:
    return ops.sum(g.angle_between(codec.quaternions(true), codec.quaternions(predicted)), axis=-1)


LOSSES: dict[str, Callable[[PoseCodec, Tensor, Tensor], Tensor]] = {
    "mean_squared": _mean_squared,
    "per_joint": _per_joint,
    "euler": _euler,
    "geodesic": _geodesic,
}
