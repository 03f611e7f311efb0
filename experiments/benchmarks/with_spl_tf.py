"""The benchmark's networks, as this package builds them. Its times include all geometry, in and out."""

import os
import tempfile
from functools import partial
from typing import Any

import keras
from cases import BATCH, Case, repeated, time_fit, timed_warm

import spl_tf


def measure(case: Case, precision: str, compiled: bool) -> dict[str, Any]:
    keras.config.set_dtype_policy(precision)
    model = spl_tf.create_model(case.model, case.spec, units=case.units)
    model.compile(jit_compile=compiled)
    windows = case.random(BATCH, case.spec.joints, 3)
    seeds, futures = windows[:, : case.spec.seed_frames], windows[:, case.spec.seed_frames :]
    model.adapt([(seeds, futures)])
    first, step = time_fit(model, repeated((seeds, futures)))
    result = {"parameters": sum(w.numpy().size for w in model.trainable_weights), "first_step_at": first, "step": step}
    for batch in (1, BATCH):
        result[f"forecast_{batch}"] = timed_warm(partial(model.predict, seeds[:batch]))
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        with tempfile.TemporaryDirectory() as folder:
            model.export(f"{folder}/served")
            loaded = tf.saved_model.load(f"{folder}/served")
            spl_tf.serving.export(model, f"{folder}/small", "litert", int8=True)
            in_int8 = spl_tf.serving.load_exported(f"{folder}/small", "litert", threads=os.cpu_count())
            result["int8_1"] = timed_warm(partial(in_int8, {"rotations": seeds[:1]}))
        for key, name in {"saved_model_1": "serving_default", "saved_model_xla_1": "one_window"}.items():
            serve = loaded.signatures[name]
            result[key] = timed_warm(lambda serve=serve: serve(rotations=tf.constant(seeds[:1]))["rotations"].numpy())
    return result
