"""`any_spl` on NumPy alone. It starts at once on any rig, where a compiled graph would take seconds for each."""

import dataclasses
import functools
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from spl_tf.fields import NOISE, POSITIONS, Frames
from spl_tf.geometry.replay import Replay
from spl_tf.models.any_spl import curves, network
from spl_tf.models.any_spl.body import body_of, what_counts
from spl_tf.models.any_spl.window import fields_of, forecast_frames, frames_of_a_pass
from spl_tf.models.core import windows
from spl_tf.models.core.batching import in_numpy_batches
from spl_tf.specs import Spec

_TOKENS_AT_ONCE = 1200  # More would leave the processor's cache.
_REPLAYS, _REPLAYED_PASSES = 16, 3  # Each pass of each takes a few MB.
_WEIGHT_GROUPS = {"AnySpl": "vars", "AnySplOnRig": "free/vars"}  # Where a file of each class has its weights.


class Predictor:
    """Weights on one rig, with the attributes and the `forecast` of a `Forecaster`. Equal ones forecast alike."""

    levels = curves.LEVELS
    noise_size = network.NOISE
    uses_action = False

    def __init__(self, stored: "Stored", spec: Spec) -> None:
        self.stored, self.spec = stored, spec
        self.reads, self.writes = fields_of(spec)
        self._key = (id(stored.net), what_counts(spec))
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Predictor) and self._key == other._key

    def forecast(self, inputs: Any, horizon: int | None = None, batch_size: int = 256) -> Any:
        """Forecasts `horizon` frames. One seed with several rows of "noise" gives a sampled future for each."""
        horizon = self.spec.horizon if horizon is None else horizon
        seed = windows.as_frames(inputs, self.reads[0])
        shared = NOISE in seed and len(seed[self.reads[0]]) == 1
        noise = {NOISE: np.asarray(seed.pop(NOISE), np.float32)} if shared else {}
        seed = windows.as_arrays(seed, self.reads, self.spec, horizon)
        if self.reads[0] not in seed:
            seed[POSITIONS] = self.spec.positions(seed)

        def run(batch: Frames) -> Frames:
            return forecast_frames(self.stored.net, self.spec, batch | noise, int(horizon))

        is_short = horizon <= _REPLAYED_PASSES * frames_of_a_pass(self.stored.net.shape, self.spec)
        if windows.count(seed) == 1 and not noise and is_short:
            future = _replay(self, int(horizon), frozenset(seed))(seed)
        else:
            largest = min(batch_size, _TOKENS_AT_ONCE // len(body_of(self.spec).tokens) + 1)
            future = in_numpy_batches(run, seed, largest)
        return future if isinstance(inputs, dict) else future[self.writes[0]]


@functools.lru_cache(maxsize=_REPLAYS)
def _replay(predictor: Predictor, horizon: int, fields: frozenset[str]) -> Replay:
    """The forecast for one window that has these fields."""
    return Replay(lambda seed: forecast_frames(predictor.stored.net, predictor.spec, seed, horizon))


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """Weights of `any_spl` that never change, in NumPy. `forecast` and `Stream` take it as they take a model."""

    net: network.Network
    spec: Spec | None = None

    def predictor(self, spec: Spec) -> Predictor:
        """The weights on a rig."""
        return Predictor(self, spec)

    @classmethod
    def read(cls, path: Path) -> "Stored | None":
        """Reads a .keras file that comes with the package; None if it holds another family."""
        import h5py

        with zipfile.ZipFile(path) as archive:
            saved = json.loads(archive.read("config.json"))
            if not (group := _WEIGHT_GROUPS.get(saved["class_name"])):
                return None
            shape = network.Shape.of(saved["config"])
            with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as store:
                weights = {name: store[group][name][()] for name in network.layout(shape)}
        spec = saved["config"].get("spec")
        return cls(network.Network(weights, shape), spec and Spec.from_dict(spec))
