"""Copies of a Keras model's weights, for forecasts in NumPy."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf.models.any_spl import network
from spl_tf.models.any_spl.predictor import Stored


class Snapshots:
    """Gives the same copy for as long as the weights keep their values, so that its replays and batches last.

    Every forecast asks for one. Read one at a time, the weights would take longer than the forecast.
    """

    def __init__(self, weights: Sequence[keras.Variable], shape: network.Shape) -> None:
        self._weights, self._shape = weights, shape
        self._read: Any = None
        self._last: tuple[np.ndarray, Stored] | None = None

    def __call__(self) -> Stored:
        self._read = self._read or self._reader()
        values, last = np.asarray(self._read()), self._last
        if last is None or not np.array_equal(values, last[0]):
            values = values.copy()
            parts = np.split(values, np.cumsum([np.prod(weight.shape) for weight in self._weights])[:-1])
            named = {weight.name: part.reshape(weight.shape) for weight, part in zip(self._weights, parts)}
            last = self._last = values, Stored(network.Network(named, self._shape))
        return last[1]

    def _reader(self) -> Any:
        def joined() -> Any:
            return ops.concatenate([ops.reshape(weight, (-1,)) for weight in self._weights])

        if keras.backend.backend() != "tensorflow":
            return joined
        import tensorflow as tf

        return tf.function(joined, autograph=False).get_concrete_function()
