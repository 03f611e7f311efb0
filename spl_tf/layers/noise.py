"""Large arrays of random numbers for training. On a CPU, XLA's generator is too slow to draw each of them."""

import math
from typing import Any

import keras
from keras import ops

from spl_tf.geometry.arrays import Tensor


def uniform(shape: tuple[Any, Any, Any], seeds: keras.random.SeedGenerator) -> Tensor:
    """Values in [0, 1): the sum, modulo 1, of a random table for each pair of axes. Any seven are independent."""
    a, b, c = shape
    total = sum(keras.random.uniform(table, seed=seeds) for table in ((a, b, 1), (a, 1, c), (1, b, c)))
    return total - ops.floor(total)


def normal(shape: tuple[Any, Any, Any], seeds: keras.random.SeedGenerator) -> Tensor:
    """Standard normal values, from `uniform`."""
    return math.sqrt(2) * ops.erfinv((2 * uniform(shape, seeds) - 1) * (1 - 1e-6))
