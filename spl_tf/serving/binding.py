"""Ties a model to the rig of a clip."""

import dataclasses
from typing import Any

import numpy as np

from spl_tf import fields, rigs
from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton
from spl_tf.io import Clip, Keypoints, Motion
from spl_tf.specs import Spec

SEED_SECONDS, HORIZON_SECONDS = 2.0, 0.4  # The window of a model that has no rig of its own.


@dataclasses.dataclass(frozen=True)
class Binding:
    """A model, and where its joints are in a rig.

    Attributes:
        model: A forecaster with a `spec`.
        skeleton: The rig.
        joints: The rig's joint for each of the model's.
        scale: The rig's size over the model's.
        rig_free: The model without a rig that `model` was made from, if it was.
    """

    model: Any
    skeleton: Skeleton
    joints: list[int]
    scale: float = 1.0
    rig_free: Any = None

    @property
    def spec(self) -> Spec:
        """The model's spec."""
        return self.model.spec

    @property
    def root(self) -> int:
        """The rig's joint that carries the body."""
        return self.joints[self.spec.root]

    @property
    def pose(self) -> str:
        """The field in which the model takes and gives its pose."""
        return self.model.writes[0]

    def with_window(self, seed_frames: int, horizon: int) -> "Binding":
        """A model without a rig on another window. Any other keeps its own."""
        seed_frames = max(seed_frames, 2)
        if not self.rig_free or (seed_frames, horizon) == (self.spec.seed_frames, self.spec.horizon):
            return self
        spec = self.spec.replace(seed_frames=seed_frames, horizon=horizon)
        return dataclasses.replace(self, model=self.rig_free.predictor(spec))


def clip_spec(clip: Clip) -> Spec:
    """The spec of a clip's own rig, up axis and rate."""
    rig, root = clip.skeleton, clip.root_joint()
    moving = np.ones(len(rig), bool)
    if isinstance(clip, Motion):
        moving = rigs.subtrees(rig.parents)[root].copy()
        if bones := {joint: path[-1] for joint, path in clip.translations.items() if moving[joint] and joint != root}:
            rig = dataclasses.replace(rig, offsets=[bones.get(joint, own) for joint, own in enumerate(rig.offsets)])
        for joint, channels in enumerate(clip.channels):
            moving[joint] &= joint == root or any(channel.endswith("rotation") for channel in channels)
    return Spec(
        rig,
        up=clip.up_axis(root),
        modelled=tuple(np.flatnonzero(moving).tolist()),
        fps=clip.fps,
        seed_frames=max(round(SEED_SECONDS * clip.fps), 2),
        horizon=max(round(HORIZON_SECONDS * clip.fps), 1),
        root=root,
        pose=fields.ROTATIONS if isinstance(clip, Motion) else fields.POSITIONS,
    )


def as_it_is_now(model: Any) -> Any:
    """A copy of the weights of a model without a rig, so that they are read only once. Any other model, as it is."""
    return model.snapshot() if hasattr(model, "snapshot") else model


def _as_trained(spec: Spec, own: Spec | None) -> Spec:
    """Weights that were put on a rig keep their horizon, and on that rig they hold the joints that it left out."""
    if own is None:
        return spec
    spec = spec.replace(horizon=max(round(own.horizon * spec.fps / own.fps), 1))
    if (own.skeleton.names, own.pose) != (spec.skeleton.names, spec.pose):
        return spec
    moving = own.modelled if own.holds_root else (own.root, *own.modelled)
    return spec.replace(modelled=set(moving) & set(spec.modelled) or spec.modelled)


def bind(model: Any, clip: Clip | None) -> Binding:
    """Binds a model without a rig to the clip's, or finds a model's own rig in it. With no clip, it keeps its own."""
    if model.spec and not hasattr(model, "predictor") and model.reads[0] != model.writes[0]:
        raise SplError(
            f"{model.name} reads {model.reads[0]} and forecasts {model.writes[0]}, so it cannot continue a clip or a "
            "stream. Call its own `forecast` on arrays, or use a model such as fast_spl or any_spl_human."
        )
    if clip is None:
        if model.spec is None:
            raise SplError("This model has no rig of its own. Give `like=`, a clip on the rig that it will be fed.")
        rig_free = as_it_is_now(model) if hasattr(model, "predictor") else None
        bound = rig_free.predictor(model.spec) if rig_free else model
        return Binding(bound, model.spec.skeleton, list(range(model.spec.joints)), rig_free=rig_free)
    if not isinstance(clip, Motion | Keypoints):
        raise SplError(f"Expected a Motion or Keypoints, such as `read_motion` gives, but got {type(clip).__name__}.")
    if hasattr(model, "predictor"):
        spec, model = _as_trained(clip_spec(clip), model.spec), as_it_is_now(model)
        return Binding(model.predictor(spec), clip.skeleton, list(range(len(clip.skeleton))), rig_free=model)
    spec = model.spec
    if isinstance(clip, Keypoints):
        if model.reads[0] != fields.POSITIONS:
            raise SplError("This model reads joint rotations, and keypoints have none. Use any_spl_human.")
        return Binding(model, clip.skeleton, *rigs.match_points(spec.skeleton, clip.skeleton))
    if model.writes[0] != fields.ROTATIONS:
        raise SplError("This model forecasts points. Give it Keypoints made of the clip's positions and names.")
    return Binding(model, clip.skeleton, *rigs.match_rig(spec.skeleton, spec.root, clip.skeleton, clip.translations))
