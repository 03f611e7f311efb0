"""The paper's per-joint loss."""

from typing import Any

import keras
from keras import ops

from spl_tf.geometry.arrays import Tensor, norm


def per_joint(true: Tensor, predicted: Tensor) -> Tensor:
    """The unsquared norm of each joint's error, summed over joints: `(..., joints, size)` -> `(...)`."""
    return ops.sum(norm(predicted - true), axis=-1)


@keras.saving.register_keras_serializable(package="spl_tf")
class PerJointLoss(keras.losses.Loss):
    """The unsquared norm of each joint's error, summed over joints and averaged over frames and batch.

    Poses are `(..., joints * joint_size)`, as `StructuredPrediction` returns them.
    """

    def __init__(self, joint_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.joint_size = joint_size

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        shape = (*ops.shape(y_pred)[:-1], y_pred.shape[-1] // self.joint_size, self.joint_size)
        return per_joint(ops.reshape(y_true, shape), ops.reshape(y_pred, shape))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "joint_size": self.joint_size}
