"""One seed's forecast, worked out as far as it is asked for."""

import math
from typing import Any

import numpy as np

from spl_tf import limits
from spl_tf.errors import SplError, choose


class Timeline:
    """The present and the future of one seed, at the model's rate.

    Args:
        model: A forecaster.
        rotations: `(seed_frames, joints, 3)`.
        root_positions: `(seed_frames, 3)` in the model's scale, or None if they are not known.
        action: The name of the seed's action label, if any.
    """

    def __init__(
        self, model: Any, rotations: np.ndarray, root_positions: np.ndarray | None, action: str | None = None
    ) -> None:
        self._model = model
        self._inputs = {"rotations": rotations[None].astype(np.float32)}
        self._rotations, self._path = rotations[-1:], np.zeros((1, 3))
        if root_positions is not None:
            # Measured from the last frame, float32 is as fine far from the origin as near it.
            self._path = root_positions[-1:]
            self._inputs["root_positions"] = (root_positions - self._path)[None].astype(np.float32)
        if action is not None:
            labels = {name: label for label, name in enumerate(model.spec.actions)}
            self._inputs["action"] = np.array([choose(labels, action, "action")], np.int32)

    def until(self, lead: float) -> tuple[np.ndarray, np.ndarray]:
        """Rotations and root positions from the last seed frame, at index 0, to at least `lead` frames after it."""
        # XLA compiles once for each horizon, so only multiples of the model's own are asked for.
        stride = self._model.spec.horizon
        horizon = min(stride * max(1, math.ceil(lead / stride - 1e-9)), limits.MAX_HORIZON)
        if horizon >= len(self._rotations):
            future = self._model.forecast(self._inputs, horizon)
            rotations = np.concatenate([self._rotations[:1], future["rotations"][0]])
            steps = future["root_positions"][0] if "root_positions" in future else np.zeros((horizon, 3))
            if not np.isfinite(rotations.sum() + steps.sum()):
                raise SplError("The model's forecast is not finite. Its weights may come from a run that diverged.")
            self._rotations, self._path = rotations, np.concatenate([self._path[:1], self._path[:1] + steps])
        return self._rotations, self._path
