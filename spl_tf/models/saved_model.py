"""Export to a SavedModel that runs without this package."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from spl_tf import files, limits
from spl_tf import geometry as g
from spl_tf.errors import SplError
from spl_tf.geometry.arrays import Tensor
from spl_tf.models.forecaster import Forecaster


def write_saved_model(model: Forecaster, path: files.PathLike) -> None:
    """Writes the signatures that docs/serving.md describes."""
    path, spec = Path(path).expanduser(), model.spec
    if path.exists() and not (path / "saved_model.pb").exists() and (path.is_file() or any(path.iterdir())):
        raise SplError(f"{path} exists and is not a SavedModel, so it is left as it is. Choose another path.")

    def forecast(horizon: Tensor, **seed: Tensor) -> dict[str, Tensor]:
        message = f"The horizon must be 1 to {limits.MAX_HORIZON} frames."
        with tf.control_dependencies([tf.Assert((horizon > 0) & (horizon <= limits.MAX_HORIZON), [message])]):
            future = model.extend({**seed, "rotations": checked(seed["rotations"])}, tf.identity(horizon))
        rotmats = g.rotvec_to_rotmat(future["rotations"])
        positions = g.forward_kinematics(rotmats, spec.skeleton.parents, spec.skeleton.offsets)[1]
        root = tf.expand_dims(future["root_positions"], 2) if "root_positions" in future else 0.0
        return {**future, "positions": positions - positions[:, :, spec.root, None] + root}

    def serve(rotations: Tensor) -> dict[str, Tensor]:
        return {"rotations": model.extend(rotations, spec.horizon)}

    def checked(rotations: Tensor) -> Tensor:
        return tf.ensure_shape(rotations, inputs["rotations"].shape)  # A server does not check shapes itself.

    def traced(function: Any, *names: str) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(**{name: inputs[name] for name in names})

    inputs = {
        "rotations": tf.TensorSpec((None, spec.seed_frames, spec.joints, 3), tf.float32, "rotations"),
        "root_positions": tf.TensorSpec((None, spec.seed_frames, 3), tf.float32, "root_positions"),
        "action": tf.TensorSpec((None,), tf.int32, "action"),
        "horizon": tf.TensorSpec((), tf.int32, "horizon"),
    }
    common = ("horizon", "rotations", *["action"] * model.uses_action)
    module = tf.Module()
    module.serve = tf.function(
        lambda rotations: model.extend(checked(rotations), spec.horizon), [inputs["rotations"]], autograph=False
    )
    signatures = {
        "serving_default": traced(lambda rotations: {"rotations": module.serve(rotations)}, "rotations"),
        "one_window": tf.function(serve, jit_compile=True, autograph=False).get_concrete_function(
            tf.TensorSpec((1, *inputs["rotations"].shape[1:]), tf.float32, "rotations")
        ),
        "forecast": traced(forecast, *common),
        "forecast_with_root": traced(forecast, *common, "root_positions"),
        "spec": traced(lambda: {"spec": tf.constant(json.dumps(spec.to_dict()))}),
    }
    # Only the weights that a forecast reads: no optimizer, no discriminators.
    module.weights = list({id(v): v for function in signatures.values() for v in function.variables}.values())
    with files.staged(path) as draft:
        tf.saved_model.save(
            module, str(draft), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
