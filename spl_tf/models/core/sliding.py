"""Any horizon from a model that predicts a fixed number of frames in one pass. It works on NumPy arrays too."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spl_tf.fields import FIELDS, NOISE, SEEN, Frames
from spl_tf.geometry.arrays import Tensor, namespace

Memory = list[Tensor]


def slide(one_pass: Callable[[Frames], Frames], seed: Frames, horizon: Any, span: int) -> Frames:
    """Forecasts `horizon` frames, an int or a scalar tensor, by sliding the seed's window over its own forecast.

    `one_pass` gives `span` frames of each field that has frames in the seed, except that all joints count as seen. It
    may give more fields. Those without frames, such as the action, reach every pass unchanged. The noise
    is shifted by one place for each pass, so that a sampled future does not err the same way in all of them.
    """
    return slide_remembering(lambda window, _: (one_pass(window), []), seed, [], horizon, span)[0]


def slide_remembering(
    one_pass: Callable[[Frames, Memory], tuple[Frames, Memory]], seed: Frames, memory: Memory, horizon: Any, span: int
) -> tuple[Frames, Memory]:
    """`slide`, where each pass also hands some arrays of fixed shapes to the next. The last pass's are returned."""
    xp, passes = namespace(*seed.values()), (horizon + span - 1) // span
    moving = [name for name in seed if FIELDS[name].per_frame or name == NOISE]
    written: list[str] = []

    def step(state: list[Tensor], unused: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        window = state[: len(moving)]
        future, remembered = one_pass(seed | dict(zip(moving, window)), state[len(moving) :])
        written[:] = future
        fed = dict(future)
        if xp is np and NOISE in moving:  # One seed may stand for all samples, until they part.
            window = [np.broadcast_to(old, (len(seed[NOISE]), *old.shape[1:])) for old in window]
        if SEEN in moving:
            fed[SEEN] = xp.repeat(xp.ones_like(window[moving.index(SEEN)][:, :1]), span, axis=1)
        if NOISE in moving:
            fed[NOISE] = window[moving.index(NOISE)][:, :1]
        slid = [
            xp.concatenate([old, fed[name]], axis=1)[:, 1 if name == NOISE else span :]
            for name, old in zip(moving, window)
        ]
        return [*slid, *remembered], list(future.values())

    state = [*(seed[name] for name in moving), *memory]
    if xp is np:
        futures = []
        for _ in range(passes):
            state, future = step(state, [])
            futures.append(future)
        parts = [np.stack(series) for series in zip(*futures)]
    else:
        from spl_tf.layers.loops import scan

        state, parts = scan(step, state, [xp.zeros((passes,))])
    joined = {
        name: xp.reshape(xp.swapaxes(part, 0, 1), (-1, passes * span, *part.shape[3:]))[:, :horizon]
        for name, part in zip(written, parts)
    }
    return joined, state[len(moving) :]
