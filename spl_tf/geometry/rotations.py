"""Conversions between rotation vectors, quaternions, matrices, 6D and Euler angles.

Values and gradients are finite everywhere, also at angles 0 and pi and at gimbal lock.
"""

import math

from spl_tf.errors import SplError
from spl_tf.geometry.arrays import (
    Tensor,
    check_trailing_shape,
    components,
    dot,
    entries,
    matrix,
    namespace,
    norm,
    normalize,
    safe_sqrt,
    vector,
)

# Added under a square root, it keeps sin(a) / a and its gradient finite at 0, and is lost in rounding elsewhere.
_TINY = 1e-16
_SQUARINGS = 12


def rotvec_to_quat(rotvec: Tensor) -> Tensor:
    """`(..., 3)` -> unit quaternions `(..., 4)`."""
    xp = namespace(rotvec)
    x, y, z = components(rotvec, 3, "rotvec")
    angle = xp.sqrt(x * x + y * y + z * z + _TINY)
    scale = xp.sin(angle * 0.5) / angle
    return vector([x * scale, y * scale, z * scale, xp.cos(angle * 0.5)])


def quat_to_rotvec(quat: Tensor) -> Tensor:
    """Quaternions of any length `(..., 4)` -> rotation vectors `(..., 3)` with angles in [0, pi]."""
    xp = namespace(quat)
    x, y, z, w = components(quat, 4, "quat")
    sin = xp.sqrt(x * x + y * y + z * z + _TINY)
    scale = 2 * xp.arctan2(sin, xp.abs(w)) / sin
    scale = xp.where(w < 0, -scale, scale)
    return vector([x * scale, y * scale, z * scale])


def quat_to_rotmat(quat: Tensor) -> Tensor:
    """Unit quaternions `(..., 4)` -> `(..., 3, 3)`."""
    x, y, z, w = components(quat, 4, "quat")
    x2, y2, z2 = x + x, y + y, z + z
    xx, yy, zz, xy, xz, yz, wx, wy, wz = x * x2, y * y2, z * z2, x * y2, x * z2, y * z2, w * x2, w * y2, w * z2
    return matrix([1 - yy - zz, xy - wz, xz + wy, xy + wz, 1 - xx - zz, yz - wx, xz - wy, yz + wx, 1 - xx - yy])


def _quat_outer(m: list[Tensor], shift: Tensor) -> Tensor:
    """Davenport's matrix `(4, 4, ...)` of nine entries, plus `shift` I: 4 q q^T for a rotation and shift 1."""
    a, b, c, d, e, f, g, h, i = m
    rows = [
        [shift + a - e - i, b + d, c + g, h - f],
        [b + d, shift - a + e - i, f + h, c - g],
        [c + g, f + h, shift - a - e + i, d - b],
        [h - f, c - g, d - b, shift + a + e + i],
    ]
    return namespace(a).stack([namespace(a).stack(row) for row in rows])


def _longest_row(outer: Tensor) -> Tensor:
    """The quaternion of a multiple of q q^T `(4, 4, ...)`, taken from the row that rounding harms least."""
    xp = namespace(outer)
    best, largest = outer[0], outer[0, 0]
    for k in range(1, 4):
        best = xp.where(outer[k, k] >= largest, outer[k], best)
        largest = xp.maximum(outer[k, k], largest)
    best = best / xp.sqrt(sum(best[k] * best[k] for k in range(4)))
    return vector([best[k] for k in range(4)])


def rotmat_to_quat(rotmat: Tensor) -> Tensor:
    """`(..., 3, 3)` -> unit quaternions `(..., 4)` of either sign."""
    return _longest_row(_quat_outer(entries(rotmat, "rotmat"), 1.0))


def rotvec_to_rotmat(rotvec: Tensor) -> Tensor:
    """`(..., 3)` -> `(..., 3, 3)`."""
    return quat_to_rotmat(rotvec_to_quat(rotvec))


def rotmat_to_rotvec(rotmat: Tensor) -> Tensor:
    """`(..., 3, 3)` -> rotation vectors `(..., 3)` with angles in [0, pi]."""
    return quat_to_rotvec(rotmat_to_quat(rotmat))


def nearest_quat(mat: Tensor) -> Tensor:
    """The rotation nearest to any `(..., 3, 3)` in the Frobenius norm, as a unit quaternion `(..., 4)`.

    It is the top eigenvector of Davenport's matrix, found by repeated squaring. Unlike an SVD this converts to LiteRT
    and has a gradient at the identity; unlike polar iteration it is right for a negative determinant.
    """
    xp = namespace(mat)
    m = [xp.reshape(entry, (-1,)) for entry in entries(mat, "mat")]
    # No eigenvalue is below -sqrt(3) |mat|, so this shift makes the top one the largest in size too.
    power = _quat_outer(m, xp.sqrt(3 * sum(entry * entry for entry in m) + _TINY))
    for step in range(_SQUARINGS):
        if step % 3 == 0:
            power = power / sum(power[k, k] for k in range(4))
        power = sum(power[k, :, None] * power[k] for k in range(4))  # Far faster than a batch of 4 x 4 products.
    return xp.reshape(_longest_row(power), (*xp.shape(mat)[:-2], 4))


def nearest_rotation(mat: Tensor) -> Tensor:
    """The rotation matrix nearest to any `(..., 3, 3)` in the Frobenius norm."""
    return quat_to_rotmat(nearest_quat(mat))


def rotmat_to_sixd(rotmat: Tensor) -> Tensor:
    """`(..., 3, 3)` -> its first two columns, one after the other, `(..., 6)`."""
    a, b, _, d, e, _, g, h, _ = entries(rotmat, "rotmat")
    return vector([a, d, g, b, e, h])


