"""Exports a model for another runtime, and runs it there before the file is put in place."""

import contextlib
import dataclasses
import importlib
import json
import logging
import mmap
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from spl_tf import geometry
from spl_tf.errors import SplError, choose
from spl_tf.fields import POSITIONS, ROOT_POSITIONS, ROTATIONS
from spl_tf.files import PathLike, staged
from spl_tf.specs import Spec

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]

_TOLERANCE = 1e-3  # Radians, or the skeleton's longest bone. Rounding stays far below it, and a wrong op far above.
_ONNX_OPSET = 17
_OUTPUT = "future_"  # In ONNX an output cannot have an input's name.


def _optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SplError(f"The {extra} format needs an extra ({error}): pip install 'spl_tf[{extra}]'") from None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Holds back the converters' commentary and their warnings about gradients. The comparison is what counts."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


def _traced(model: Any, example: Arrays, batch: int | None) -> tuple[Any, list[Any]]:
    """The forecast as a `tf.function` of named tensors, and its signature."""
    import keras
    import tensorflow as tf

    from spl_tf.models.core.saved_model import seed_signature

    weights = [(weight, weight.numpy()) for weight in model.weights]
    signature = list(seed_signature(model, example, batch).values())

    def serve(*tensors: Any) -> dict[str, Any]:
        # The weights go in as constants: LiteRT's converter would leave Keras's variables in the file, without values.
        with keras.StatelessScope(weights):
            future = model.extend(dict(zip(example, tensors)), model.spec.horizon)
        return {_OUTPUT + name: value for name, value in future.items()}

    return tf.function(serve, input_signature=signature, autograph=False), signature


def _write_saved_model(model: Any, path: Path, example: Arrays) -> None:
    from spl_tf.models.core import saved_model

    saved_model.write(model, path)


def _write_onnx(model: Any, path: Path, example: Arrays) -> None:
    convert, onnx = _optional("tf2onnx.convert", "onnx"), _optional("onnx", "onnx")
    proto, _ = convert.from_function(*_traced(model, example, None), opset=_ONNX_OPSET)
    onnx.helper.set_model_props(proto, {"spl_tf_spec": json.dumps(model.spec.to_dict())})
    onnx.save(proto, path)


def _write_litert(model: Any, path: Path, example: Arrays) -> None:
    import tensorflow as tf

    _optional("ai_edge_litert.interpreter", "litert")
    function = _traced(model, example, 1)[0].get_concrete_function()
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert())


def _load_saved_model(path: Path, threads: int | None) -> Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return lambda inputs: {k: v.numpy() for k, v in loaded.signatures["serving_default"](**inputs).items()}


def _load_onnx(path: Path, threads: int | None) -> Runner:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = _optional("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or 0, 3
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name.removeprefix(_OUTPUT) for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs)))


def _load_litert(path: Path, threads: int | None) -> Runner:
    interpreter = _optional("ai_edge_litert.interpreter", "litert").Interpreter(str(path), num_threads=threads)
    runner = interpreter.get_signature_runner()
    return lambda inputs: {name.removeprefix(_OUTPUT): value for name, value in runner(**inputs).items()}


def _staged_folder(path: Path) -> contextlib.AbstractContextManager[Path]:
    from spl_tf.models.core import saved_model

    return saved_model.staged(path)


def _staged_file(ending: str, path: Path) -> contextlib.AbstractContextManager[Path]:
    """Replaces a file with the format's ending, or one that is an earlier export, and nothing else."""
    if path.is_dir():
        raise SplError(f"{path} is a folder, and this format needs a file there.")
    if path.is_file() and path.suffix.lower() != ending and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if all(content.find(f"{_OUTPUT}{pose}".encode()) < 0 for pose in (ROTATIONS, POSITIONS)):
                raise SplError(f"{path} is not an earlier export, so it is left as it is. Name a {ending} file.")
    return staged(path)


@dataclasses.dataclass(frozen=True)
class _Format:
    stage: Callable[[Path], contextlib.AbstractContextManager[Path]]
    write: Callable[[Any, Path, Arrays], None]
    load: Callable[[Path, int | None], Runner]
    batch: int  # The size that an export is checked at.


