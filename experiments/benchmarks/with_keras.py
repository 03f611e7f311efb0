"""The benchmark's networks in stock Keras layers. They read and write ready-made channels, with no geometry."""

from functools import partial
from typing import Any

import keras
from cases import BATCH, Case, repeated, time_fit, timed_warm
from keras import layers, ops


class Network(keras.Model):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case
        self.embed = keras.Sequential([layers.Dropout(0.1), layers.Dense(256, "relu")]) if case.teacher_forced else None
        self.lstm = layers.LSTM(case.units, return_sequences=case.teacher_forced, return_state=True)
        self.joints = [
            keras.Sequential([layers.Dense(64, "relu"), layers.Dense(case.joint_size)]) for _ in case.ancestors
        ]

    def head(self, context: Any) -> Any:
        outputs: list[Any] = []
        for network, above in zip(self.joints, self.case.ancestors):
            outputs.append(network(ops.concatenate([context, *(outputs[k] for k in above)], axis=-1)))
        return ops.cast(ops.concatenate(outputs, axis=-1), "float32")

    def call(self, poses: Any, training: bool = False) -> Any:
        poses = ops.cast(poses, "float32")
        embed = partial(self.embed, training=training) if self.embed else lambda x: x
        features, *state = self.lstm(embed(poses))
        if training and self.case.teacher_forced:
            flat = self.head(ops.reshape(features, (-1, self.case.units)))  # Dense is slower on three axes.
            return poses + ops.reshape(flat, ops.shape(poses))
        future = [poses[:, -1] + self.head(state[0])]
        for _ in range(self.case.spec.horizon - 1):
            output, state = self.lstm.cell(embed(future[-1][:, None])[:, 0], state)
            future.append(future[-1] + self.head(output))
        return ops.stack(future, axis=1)


def measure(case: Case, precision: str, compiled: bool) -> dict[str, Any]:
    def per_joint(true: Any, predicted: Any) -> Any:
        errors = ops.reshape(predicted - true, (BATCH, -1, len(case.ancestors), case.joint_size))
        return ops.sum(ops.sqrt(ops.sum(errors * errors, axis=-1) + 1e-12), axis=-1)

    keras.config.set_dtype_policy(precision)
    windows, seed_frames = case.random(BATCH, case.channels), case.spec.seed_frames
    model = Network(case)
    model(windows[:1, :2])
    model.compile(keras.optimizers.Adam(epsilon=1e-8, global_clipnorm=1.0), per_joint, jit_compile=compiled)
    batch = (
        (windows[:, :-1], windows[:, 1:])
        if case.teacher_forced
        else (windows[:, :seed_frames], windows[:, seed_frames:])
    )
    first, step = time_fit(model, repeated(batch))
    result = {"parameters": sum(w.numpy().size for w in model.trainable_weights), "first_step_at": first, "step": step}
    for size in (1, BATCH):
        result[f"forecast_{size}"] = timed_warm(partial(model.predict_on_batch, windows[:size, :seed_frames]))
    return result
