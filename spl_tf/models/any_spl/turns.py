"""A turn as three numbers: 4 tan(angle / 4) times its axis. That is near a rotation vector, and needs no sines."""

from spl_tf.geometry.arrays import Tensor, components, indicator, vector


def from_quat(quat: Tensor) -> Tensor:
    """Unit quaternions `(..., 4)` -> `(..., 3)`."""
    x, y, z, w = components(quat, 4, "quat")
    scale = 4 / (w + 2 * indicator(w >= 0) - 1)
    return vector([x * scale, y * scale, z * scale])


def to_quat(turn: Tensor) -> Tensor:
    """The inverse of `from_quat`."""
    x, y, z = components(turn, 3, "turn")
    square = x * x + y * y + z * z
    scale = 1 / (16 + square)
    return vector([8 * x * scale, 8 * y * scale, 8 * z * scale, (16 - square) * scale])
