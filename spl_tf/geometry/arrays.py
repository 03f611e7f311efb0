"""The few array operations that let one formula serve both NumPy and `keras.ops`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spl_tf.errors import SplError
from spl_tf.geometry.replay import Recorded

Tensor = Any  # A NumPy array, or a tensor of the Keras back end.
_NUMPY_TYPES = (np.ndarray, np.generic, Recorded)


def namespace(*arrays: Tensor) -> Any:
    """Returns `numpy` if all arguments are NumPy's, and `keras.ops` otherwise."""
    for array in arrays:  # A forecast in NumPy comes through here hundreds of times, so this is a plain loop.
        if not isinstance(array, _NUMPY_TYPES):
            from keras import ops

            return ops
    return np


def check_trailing_shape(array: Tensor, shape: tuple[int, ...], name: str) -> None:
    """Raises unless the last axes of `array` are `shape`."""
    if tuple(array.shape)[-len(shape) :] != shape:
        raise SplError(f"`{name}` must have shape (..., {', '.join(map(str, shape))}), but has {tuple(array.shape)}.")


def components(array: Tensor, size: int, name: str) -> list[Tensor]:
    """Splits `(..., size)` into `size` arrays `(...)`."""
    if isinstance(array, (np.ndarray, Recorded)) and array.shape[-1:] == (size,):
        return list(array.transpose(-1, *range(array.ndim - 1)))
    check_trailing_shape(array, (size,), name)
    return namespace(array).unstack(array, num=size, axis=-1)


def entries(matrix: Tensor, name: str) -> list[Tensor]:
    """Splits `(..., 3, 3)` into its nine entries, row by row."""
    check_trailing_shape(matrix, (3, 3), name)
    return [
        entry
        for row in components(namespace(matrix).swapaxes(matrix, -1, -2), 3, name)
        for entry in components(row, 3, name)
    ]


def vector(parts: Sequence[Tensor]) -> Tensor:
    """Joins arrays `(...)` along a new last axis."""
    xp = namespace(*parts)
    if xp is not np:
        return xp.stack(list(parts), axis=-1)
    # Each component stays contiguous, which makes the next formula several times faster.
    joined = np.stack(parts) if isinstance(parts[0], Recorded) else np.array(parts)
    return joined.transpose(*range(1, joined.ndim), 0)


def matrix(parts: Sequence[Tensor]) -> Tensor:
    """Joins nine arrays `(...)`, row by row, into `(..., 3, 3)`."""
    flat = vector(parts)
    xp = namespace(flat)
    return xp.reshape(flat, (*xp.shape(flat)[:-1], 3, 3))


def pick(array: Tensor, index: Sequence[int], axis: int = 0) -> Tensor:
    """`take` with a list. Taking all in their order costs nothing."""
    index = list(index)
    return array if index == list(range(array.shape[axis] or 0)) else namespace(array).take(array, index, axis=axis)


def indicator(condition: Tensor) -> Tensor:
    """1 where `condition` holds and 0 elsewhere, in float32."""
    xp = namespace(condition)
    return condition.astype(np.float32) if xp is np else xp.cast(condition, "float32")


def safe_sqrt(x: Tensor) -> Tensor:
    """Square root of non-negative `x`, with gradient zero rather than infinite at zero."""
    xp = namespace(x)
    if xp is np:
        return np.sqrt(x)
    is_zero = xp.equal(x, 0)  # Mask the input too: the unused branch still gets a gradient.
    return xp.where(is_zero, x * 0, xp.sqrt(xp.where(is_zero, xp.ones_like(x), x)))


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The inner product over the last axis, which is kept with size 1."""
    product = a * b
    if product.shape[-1] != 3:
        return namespace(product).sum(product, axis=-1, keepdims=True)
    x, y, z = components(product, 3, "a")  # Both NumPy and XLA are slow to reduce so short an axis.
    return (x + y + z)[..., None]


def norm(x: Tensor, keepdims: bool = False) -> Tensor:
    """Euclidean norm over the last axis, with a finite gradient at zero."""
    return safe_sqrt(dot(x, x) if keepdims else dot(x, x)[..., 0])


def normalize(x: Tensor) -> Tensor:
    """Scales the last axis to unit length; zero stays zero."""
    return x / namespace(x).maximum(norm(x, keepdims=True), 1e-12)
