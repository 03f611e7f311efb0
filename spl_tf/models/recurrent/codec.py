"""Between whole poses and the standardised channels that a recurrent network sees."""

from collections.abc import Iterable

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError, choose
from spl_tf.geometry.arrays import Tensor
from spl_tf.layers.loops import scan
from spl_tf.models.recurrent.representations import REPRESENTATIONS
from spl_tf.specs import Spec

_SMALLEST_SCALED_VARIANCE = 1e-4
_CONSTANT_VARIANCE = 1e-10


class PoseCodec(keras.layers.Layer):
    """Holds the statistics, and turns the modelled joints into channels `(frames, batch, joints * size)` and back.

    The root is written as its turn since the frame before, in its own frame, so the network never sees a heading.
    """

    def __init__(self, spec: Spec, representation: str, standardize: bool) -> None:
        super().__init__(name="codec", dtype="float32")
        self.spec = spec
        self.form = choose(REPRESENTATIONS, representation, "representation")
        self.standardize = standardize
        self.channels = len(spec.modelled) * self.form.size
        self.mean = self.add_weight((self.channels,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((self.channels,), "ones", trainable=False, name="scale")
        self.moving = self.add_weight((self.channels,), "ones", trainable=False, name="moving")
        self.adapted = self.add_weight((), "zeros", trainable=False, name="adapted")
        self.built = True

    def _with_root(self, values: Tensor, root: Tensor) -> Tensor:
        at = self.spec.modelled.index(self.spec.root)
        return ops.concatenate([values[:, :, :at], root[:, :, None], values[:, :, at + 1 :]], axis=2)

    def _raw(self, rotations: Tensor) -> Tensor:
        joints = ops.take(rotations, self.spec.modelled, axis=2)
        if self.spec.root in self.spec.modelled:
            root = g.rotvec_to_quat(rotations[:, :, self.spec.root])
            turns = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(root[:, :-1]), root[:, 1:]))
            joints = self._with_root(joints, ops.concatenate([turns[:, :1], turns], axis=1))
        values = self.form.encode(joints, self.spec.seed_frames - 1)
        return ops.transpose(ops.reshape(values, (*ops.shape(values)[:2], self.channels)), (1, 0, 2))

    def encode(self, rotations: Tensor) -> Tensor:
        """A seed, or a seed and its future, `(batch, frames, joints, 3)` -> channels."""
        return (self._raw(rotations) - self.mean) / self.scale

    def joints(self, channels: Tensor) -> Tensor:
        """`(..., joints * size)` -> `(..., joints, size)`."""
        return ops.reshape(channels, (*ops.shape(channels)[:-1], len(self.spec.modelled), self.form.size))

    def quaternions(self, channels: Tensor) -> Tensor:
        """Channels -> the nearest rotations `(frames, batch, joints, 4)`, the root's still as turns."""
        return self.form.to_quat(self.joints(channels * self.scale + self.mean))

    def decode(self, channels: Tensor, last: Tensor) -> Tensor:
        """The channels that follow the pose `last` `(batch, joints, 3)` -> `(batch, frames, modelled, 3)`."""
        quats = self.quaternions(channels)
        if self.spec.root in self.spec.modelled:

            def turn(state: list[Tensor], now: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
                heading = g.quat_multiply(state[0], now[0])
                return [heading], [heading]

            turns = quats[:, :, self.spec.modelled.index(self.spec.root)]
            quats = self._with_root(quats, scan(turn, [g.rotvec_to_quat(last[:, self.spec.root])], [turns])[1][0])
        return ops.transpose(g.quat_to_rotvec(quats), (1, 0, 2, 3))

    def adapt(self, windows: Iterable[Tensor]) -> None:
        """Takes each channel's mean and variance from batches of whole windows."""
        count, sums = 0, np.zeros((2, self.channels))
        for rotations in windows:
            values = ops.convert_to_numpy(self._raw(rotations)).reshape(-1, self.channels).astype(np.float64)
            count += len(values)
            sums += values.sum(axis=0), np.einsum("nc,nc->c", values, values)
        if not count or not np.isfinite(sums).all():
            raise SplError("The training data is empty, or holds NaN or infinite values.")
        mean = sums[0] / count
        variance = sums[1] / count - mean**2
        self.moving.assign((variance > _CONSTANT_VARIANCE).astype("float32"))
        if self.standardize:
            self.mean.assign(mean)
            self.scale.assign(np.sqrt(np.where(variance < _SMALLEST_SCALED_VARIANCE, 1, variance)))
        self.adapted.assign(1.0)
