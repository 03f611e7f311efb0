"""One seed's forecast, worked out as far as it is asked for."""

import collections
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from spl_tf import limits, rigs
from spl_tf.errors import SplError, choose
from spl_tf.fields import ACTION, NOISE, POSITIONS, RADIUS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.interpolation import lerp, radius_at_level
from spl_tf.geometry.sequences import continue_points
from spl_tf.serving.binding import Binding


class Timeline:
    """The present and the future of one seed, at the model's rate, in the joints and the unit of the bound rig.

    Args:
        binding: The model and the rig.
        poses: `(seed_frames, joints, 3)`: rotation vectors, or points with NaN for those that were not seen.
        path: The root's world positions `(seed_frames, 3)` that go with rotations, or None if they are not known.
        action: The name of the seed's action label, if any.
        noise: `(samples, noise_size)`, to sample so many futures in place of the likeliest.
    """

    def __init__(
        self,
        binding: Binding,
        poses: np.ndarray,
        path: np.ndarray | None = None,
        action: str | None = None,
        noise: np.ndarray | None = None,
    ) -> None:
        self._binding, self._poses, self._future = binding, poses, Frames()
        # Measured from the last frame, float32 is as fine far from the origin as near it.
        if binding.pose == POSITIONS:
            seen = np.isfinite(poses[:, binding.joints, 0])
            if not seen.any():
                raise SplError(f"No point was seen in the last {1000 * len(poses) / binding.spec.fps:.0f} ms.")
            self._origin = poses[:, binding.joints][seen][-1]
            seed = {
                POSITIONS: rigs.bones.zero_for_nan(poses[:, binding.joints] - self._origin) / binding.scale,
                SEEN: seen,
            }
        else:
            self._origin = np.zeros(3) if path is None else path[-1]
            folded = rigs.fold_into_root(poses, binding.skeleton.parents, binding.root, held=poses[-1])
            seed = {ROTATIONS: folded[:, binding.joints]}
            if path is not None:
                seed[ROOT_POSITIONS] = (path - self._origin) / binding.scale
        if action is not None:
            labels = {name: label for label, name in enumerate(binding.spec.actions)}
            seed[ACTION] = np.array(choose(labels, action, "action"))
        copies = 1 if noise is None or binding.rig_free else len(noise)
        self._inputs = {name: values[None].repeat(copies, axis=0) for name, values in seed.items()}
        if noise is not None:
            self._inputs[NOISE] = noise

    def until(self, lead: float) -> Frames:
        """Fields `(frames, samples, ...)`, from the last seed frame at index 0 to at least `lead` frames after it."""
        if self._lacks(lead):
            self._future = self._on_rig(_forecast(self._binding.model, self._inputs, self._horizon(lead)))
        return self._future

    @staticmethod
    def work_out(wanted: Iterable[tuple["Timeline", float]]) -> None:
        """`until` for timelines without noise, each with its lead. Those that are alike share a batch."""
        groups = collections.defaultdict(list)
        for timeline, lead in wanted:
            if timeline._lacks(lead):
                groups[timeline._binding.model, timeline._horizon(lead), tuple(timeline._inputs)].append(timeline)
        for (model, horizon, names), timelines in groups.items():
            inputs = {name: np.concatenate([timeline._inputs[name] for timeline in timelines]) for name in names}
            future = _forecast(model, inputs, horizon)
            for index, timeline in enumerate(timelines):
                timeline._future = timeline._on_rig({name: values[:, index, None] for name, values in future.items()})

    def _lacks(self, lead: float) -> bool:
        return self._horizon(lead) >= len(self._future.get(self._binding.pose, ()))

    def _horizon(self, lead: float) -> int:
        """XLA compiles once for each horizon, so only multiples of the model's own are asked for."""
        stride = self._binding.spec.horizon
        return min(stride * max(1, math.ceil(lead / stride - 1e-9)), limits.MAX_HORIZON)

    def radius(self, leads: np.ndarray, level: float) -> np.ndarray:
        """`(leads, joints)`: how far from its forecast each joint stays, with chance `level`."""
        model = self._binding.model
        if RADIUS not in model.writes:
            raise SplError("This model does not say how sure it is. any_spl_human does.")
        return radius_at_level(lerp(self.until(leads.max())[RADIUS][:, 0], leads), model.levels, level)

    def _on_rig(self, future: Frames) -> Frames:
        """Puts the present before the model's frames. Joints that the model lacks hold their pose."""
        binding, last = self._binding, self._poses[-1]
        horizon, samples = future[binding.pose].shape[:2]
        poses = np.full((1 + horizon, samples, *last.shape), last)
        result = {binding.pose: poses}
        if binding.pose == POSITIONS:
            if len(binding.joints) < len(last):
                poses[1:] = continue_points(self._poses[None], binding.root, binding.spec.fps, horizon)[0, :, None]
            poses[1:, :, binding.joints] = self._origin + binding.scale * future[POSITIONS]
            poses[0] = np.where(np.isnan(last), poses[1], last)
        else:
            poses[1:, :, binding.joints] = future[ROTATIONS]
            result[ROOT_POSITIONS] = np.full((1 + horizon, samples, 3), self._origin)
            result[ROOT_POSITIONS][1:] += binding.scale * future.get(ROOT_POSITIONS, 0)
        if RADIUS in future:
            radius = np.full((horizon, samples, len(last), future[RADIUS].shape[-1]), np.nan)
            radius[:, :, binding.joints] = binding.scale * future[RADIUS]
            result[RADIUS] = np.concatenate([radius[:1], radius])
        return result


def _forecast(model: Any, inputs: Frames, horizon: int) -> Frames:
    """The model's fields, with the frames first."""
    future = model.forecast(inputs, horizon)
    if not all(np.isfinite(values).all() for values in future.values()):
        raise SplError("The model's forecast is not finite. Its weights may come from a run that diverged.")
    return {name: values.swapaxes(0, 1) for name, values in future.items()}