_FORMATS = {
    "saved_model": _Format(_staged_folder, _write_saved_model, _load_saved_model, batch=2),
    "onnx": _Format(partial(_staged_file, ".onnx"), _write_onnx, _load_onnx, batch=2),
    "litert": _Format(partial(_staged_file, ".tflite"), _write_litert, _load_litert, batch=1),
}
FORMATS = tuple(_FORMATS)


def _example(spec: Spec, pose: str, batch: int, root_motion: bool) -> Arrays:
    """Seeds in which every joint sways, and the root strolls."""
    random = np.random.default_rng(0)
    rest, phase, speed = random.uniform(-1, 1, (3, batch, 1, spec.joints, 3))
    seconds = np.arange(spec.seed_frames)[:, None] / spec.fps
    example = {ROTATIONS: 0.3 * rest + 0.2 * np.sin(3 * phase + 4 * speed * seconds[..., None])}
    if root_motion:
        example[ROOT_POSITIONS] = speed[:, :, 0] * seconds * _longest_bone(spec)
    if pose == POSITIONS:
        example = {POSITIONS: spec.positions(example)}
    return {name: value.astype(np.float32) for name, value in example.items()}


def _longest_bone(spec: Spec) -> float:
    return np.linalg.norm(spec.skeleton.offsets, axis=-1).max() or 1.0


def _difference(found: Arrays, expected: Arrays, spec: Spec) -> float:
    """The largest difference between two forecasts, in radians or in longest bones."""
    if any(name not in found or found[name].shape != value.shape for name, value in expected.items()):
        return np.inf
    differences = [
        geometry.angle_between_rotvecs(found[name], value).max()
        if name == ROTATIONS
        else np.abs(found[name] - value).max() / _longest_bone(spec)
        for name, value in expected.items()
    ]
    return float(np.max(differences))


def export(model: Any, path: PathLike, format: str = "saved_model", *, root_motion: bool = False) -> float:
    """Writes a model for serving, once the format's own runtime has given the same forecast as the model.

    Args:
        model: A forecaster.
        path: A folder for "saved_model", and a file otherwise. An earlier export there is replaced.
        format: "saved_model", "onnx" (any batch size) or "litert" (batch size 1).
        root_motion: Whether an ONNX or LiteRT file also takes and returns `root_positions`. A SavedModel offers both.

    Returns:
        The largest difference that the check found, in radians.
    """
    import tensorflow as tf

    if model.spec is None:
        raise SplError("This model has no rig of its own. Export `model.for_spec(spec)`, or give --like=CLIP.")
    chosen, is_saved_model = choose(_FORMATS, format, "format"), format == "saved_model"
    example = _example(model.spec, model.reads[0], chosen.batch, root_motion and not is_saved_model)
    # On the CPU, since a GPU's reduced precision alone can exceed the tolerance.
    with chosen.stage(Path(path).expanduser()) as draft, _quiet(), tf.device("CPU"):
        model.build_layers()
        expected = {name: np.asarray(value) for name, value in model.extend(example, model.spec.horizon).items()}
        if is_saved_model:  # Its default signature gives the pose alone.
            expected = {model.writes[0]: expected[model.writes[0]]}
        chosen.write(model, draft, example)
        difference = _difference(chosen.load(draft, None)(example), expected, model.spec)
        if not difference <= _TOLERANCE:
            raise SplError(
                f"The {format} export's forecast differs from the model's by {difference:.2g} rad, "
                f"and the limit is {_TOLERANCE:g}. Nothing was written."
            )
    return difference


def load_exported(path: PathLike, format: str = "saved_model", *, threads: int | None = None) -> Runner:
    """Opens an export in its own runtime, as a function from a dict of float32 arrays to another.

    `threads` applies to ONNX and LiteRT. TensorFlow sets its threads for the whole process.
    """
    load, source = choose(_FORMATS, format, "format").load, Path(path).expanduser()
    if not source.exists():
        raise SplError(f"{path} does not exist.")
    with _quiet():
        return load(source, threads)
