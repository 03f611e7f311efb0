"""What a forecast does in the world: its pose with its heading, its path, and its feet. For rigs and keypoints."""

import math

import numpy as np

from spl_tf import fields, rigs
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows
from spl_tf.errors import SplError
from spl_tf.evaluation.protocols.base import WORLD, Batch, Protocol
from spl_tf.evaluation.report import Scores
from spl_tf.geometry.arrays import norm
from spl_tf.specs import Spec

_SEED_SECONDS, _HOP_SECONDS = 2.0, 0.4
_HORIZONS_MS = (100, 200, 400, 600, 1000)


def turning_joints(data: Dataset) -> list[int]:
    """The root and the joints that turn in the data. A dataset's own spec may leave some of them out."""
    some = data.frames[:: 1 + len(data.frames) // 1000, :-1]
    return sorted({data.spec.root, *data.spec.modelled, *np.flatnonzero(np.ptp(some, axis=0).any(axis=-1)).tolist()})


class World(Protocol):
    """Runs at the model's own rate, and reads its scores between frames where a horizon falls there."""

    name = "world"
    space = WORLD

    def __init__(self, data: Dataset, model_spec: Spec | None = None) -> None:
        super().__init__(data)
        fps = (model_spec or data.spec).fps
        self.frames = [ms * fps / 1000 for ms in _HORIZONS_MS]
        self.spec = data.spec.replace(
            fps=fps,
            seed_frames=max(round(_SEED_SECONDS * fps), model_spec.seed_frames if model_spec else 2),
            horizon=math.ceil(self.frames[-1] - 1e-6),
            modelled=turning_joints(data),
        )
        body = rigs.subtrees(self.spec.skeleton.parents)[self.spec.root]
        self.joints = np.flatnonzero(body | (self.spec.pose == fields.POSITIONS)).tolist()

    def windows(self, split: str) -> Windows:
        return self.data.fixed(split, self.spec, hop=max(round(_HOP_SECONDS * self.spec.fps), 1))

    def score(self, batch: Batch, forecast: Arrays) -> Arrays:
        seed, true, ours = (
            self.length_scale * self.world_positions(frames, batch.numbers)[:, :, self.joints]
            for frames in (batch.seed, batch.true, forecast)
        )
        # Nobody can forecast a point that the seed never shows, and an unseen truth is no truth.
        true = np.where(np.isfinite(seed).any(axis=1, keepdims=True), true, np.nan)
        ours = np.where(np.isfinite(true), ours, np.nan)
        misses, root = self.pick(ours - true), self.joints.index(self.spec.root)
        others = np.delete(misses, root, axis=2) if len(self.joints) > 1 else misses
        scores = {
            "pose": _mean(norm(others - misses[:, :, root, None]), axis=-1),
            "root": norm(misses[:, :, root]),
            "slide": self._slide(seed, ours),
            "true_slide": self._slide(seed, true),
        }
        if fields.RADIUS in forecast:
            radius = self.length_scale * self.pick(forecast[fields.RADIUS][:, :, self.joints])
            scores |= {"distance": norm(misses), "radius": radius}
        return scores

    def _slide(self, seed: np.ndarray, future: np.ndarray) -> np.ndarray:
        """The speed of each frame's slowest joint, averaged up to each horizon."""
        steps = norm(np.diff(future, axis=1, prepend=seed[:, -1:]))
        slowest = np.fmin.reduce(steps, axis=-1) * self.spec.fps
        return np.stack([_mean(slowest[:, : max(round(frame), 1)], axis=1) for frame in self.frames], axis=1)

    def summarise(self, values: Arrays, actions: np.ndarray) -> Scores:
        means = {name: _mean(values[name], axis=0) for name in ("pose", "root", "slide", "true_slide")}
        if not np.isfinite(list(means.values())).all():
            raise SplError("Too few points are seen to score: no window shows the root and another point throughout.")
        if "radius" in values:
            means |= _calibration(values["distance"], values["radius"])
        return {name: {"mean": mean.tolist()} for name, mean in means.items()}

    def shares(self, scores: Scores, zero_velocity: Scores) -> dict[str, list[float]]:
        baselines = {"pose": zero_velocity["pose"], "root": zero_velocity["root"], "slide": scores["true_slide"]}
        if "radius" in scores:
            baselines["radius"] = scores["fixed_radius"]
        return {
            name: np.divide(scores[name]["mean"], baseline["mean"]).tolist()
            for name, baseline in baselines.items()
            if min(baseline["mean"]) > 0  # A root that never moves has no share.
        }


def _mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """`np.nanmean`, without its warning where all are NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / np.isfinite(values).sum(axis=axis)


def _calibration(distances: np.ndarray, radii: np.ndarray) -> Arrays:
    """From errors and radii `(windows, horizons, joints)` to the coverage, and the radii that give it."""
    known = np.isfinite(distances)
    coverage = _mean(np.where(known, distances <= radii, np.nan), axis=(0, 2))
    fixed = np.array([rigs.bones.quantile(distances[:, lead], share) for lead, share in enumerate(coverage)])
    return {
        "coverage": coverage,
        "radius": _mean(np.where(known, radii, np.nan), axis=(0, 2)),
        "fixed_radius": _mean(np.where(known, fixed, np.nan), axis=(0, 2)),
    }
