"""Records the NumPy calls that a function makes, and repeats only those for new inputs of the same shapes.

One person's forecast is some 1,500 small array operations, and most of its time goes into the Python between them, into
views and into values that depend on the rig alone. A replay has none of that, and gives the same numbers. Unlike a
compiled graph it is ready at once.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Steps = list[Callable[[], Any]]

_PLAIN_CALLS = 2  # Recording takes as long as several calls, so it waits until calls repeat.
_REDUCTIONS = {np.sum: np.add, np.max: np.maximum, np.min: np.minimum}
_READ_ONLY_SHAPES = (np.shape, np.zeros_like, np.ones_like)


class Replay:
    """A function from named arrays to named arrays, which is always given the same shapes and types.

    The function must be one that would also run on symbolic tensors. Recording fails if it looks at an input's values.
    """

    def __init__(self, function: Callable[[Any], Arrays]) -> None:
        self._function, self._calls, self._busy = function, 0, threading.Lock()
        self._recording: tuple[Arrays, Steps, Arrays] | None = None

    def __call__(self, inputs: Arrays) -> Arrays:
        self._calls += 1
        if self._calls <= _PLAIN_CALLS or not self._busy.acquire(blocking=False):
            return self._function(inputs)
        try:
            self._recording = given, steps, results = self._recording or self._record(inputs)
            for name, values in inputs.items():
                given[name][...] = values
            for step in steps:
                step()
            return {name: values.copy() for name, values in results.items()}
        finally:
            self._busy.release()

    def _record(self, example: Arrays) -> tuple[Arrays, Steps, Arrays]:
        given, steps = {name: values.copy() for name, values in example.items()}, Steps()
        results = self._function({name: Recorded(values, steps) for name, values in given.items()})
        return given, steps, {name: _plain(values) for name, values in results.items()}


class Recorded(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array that depends on the inputs. An operation on it adds a step that refills its result."""

    def __init__(self, values: np.ndarray, steps: Steps) -> None:
        self.values, self.steps = values, steps
        self.shape, self.ndim, self.dtype = values.shape, values.ndim, values.dtype

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("A recording cannot depend on the values of its inputs.")

    __bool__ = __array__  # type: ignore[assignment]

    def __getitem__(self, index: Any) -> "Recorded":
        return self._call(np.ndarray.__getitem__, self, index)

    def __iter__(self) -> Iterator["Recorded"]:
        return (self[index] for index in range(self.shape[0]))

    def transpose(self, *axes: int) -> "Recorded":
        return Recorded(self.values.transpose(*axes), self.steps)

    def astype(self, dtype: Any) -> "Recorded":
        return self._copied(self.values.astype(dtype))

    def copy(self) -> "Recorded":
        return self._copied(self.values.copy())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> "Recorded":
        function, arguments = getattr(ufunc, method), _plain(arguments)
        result = function(*arguments, **options)
        if method == "__call__" and not ufunc.signature:
            # Broadcasting, and merging the axes that lie evenly in memory, is work that need not be repeated.
            dtype = np.result_type(*arguments)
            operands = [np.array(one, dtype) if isinstance(one, int | float) else one for one in arguments]
            flags: Any = [["readonly"]] * len(operands) + [["writeonly"]]
            *views, target = np.nditer([*operands, result], op_flags=flags).itviews
            views = [one if np.ndim(one) == 0 else view for one, view in zip(operands, views)]
            by_name = ufunc in (np.maximum, np.minimum)  # These insist on it, though it is slower.
            step = partial(ufunc, *views, out=target) if by_name else partial(ufunc, *views, target)
            return self._refilled(result, step)
        return self._refilled(result, partial(function, *arguments, out=result, **options))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if function in _READ_ONLY_SHAPES:
            return function(*_plain(arguments), **options)
        if function in _REDUCTIONS:
            return _REDUCTIONS[function].reduce(*arguments, **options)
        if function is np.mean:
            total = np.sum(*arguments, **options)
            return total / (self.values.size // total.values.size)
        if function is np.clip:
            return np.minimum(np.maximum(*arguments[:2]), arguments[2])
        return self._call(function, *arguments, **options)

    def _call(self, function: Any, *arguments: Any, **options: Any) -> "Recorded":
        first, *others = _plain(arguments)
        result = function(first, *others, **options)
        if np.may_share_memory(result, self.values):
            return Recorded(result, self.steps)
        if function is np.reshape:
            return self._copied(result)
        if function is np.take:
            return self._refilled(result, partial(first.take, np.array(*others), options["axis"], result, "wrap"))
        if function is np.where:
            condition, (chosen, other) = first, others
            steps = partial(result.__setitem__, ..., other), partial(np.copyto, result, chosen, "unsafe", condition)
            return self._refilled(result, *steps)
        if function is np.stack:
            places = np.moveaxis(result, options.get("axis", 0), 0)
            return self._refilled(result, *(partial(places.__setitem__, *part) for part in enumerate(first)))
        return self._refilled(result, partial(function, first, *others, out=result, **options))

    def _copied(self, result: np.ndarray) -> "Recorded":
        return self._refilled(result, partial(result.reshape(self.shape).__setitem__, ..., self.values))

    def _refilled(self, result: np.ndarray, *steps: Callable[[], Any]) -> "Recorded":
        self.steps += steps
        return Recorded(result, self.steps)


def _plain(value: Any) -> Any:
    """With arrays in place of their stand-ins."""
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value.values if isinstance(value, Recorded) else value
