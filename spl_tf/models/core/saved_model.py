"""Export to a SavedModel that runs without this package."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from spl_tf import files, limits
from spl_tf.errors import SplError
from spl_tf.fields import ACTION, FIELDS, NOISE, POSITIONS, ROOT_POSITIONS, ROTATIONS, SEEN, Frames
from spl_tf.geometry.arrays import Tensor

_WRITTEN = re.compile(r"saved_model\.pb|fingerprint\.pb|assets|variables(/variables\.(index|data-\d+-of-\d+))?")


def _is_export(folder: Path) -> bool:
    """Whether the SavedModel in `folder` came from `write`."""
    try:
        graphs = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    except (OSError, DecodeError):
        return False
    return any({"forecast", "spec"} <= set(graph.signature_def) for graph in graphs)


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        raise SplError(f"{path} is a file and not a SavedModel, so it is left as it is. Name a new or an empty folder.")
    for entry in path.rglob("*"):
        name = entry.relative_to(path).as_posix()
        is_folder = name in ("assets", "variables")
        if not _WRITTEN.fullmatch(name) or entry.is_symlink() or entry.is_dir() != is_folder:
            raise SplError(f"{path} holds {name}, which is not a SavedModel's. Name a new or an empty folder.")
    if any(path.glob("*")) and not _is_export(path):
        raise SplError(f"{path} is not a SavedModel that spl_tf wrote. Name a new or an empty folder.")


@contextlib.contextmanager
def staged(path: files.PathLike) -> Iterator[Path]:
    """`files.staged` for a SavedModel. It replaces an earlier export, and refuses a folder that holds anything else."""
    target = Path(path).expanduser()
    _check_replaceable(target)
    try:
        with files.staged(target) as draft:
            yield draft
            _check_replaceable(target)  # An export takes a while.
    except tf.errors.OpError as error:  # How TensorFlow reports a full disk.
        raise SplError(f"Could not export to {path}: {error.message.strip().splitlines()[-1]}") from error


def _keep_products_apart(file: Path) -> None:
    """Stops TensorFlow from fusing each matrix product with its bias, since oneDNN's fused kernel is slower."""
    saved = SavedModel.FromString(file.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if node.op == "MatMul":
                node.attr["_grappler_do_not_remove"].b = True
    file.write_bytes(saved.SerializeToString())


def seed_signature(model: Any, names: Iterable[str], batch: int | None = None) -> dict[str, tf.TensorSpec]:
    """The named tensors that hold these fields of a model's seed."""
    sizes = batch, model.spec.seed_frames, model.spec.joints, (model.noise_size,)
    return {name: tf.TensorSpec(FIELDS[name].shape(*sizes), FIELDS[name].dtype, name) for name in names}


def write(model: Any, path: Path) -> None:
    """Writes a forecaster with the signatures that docs/export.md describes, to a `path` from `staged`."""
    model.build_layers()
    spec, pose, predicted = model.spec, model.reads[0], model.writes[0]
    inputs = seed_signature(model, model.reads) | {
        # A server stacks every input along a batch axis, so the horizon may have one.
        "horizon": tf.TensorSpec(None, tf.int32, "horizon"),
        "row": tf.TensorSpec((None,), tf.int32, "row"),
    }
    as_json = json.dumps(spec.to_dict())

    def checked(seed: Frames) -> Frames:  # A server does not check shapes itself.
        return {name: tf.ensure_shape(values, inputs[name].shape) for name, values in seed.items()}

    any_frames = [tf.TensorSpec(FIELDS[name].shape(None, None, spec.joints)) for name in (ROTATIONS, ROOT_POSITIONS)]

    @tf.function(input_signature=any_frames, autograph=False)  # Traced once for all signatures.
    def positions(rotations: Tensor, path: Tensor) -> Tensor:
        return spec.positions({ROTATIONS: rotations, ROOT_POSITIONS: path})

    def forecast(horizon: Tensor, **seed: Tensor) -> Frames:
        shortest, longest = tf.reduce_min(horizon), tf.reduce_max(horizon)
        is_valid = (shortest > 0) & (shortest <= longest) & (longest <= limits.MAX_HORIZON)
        with tf.control_dependencies([tf.Assert(is_valid, [f"The horizon must be 1 to {limits.MAX_HORIZON} frames."])]):
            future = model.extend(checked(seed), tf.identity(longest))
        if POSITIONS not in future and ROTATIONS in future:
            path = future.get(ROOT_POSITIONS, tf.zeros_like(future[ROTATIONS][:, :, 0]))
            future[POSITIONS] = positions(future[ROTATIONS], path)
        return future

    def traced(function: Callable[..., Any], *names: str, xla: bool | None = None) -> Any:
        wrapped = tf.function(function, autograph=False, jit_compile=xla)
        return wrapped.get_concrete_function(**{name: inputs[name] for name in names})

    # Tracing the model is most of an export's time, so three entry points share this one trace.
    pose_alone = traced(lambda **seed: {predicted: model.extend(checked(seed)[pose], spec.horizon)}, pose)
    module = tf.Module()
    module.serve = tf.function(lambda values: pose_alone(**{pose: values})[predicted], [inputs[pose]], autograph=False)
    signatures = {
        "serving_default": pose_alone,
        "one_window": traced(lambda **seed: pose_alone(**seed), pose, xla=True),
        "spec": traced(lambda: {"spec": tf.constant(as_json)}),
        # A server cannot call a signature that has no input.
        "describe": traced(lambda row: {"spec": tf.fill(tf.shape(row), as_json)}, "row"),
    }

    @functools.cache
    def forecast_from(given: frozenset[str]) -> Any:
        missing = sorted(set(model.reads).intersection(model.zero_if_missing) - given)
        if not missing:
            return traced(forecast, "horizon", *sorted(given))
        whole = forecast_from(given.union(missing))

        def with_zeros(**seed: Tensor) -> Frames:
            zeros = {name: tf.zeros([tf.shape(seed[pose])[0], *inputs[name].shape[1:]]) for name in missing}
            future = whole(**seed, **zeros)
            return {name: values for name, values in future.items() if name not in missing}

        return traced(with_zeros, "horizon", *sorted(given))

    usual = frozenset({pose, SEEN, ACTION}.intersection(model.reads))
    signatures["forecast"] = forecast_from(usual)
    if ROOT_POSITIONS in model.reads:
        signatures["forecast_with_root"] = forecast_from(usual | {ROOT_POSITIONS})
    if NOISE in model.reads:
        signatures["sample"] = forecast_from(frozenset(model.reads))
    # Only the weights that a forecast reads: no optimizer, no discriminators.
    module.weights = list({id(v): v for function in signatures.values() for v in function.variables}.values())
    tf.saved_model.save(module, str(path), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    _keep_products_apart(path / "saved_model.pb")
