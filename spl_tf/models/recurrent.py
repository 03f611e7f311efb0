"""Frame-by-frame forecasting with any recurrent backbone, head and loss."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import SplError, choose
from spl_tf.geometry.arrays import Tensor, normalize
from spl_tf.layers import noise
from spl_tf.layers.linear import on_rows
from spl_tf.layers.loops import scan
from spl_tf.models.backbones import Backbone
from spl_tf.models.codec import PoseCodec
from spl_tf.models.forecaster import Forecaster
from spl_tf.models.heads import make_head
from spl_tf.models.inputs import Frames, as_frames, check_frames
from spl_tf.models.losses import LOSSES
from spl_tf.specs import Spec

_LENGTH_PENALTY = 0.01


@keras.saving.register_keras_serializable(package="spl_tf")
class RecurrentForecaster(Forecaster):
    """Reads the seed frame by frame, and then its own predictions.

    Args:
        spec: The skeleton, frame rate and window.
        backbone: Any `Backbone`.
        head: "linear", "dense", "independent", "sparse_spl" or "spl".
        head_units: Width of the head's hidden layer: by default 960 for "dense" and 64 for each joint.
        pose_loss: "mean_squared", "per_joint", "euler" or "geodesic".
        representation: "rotvec", "rotmat", "quat" or "sixd".
        residual: "add" the head's output to the input pose; "turn" the input by it, as QuaterNet does, which needs
            quaternions and leaves them unstandardised; or "none".
        feeding: In training, the frames after the seed come from the "truth", are the model's "own", or are
            "scheduled": the truth with probability `truth_decay` to the power of the step.
        truth_decay: See `feeding`.
        loss_on_seed: With the truth fed, also learn to predict each seed frame from those before.
        dropout: On the backbone's input, not on the residual.
        noise: Pairs of (step, deviation). From that step on, half of the input frames get such Gaussian noise.
        uses_action: Give the backbone the action label, one-hot. A seed without a label gets zeros.
    """

    options: tuple[str, ...] = (
        *("backbone", "head", "head_units", "pose_loss", "representation", "residual", "feeding", "truth_decay"),
        *("loss_on_seed", "dropout", "noise", "uses_action"),
    )

    def __init__(
        self,
        spec: Spec,
        backbone: Backbone,
        head: str = "spl",
        head_units: int | None = None,
        pose_loss: str = "per_joint",
        representation: str = "rotvec",
        residual: str = "add",
        feeding: str = "own",
        truth_decay: float = 0.995 ** (1 / 6),
        loss_on_seed: bool = False,
        dropout: float = 0.0,
        noise: Sequence[Sequence[float]] = (),
        uses_action: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(spec, **kwargs)
        choose(LOSSES, pose_loss, "loss")
        choose(dict.fromkeys(["add", "turn", "none"]), residual, "residual")
        choose(dict.fromkeys(["truth", "own", "scheduled"]), feeding, "feeding")
        if residual == "turn" and representation != "quat":
            raise SplError(f"The residual 'turn' needs the representation 'quat', not {representation!r}.")
        if not 0 <= dropout < 1:
            raise SplError(f"`dropout` must be at least 0 and under 1, but is {dropout}.")
        self.backbone, self.head, self.head_units, self.pose_loss = backbone, head, head_units, pose_loss
        self.representation, self.residual, self.feeding = representation, residual, feeding
        self.truth_decay, self.loss_on_seed, self.dropout = truth_decay, loss_on_seed, dropout
        self.noise = tuple(map(tuple, noise))
        self.uses_action = uses_action and bool(spec.actions)
        self.xla_on_cpu = backbone.xla_on_cpu

        self.codec = PoseCodec(spec, representation, standardize=residual != "turn")
        scale = 1.0 if residual == "none" else 0.05  # A residual model starts near zero velocity.
        self.output_layer = make_head(head, spec.modelled_parents, self.codec.form.size, head_units, scale)
        features, _ = backbone(ops.zeros((1, 1, self.codec.channels + self.uses_action * len(spec.actions))))
        self.output_layer(features[0])
        self.seeds = keras.random.SeedGenerator()
        self.steps_done = self.add_weight((), "zeros", trainable=False, name="steps", aggregation="only_first_replica")

    @property
    def needs_statistics(self) -> bool:
        return not ops.convert_to_numpy(self.codec.adapted)

    def adapt(self, batches: Iterable[tuple[Any, Any]]) -> None:
        def window(seed: Any, future: Any) -> Tensor:
            check_frames(as_frames(future), self.spec, None, "future")
            return ops.concatenate(
                [self._seed(seed)["rotations"], ops.cast(as_frames(future)["rotations"], "float32")], 1
            )

        if self.needs_statistics:
            self.codec.adapt(window(seed, future) for seed, future in batches)

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        rotations = seed["rotations"]
        predicted, _ = self._roll_out(self.codec.encode(rotations), seed, horizon, training)
        modelled = self.codec.decode(predicted, rotations[:, -1])
        return {"rotations": self.with_joints(rotations[:, -1:], modelled, self.spec.modelled)}

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        window = self.codec.encode(ops.concatenate([seed["rotations"], future["rotations"]], axis=1))
        first = self.spec.seed_frames
        if self.feeding == "truth":
            first = 1 if self.loss_on_seed else first
            fed = self._noisy(window[:-1])
            features, _ = self._read(fed, self._dropout_masks(fed), seed, None, training=True)
            raw = on_rows(self._bound_head(training=True), features[first - 1 :] if first > 1 else features)
            predicted = self._next_pose(fed[first - 1 :], raw)
        else:
            truth = window[first:] if self.feeding == "scheduled" else None
            predicted, raw = self._roll_out(
                self._noisy(window[:first]), seed, ops.shape(window)[0] - first, True, truth
            )
        loss = ops.mean(LOSSES[self.pose_loss](self.codec, window[first:], predicted), axis=0)
        if self.residual == "turn":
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
        if training and self.dropout:
            per_frame["mask"] = self._dropout_masks(channels[-1] + ops.zeros((horizon, 1, 1)))
        if truth is not None:
            coins = keras.random.uniform((horizon,), seed=self.seeds)
            per_frame |= {"truth": truth, "use_truth": coins < ops.power(self.truth_decay, self.steps_done)}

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
                ops.cast(seed["action"][:, None] == ops.arange(count), "float32")
                if "action" in seed
                else ops.zeros(count)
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
        if self.residual == "add":
            return pose + raw * self.codec.moving
        if self.residual == "turn":
            raw = ops.reshape(normalize(g.quat_multiply(self._turns(raw), self.codec.joints(pose))), ops.shape(pose))
        return pose + (raw - pose) * self.codec.moving

    def _dropout_masks(self, like: Tensor) -> Tensor:
        if not self.dropout:
            return None
        return ops.cast(noise.uniform(ops.shape(like), self.seeds) >= self.dropout, "float32") / (1 - self.dropout)

    def _noisy(self, channels: Tensor) -> Tensor:
        if not self.noise:
            return channels
        deviation = 0.0
        for step, value in self.noise:
            deviation = ops.where(self.steps_done >= step, value, deviation)
        chosen = ops.cast(keras.random.uniform((*ops.shape(channels)[:2], 1), seed=self.seeds) < 0.5, "float32")
        return channels + deviation * chosen * self.codec.moving * noise.normal(ops.shape(channels), self.seeds)
