"""The contract that every model on one rig keeps."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from keras import ops

from spl_tf import geometry as g
from spl_tf.fields import ACTION, POSITIONS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor, norm
from spl_tf.geometry.sequences import continue_path
from spl_tf.geometry.tree import merge_index
from spl_tf.models.core.adapter import KerasAdapter
from spl_tf.models.core.windows import as_frames, as_tensors
from spl_tf.specs import Spec


class Forecaster(KerasAdapter):
    """A Keras model from seed frames to future frames.

    A dict of the fields in `spl_tf.fields` gives a dict. An array is taken as the pose that the model reads, and gives
    the pose that it writes: `(batch, seed_frames, joints, 3)` -> `(batch, horizon, joints, 3)`.

    A family implements `continuation` and `objective`. Keras's `fit`, `evaluate`, `predict`, `save` and `export`, and
    `forecast` for any horizon, then follow.

    Args:
        spec: The skeleton, frame rate and window.
        **kwargs: As for `BaseModel`.

    Attributes:
        reads: The fields of a seed that it uses. The first is its pose, and the others are optional. Positions are
            derived from a seed's rotations where needed.
        writes: The fields of a forecast, with the pose first. Root positions come only if the seed has them.
        noise_size: How many numbers one window's "noise" has, if it reads that.
        zero_if_missing: The optional fields for which zeros give the same forecast as leaving them out. An export
            then holds the model once for both.
    """

    reads: tuple[str, ...] = (ROTATIONS, ROOT_POSITIONS)
    writes: tuple[str, ...] = (ROTATIONS, ROOT_POSITIONS)
    noise_size = 0
    zero_if_missing: tuple[str, ...] = ()

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        """The free-running forecast of the whole skeleton. Root positions that it leaves out go on at constant speed.

        The seed's rotation vectors are canonical. Positions come with "seen", and are zero where that is false.
        `horizon` is an int or a scalar tensor.
        """
        raise NotImplementedError

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        """The training loss of each window, `(batch,)`."""
        raise NotImplementedError

    def adapt(self, batches: Iterable[tuple[Any, Any]]) -> None:
        """Takes statistics from `(seed, future)` batches of training data, if the model needs any and has none yet."""

    @property
    def needs_statistics(self) -> bool:
        """Whether `adapt` has yet to run."""
        return False

    @property
    def training_horizon(self) -> int:
        """How many future frames the model can learn from."""
        return self.spec.horizon

    @property
    def target_pose(self) -> str:
        """The field that a true future is in, if it comes as a bare array."""
        return self.writes[0]

    @property
    def uses_action(self) -> bool:
        """Whether it reads action labels."""
        return ACTION in self.reads

    def extend(self, inputs: Any, horizon: Any, training: bool = False) -> Any:
        """The forecast for any `horizon`, an int or a scalar tensor, on tensors. `forecast` is the same on arrays."""
        seed = self.as_seed(inputs)
        future = self.continuation(seed, horizon, training)
        if ROTATIONS in future and ROTATIONS in seed:
            future[ROTATIONS] = g.nearest_rotvec(future[ROTATIONS], seed[ROTATIONS][:, -1:])
        if ROOT_POSITIONS in self.writes and ROOT_POSITIONS in seed and ROOT_POSITIONS not in future:
            future[ROOT_POSITIONS] = continue_path(seed[ROOT_POSITIONS], self.spec.fps, horizon)
        return future if isinstance(inputs, dict) else future[self.writes[0]]

    def as_seed(self, inputs: Any) -> Frames:
        """A user's seed, checked and in the form that `continuation` and `objective` take."""
        seed = as_tensors(inputs, self.reads[0], self.spec, "seed")
        if ROTATIONS in seed:
            seed[ROTATIONS] = g.canonical_rotvec(seed[ROTATIONS])
        return seed

    def as_future(self, targets: Any) -> Frames:
        """A user's true future, checked and in the form that `objective` and `error` take."""
        return as_tensors(as_frames(targets, self.target_pose), self.writes[0], self.spec, "future")

    def error(self, true: Frames, forecast: Frames) -> Tensor:
        """Each window's validation error `(batch,)`: the modelled joints' mean angle, or distance where seen."""
        pose = self.writes[0]

        def modelled(values: Tensor) -> Tensor:
            return ops.take(ops.cast(values, "float32"), self.spec.modelled, axis=2)

        if pose == ROTATIONS:
            return ops.mean(g.angle_between_rotvecs(modelled(true[pose]), modelled(forecast[pose])), axis=(1, 2))
        distances, seen = norm(modelled(true[POSITIONS]) - modelled(forecast[POSITIONS])), modelled(true[SEEN])
        return ops.sum(distances * seen, axis=(1, 2)) / ops.maximum(ops.sum(seen, axis=(1, 2)), 1)

    def with_joints(self, last: Tensor, values: Tensor, joints: Sequence[int]) -> Tensor:
        """Whole poses from `values` `(batch, frames, len(joints), size)`; other joints keep the one frame `last`."""
        held = last + ops.zeros_like(values[:, :, :1])
        return ops.take(ops.concatenate([values, held], axis=2), merge_index(joints, self.spec.joints), axis=2)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spec": self.spec.to_dict()}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(Spec.from_dict(arguments.pop("spec")), **arguments)