def cross(a: Tensor, b: Tensor) -> Tensor:
    """The cross product of `(..., 3)`."""
    (ax, ay, az), (bx, by, bz) = components(a, 3, "a"), components(b, 3, "b")
    return vector([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def sixd_to_rotmat(sixd: Tensor) -> Tensor:
    """Two columns `(..., 6)` -> `(..., 3, 3)`, by Gram-Schmidt (Zhou et al., 2019)."""
    check_trailing_shape(sixd, (6,), "sixd")
    first = normalize(sixd[..., :3])
    third = normalize(cross(first, sixd[..., 3:]))
    return vector([first, cross(third, first), third])


def _axes(order: str) -> list[int]:
    if sorted(order.lower()) != ["x", "y", "z"]:
        raise SplError(f"An Euler order names each of x, y and z once, such as 'xyz'; got {order!r}.")
    return ["xyz".index(letter) for letter in order.lower()]


def euler_to_rotmat(euler: Tensor, order: str = "xyz") -> Tensor:
    """Angles about fixed axes `(..., 3)`, applied in `order` -> `(..., 3, 3)`. "xyz" is Rz(c) Ry(b) Rx(a)."""
    xp = namespace(euler)
    turns = []
    for axis, angle in zip(_axes(order), components(euler, 3, "euler")):
        axial = [xp.sin(angle * 0.5) if k == axis else xp.zeros_like(angle) for k in range(3)]
        turns.append(vector([*axial, xp.cos(angle * 0.5)]))
    return quat_to_rotmat(quat_multiply(turns[2], quat_multiply(turns[1], turns[0])))


def rotmat_to_euler(rotmat: Tensor, order: str = "xyz") -> Tensor:
    """The inverse of `euler_to_rotmat`. The middle angle is in [-pi/2, pi/2]; at gimbal lock the last is 0."""
    xp = namespace(rotmat)
    i, j, k = _axes(order)
    check_trailing_shape(rotmat, (3, 3), "rotmat")
    sign = 1.0 if (j - i) % 3 == 1 else -1.0
    ii, ji, ki = rotmat[..., i, i], rotmat[..., j, i], rotmat[..., k, i]
    cos = safe_sqrt(ii * ii + ji * ji)  # arcsin would lose half the digits near gimbal lock.
    locked = cos < (1e-8 if "64" in str(rotmat.dtype) else 3e-4)
    first = xp.arctan2(
        sign * xp.where(locked, -rotmat[..., j, k], rotmat[..., k, j]),
        xp.where(locked, rotmat[..., j, j], rotmat[..., k, k]),
    )
    last = xp.arctan2(xp.where(locked, 0.0, sign * ji), xp.where(locked, 1.0, ii))
    return vector([first, xp.arctan2(-sign * ki, cos), last])


def quat_multiply(left: Tensor, right: Tensor) -> Tensor:
    """Hamilton product of `(..., 4)`: the rotation `right`, then `left`."""
    ax, ay, az, aw = components(left, 4, "left")
    bx, by, bz, bw = components(right, 4, "right")
    return vector(
        [
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by + ay * bw + az * bx - ax * bz,
            aw * bz + az * bw + ax * by - ay * bx,
            aw * bw - ax * bx - ay * by - az * bz,
        ]
    )


def quat_conjugate(quat: Tensor) -> Tensor:
    """The inverse of unit quaternions `(..., 4)`."""
    x, y, z, w = components(quat, 4, "quat")
    return vector([-x, -y, -z, w])


def quat_rotate(quat: Tensor, point: Tensor) -> Tensor:
    """Turns points `(..., 3)` by unit quaternions `(..., 4)`."""
    twice = 2 * cross(quat[..., :3], point)
    return point + quat[..., 3:] * twice + cross(quat[..., :3], twice)


def rotation_angle(rotmat: Tensor) -> Tensor:
    """How far each rotation turns, in [0, pi]: `(..., 3, 3)` -> `(...)`."""
    a, b, c, d, e, f, g, h, i = entries(rotmat, "rotmat")
    # arccos of the trace alone would round 1e-4 rad to zero in float32.
    return namespace(rotmat).arctan2(norm(vector([h - f, c - g, d - b])), a + e + i - 1)


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    """The angle between unit quaternions `(..., 4)` -> `(...)`."""
    turn = quat_multiply(quat_conjugate(a), b)
    return 2 * namespace(turn).arctan2(norm(turn[..., :3]), abs(turn[..., 3]))


def angle_between_rotvecs(a: Tensor, b: Tensor) -> Tensor:
    """The angle between rotation vectors `(..., 3)` -> `(...)`."""
    return angle_between(rotvec_to_quat(a), rotvec_to_quat(b))


def canonical_rotvec(rotvec: Tensor) -> Tensor:
    """The equivalent rotation vector `(..., 3)` with its angle in [0, pi]; one that is already so is kept exactly."""
    xp = namespace(rotvec)
    angle = xp.maximum(norm(rotvec, keepdims=True), 1.0)
    return rotvec * (1 - math.tau * xp.floor(angle / math.tau + 0.5) / angle)


def nearest_rotvec(rotvec: Tensor, reference: Tensor) -> Tensor:
    """Of the rotation vectors equivalent to `rotvec` `(..., 3)`, the one nearest to `reference`."""
    xp = namespace(rotvec, reference)
    axis = normalize(rotvec)
    turns = xp.floor(dot(axis, reference - rotvec) / math.tau + 0.5)
    return rotvec + math.tau * turns * axis
