"""Frame-by-frame forecasting with any recurrent backbone, head and loss."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError, choose
from spl_tf.fields import ACTION, ROTATIONS, Frames
from spl_tf.geometry.arrays import Tensor, normalize
from spl_tf.layers import noise
from spl_tf.layers.linear import on_rows
from spl_tf.layers.loops import scan
from spl_tf.models.core.forecaster import Forecaster
from spl_tf.models.core.optimization import Optimization
from spl_tf.models.recurrent.backbones import Backbone
from spl_tf.models.recurrent.codec import PoseCodec
from spl_tf.models.recurrent.heads import make_head
from spl_tf.models.recurrent.losses import LOSSES
from spl_tf.specs import Spec

_LENGTH_PENALTY = 0.01


@dataclasses.dataclass(frozen=True)
class RecurrentSettings(Optimization):
    """The options of every recurrent family."""

    head: str = "spl"  # Or "linear", "dense", "independent" or "sparse_spl".
    head_units: int | None = None  # Width of its hidden layer: by default 960 for "dense" and 64 for each joint.
    pose_loss: str = "per_joint"  # Or "mean_squared", "euler" or "geodesic".
    representation: str = "rotvec"  # Or "rotmat", "quat" or "sixd".
    # "add" the head's output to the input pose; "turn" the input by it, as QuaterNet does, which needs quaternions and
    # leaves them unstandardised; or "none".
    residual: str = "add"
    # In training, the frames after the seed come from the "truth", are the model's "own", or are "scheduled": the
    # truth with probability `truth_decay` to the power of the step.
    feeding: str = "own"
    truth_decay: float = 0.995 ** (1 / 6)
    loss_on_seed: bool = False  # With the truth fed, also learn to predict each seed frame from those before.
    dropout: float = 0.0  # On the backbone's input, not on the residual.
    # Pairs of (step, deviation). From that step on, half of the input frames get such Gaussian noise.
    noise: Sequence[Sequence[float]] = ()
    uses_action: bool = False  # Give the backbone the action label, one-hot. A seed without a label gets zeros.

    def __post_init__(self) -> None:
        super().__post_init__()
        choose(LOSSES, self.pose_loss, "loss")
        choose(dict.fromkeys(["add", "turn", "none"]), self.residual, "residual")
        choose(dict.fromkeys(["truth", "own", "scheduled"]), self.feeding, "feeding")
        if self.residual == "turn" and self.representation != "quat":
            raise SplError(f"The residual 'turn' needs the representation 'quat', not {self.representation!r}.")
        if not 0 <= self.dropout < 1:
            raise SplError(f"`dropout` must be at least 0 and under 1, but is {self.dropout}.")
        object.__setattr__(self, "noise", tuple(map(tuple, self.noise)))


@keras.saving.register_keras_serializable(package="spl_tf")
class RecurrentForecaster(Forecaster):
    """Reads the seed frame by frame, and then its own predictions.

    Args:
        spec: The skeleton, frame rate and window.
        backbone: Any `Backbone`.
        **kwargs: Fields of `RecurrentSettings`.
    """

    settings_class = RecurrentSettings
    settings: RecurrentSettings
    options = ("backbone",)

    def __init__(self, spec: Spec, backbone: Backbone, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        settings = self.settings
        self.backbone = backbone
        self.xla_on_cpu = backbone.xla_on_cpu
        if settings.uses_action and spec.actions:
            self.reads = (*self.reads, ACTION)

        self.codec = PoseCodec(spec, settings.representation, standardize=settings.residual != "turn")
        scale = 1.0 if settings.residual == "none" else 0.05  # A residual model starts near zero velocity.
        joint_size = self.codec.form.size
        self.output_layer = make_head(
            settings.head, spec.modelled_parents, joint_size, settings.head_units, scale, backbone.per_joint
        )
        features, _ = backbone(ops.zeros((1, 1, self.codec.channels + self.uses_action * len(spec.actions))))
        self.output_layer(features[0])
        self.seeds = keras.random.SeedGenerator()
        self.steps_done = self.add_weight((), "zeros", trainable=False, name="steps", aggregation="only_first_replica")

    @property
    def needs_statistics(self) -> bool:
        return not ops.convert_to_numpy(self.codec.adapted)

    def adapt(self, batches: Iterable[tuple[Any, Any]]) -> None:
        def window(seed: Any, future: Any) -> Tensor:
            return ops.concatenate([self.as_seed(seed)[ROTATIONS], self.as_future(future)[ROTATIONS]], axis=1)

        if self.needs_statistics:
            self.codec.adapt(window(seed, future) for seed, future in batches)

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        rotations = seed[ROTATIONS]
        predicted, _ = self._roll_out(self.codec.encode(rotations), seed, horizon, training)
        modelled = self.codec.decode(predicted, rotations[:, -1])
        return {ROTATIONS: self.with_joints(rotations[:, -1:], modelled, self.spec.modelled)}

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        window = self.codec.encode(ops.concatenate([seed[ROTATIONS], future[ROTATIONS]], axis=1))
        first = self.spec.seed_frames
        if self.settings.feeding == "truth":
            first = 1 if self.settings.loss_on_seed else first
            fed = self._noisy(window[:-1])
            features, _ = self._read(fed, self._dropout_masks(fed), seed, None, training=True)
            raw = on_rows(self._bound_head(training=True), features[first - 1 :] if first > 1 else features)
            predicted = self._next_pose(fed[first - 1 :], raw)
        else:
            truth = window[first:] if self.settings.feeding == "scheduled" else None
            predicted, raw = self._roll_out(
                self._noisy(window[:first]), seed, ops.shape(window)[0] - first, True, truth
            )
        loss = ops.mean(LOSSES[self.settings.pose_loss](self.codec, window[first:], predicted), axis=0)
        if self.settings.residual == "turn":
            lengths = ops.sum(ops.square(self._turns(raw)), axis=-1)
            loss = loss + _LENGTH_PENALTY * ops.mean(ops.square(lengths - 1), axis=(0, 2))
        self.steps_done.assign(self.steps_done + 1)
        return loss + self.extra_loss(window, predicted)

    def extra_loss(self, window: Tensor, predicted: Tensor) -> Tensor:
        """A family's further loss `(batch,)`, from the channels of the true window and of its predicted end."""
        return 0.0

    def _roll_out(
        self, channels: Tensor, seed: Frames, horizon: Any, training: bool, truth: Tensor = None
    ) -> list[Tensor]:
        """The predicted channels and the head's raw outputs. With `truth`, the schedule decides what is fed back."""
        head, history = self._bound_head(training), channels[:-1]
        _, state = self._read(history, self._dropout_masks(history) if training else None, seed, None, training)
        per_frame = {"count": ops.zeros((horizon,))}
        if training and self.settings.dropout:
            per_frame["mask"] = self._dropout_masks(channels[-1] + ops.zeros((horizon, 1, 1)))
        if truth is not None:
            coins = keras.random.uniform((horizon,), seed=self.seeds)
            per_frame |= {"truth": truth, "use_truth": coins < ops.power(self.settings.truth_decay, self.steps_done)}

        def step(carried: list[Tensor], values: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            (pose, *old), now = carried, dict(zip(per_frame, values))
            features, new = self._read(ops.expand_dims(pose, 0), now.get("mask"), seed, old, training)
            raw = head(ops.squeeze(features, 0))
            pose = self._next_pose(pose, raw)
            return [pose if truth is None else ops.where(now["use_truth"], now["truth"], pose), *new], [pose, raw]

        weights = [*self.backbone.weights, *self.output_layer.weights] if training else []
        return scan(step, [channels[-1], *state], list(per_frame.values()), weights=weights)[1]

    def _read(self, channels: Tensor, mask: Tensor, seed: Frames, state: Any, training: bool) -> Any:
        """Runs the backbone. Channels that never moved in training are hidden: it knows nothing of them."""
        inputs = channels * self.codec.moving
        if mask is not None:
            inputs = inputs * mask
        if self.uses_action:
            count = len(self.spec.actions)
            label = (
                ops.cast(seed[ACTION][:, None] == ops.arange(count), "float32") if ACTION in seed else ops.zeros(count)
            )
            inputs = ops.concatenate([inputs, label + ops.zeros_like(inputs[..., :1])], axis=-1)
        return self.backbone(inputs, state=state, training=training)

    def _bound_head(self, training: bool) -> Callable[[Tensor], Tensor]:
        head = self.output_layer.bind(training)
        return lambda features: ops.cast(head(features), "float32")

    def _turns(self, raw: Tensor) -> Tensor:
        return self.codec.joints(raw) + np.array([0, 0, 0, 1], "float32")

    def _next_pose(self, pose: Tensor, raw: Tensor) -> Tensor:
        """Applies the residual. Channels that never moved in training keep their value."""
        if self.settings.residual == "add":
            return pose + raw * self.codec.moving
        if self.settings.residual == "turn":
            raw = ops.reshape(normalize(g.quat_multiply(self._turns(raw), self.codec.joints(pose))), ops.shape(pose))
        return pose + (raw - pose) * self.codec.moving

    def _dropout_masks(self, like: Tensor) -> Tensor:
        if not self.settings.dropout:
            return None
        return ops.cast(noise.uniform(ops.shape(like), self.seeds) >= self.settings.dropout, "float32") / (
            1 - self.settings.dropout
        )

    def _noisy(self, channels: Tensor) -> Tensor:
        if not self.settings.noise:
            return channels
        deviation = 0.0
        for step, value in self.settings.noise:
            deviation = ops.where(self.steps_done >= step, value, deviation)
        chosen = ops.cast(keras.random.uniform((*ops.shape(channels)[:2], 1), seed=self.seeds) < 0.5, "float32")
        return channels + deviation * chosen * self.codec.moving * noise.normal(ops.shape(channels), self.seeds)
