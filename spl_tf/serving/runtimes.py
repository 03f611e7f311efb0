"""Exports a model for another runtime, and runs it there before the file is put in place."""

import contextlib
import dataclasses
import importlib
import logging
import mmap
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from spl_tf.errors import SplError, choose
from spl_tf.fields import NOISE, POSITIONS, ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.files import PathLike, staged
from spl_tf.io import Clip
from spl_tf.serving import engine, onnx_file, trials
from spl_tf.serving.binding import bind

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]

_TOLERANCE = 1e-3  # Radians, or the skeleton's longest bone. Rounding stays far below it, and a wrong op far above.
_INT8_TOLERANCE = 0.03
_ONNX_OPSET = 17
_ENGINE_OPSET = 15  # The newest that every release of Unity's importer promises to read.
_OUTPUT = "future_"  # In ONNX an output cannot have an input's name.


def _require(extra: str, *modules: str) -> ModuleType:
    """Imports the modules that an extra installs, and returns the last."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return [importlib.import_module(module) for module in modules][-1]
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


def _traced(model: Any, example: Arrays, batch: int | None) -> Any:
    """The forecast as a `tf.function` of named tensors."""
    import keras

    from spl_tf.models.core.saved_model import seed_signature

    weights = [(weight, weight.numpy()) for weight in model.weights]

    def forecast(seed: Frames) -> Frames:
        # The weights go in as constants: LiteRT's converter would leave Keras's variables in the file, without values.
        with keras.StatelessScope(weights):
            return model.extend(seed, model.spec.horizon)

    return _named(forecast, {name: tensor.shape for name, tensor in seed_signature(model, example, batch).items()})


def _named(forecast: Callable[[Frames], Frames], shapes: dict[str, Any]) -> Any:
    """A `tf.function` of float32 tensors with these names and shapes."""
    import tensorflow as tf

    def serve(*tensors: Any) -> Frames:
        return {_OUTPUT + name: value for name, value in forecast(dict(zip(shapes, tensors))).items()}

    return tf.function(serve, [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()], autograph=False)


def _write_saved_model(model: Any, path: Path, example: Arrays) -> None:
    from spl_tf.models.core import saved_model

    saved_model.write(model, path)


def _write_onnx(model: Any, path: Path, example: Arrays) -> None:
    _require("onnx", "tf2onnx", "onnxruntime")
    onnx_file.write(_traced(model, example, None), path, model.spec, _ONNX_OPSET)


def _write_engine(model: Any, path: Path, example: Arrays) -> None:
    _require("onnx", "tf2onnx", "onnxruntime")
    forecast = partial(engine.forecast_from_frames, model.predictor(model.spec).stored.net, model.spec)
    onnx_file.write(_named(forecast, engine.shapes_of(example)), path, model.spec, _ENGINE_OPSET)


def _write_litert(model: Any, path: Path, example: Arrays, int8: bool = False) -> None:
    import tensorflow as tf

    _require("litert", "ai_edge_litert.interpreter")
    function = _traced(model, example, 1).get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    path.write_bytes(converter.convert())


def _load_saved_model(path: Path, threads: int | None) -> Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return lambda inputs: {k: v.numpy() for k, v in loaded.signatures["serving_default"](**inputs).items()}


def _load_onnx(path: Path, threads: int | None) -> Runner:
    _require("onnx", "onnxruntime")
    session = onnx_file.open_session(path, threads)
    names = [output.name.removeprefix(_OUTPUT) for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs)))


def _load_litert(path: Path, threads: int | None) -> Runner:
    interpreter = _require("litert", "ai_edge_litert.interpreter").Interpreter(str(path), num_threads=threads)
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
    trial: Callable[[Any, set[str]], trials.Trial]


_FORMATS = {
    "saved_model": _Format(_staged_folder, _write_saved_model, _load_saved_model, trials.of_pose),
    "onnx": _Format(partial(_staged_file, ".onnx"), _write_onnx, _load_onnx, partial(trials.of_windows, batch=2)),
    "litert": _Format(partial(_staged_file, ".tflite"), _write_litert, _load_litert, trials.of_windows),
    "engine": _Format(partial(_staged_file, ".onnx"), _write_engine, _load_onnx, trials.of_frames),
}
FORMATS = tuple(_FORMATS)


def _on_rig(model: Any, like: Clip | None) -> Any:
    if like is not None:
        if not hasattr(model, "for_spec"):
            raise SplError("This model has a rig of its own, so it does not take a clip to be like.")
        return model.for_spec(bind(model, like).spec)
    if model.spec is None:
        raise SplError("This model has no rig of its own. Name a clip on the rig with `like=clip`, or --like=CLIP.")
    return model


def export(
    model: Any,
    path: PathLike,
    format: str = "saved_model",
    *,
    like: Clip | None = None,
    root_motion: bool = False,
    sampling: bool = False,
    int8: bool = False,
) -> float:
    """Writes a model for serving, once the format's own runtime has given the same forecast as the model.

    Args:
        model: A forecaster.
        path: A folder for "saved_model", and a file otherwise. An earlier export there is replaced.
        format: "saved_model", "onnx" (any batch size), "litert" (batch size 1), or "engine": an ONNX graph of
            `any_spl` that takes one person's raw frames, and gives the pose at any lead.
        like: For a model without a rig, a clip that has the rig and the rate to export it for.
        root_motion: Whether an "onnx" or "litert" file also takes and returns `root_positions`. The others always can.
        sampling: Whether a file also takes `noise`, and returns a sampled future. A SavedModel offers both.
        int8: Whether a "litert" file keeps its large matrices in 8 bits, which is smaller, quicker and less exact.

    Returns:
        The largest difference that the check found, in radians.
    """
    import tensorflow as tf

    chosen, model = choose(_FORMATS, format, "format"), _on_rig(model, like)
    if sampling and NOISE not in model.reads:
        raise SplError(f"{model.name} cannot sample futures. any_spl_human can.")
    if int8 and format != "litert":
        raise SplError(f"Only the litert format can be in int8, and not {format}.")
    write, limit = (partial(_write_litert, int8=True), _INT8_TOLERANCE) if int8 else (chosen.write, _TOLERANCE)
    optional = {name for name, wanted in {ROOT_POSITIONS: root_motion, NOISE: sampling}.items() if wanted}
    # On the CPU, since a GPU's reduced precision alone can exceed the tolerance.
    with chosen.stage(Path(path).expanduser()) as draft, _quiet(), tf.device("CPU"):
        model.build_layers()
        trial = chosen.trial(model, optional)
        write(model, draft, trial.inputs)
        difference = trials.difference(chosen.load(draft, None)(trial.inputs), trial.expected, model.spec)
        if not difference <= limit:
            raise SplError(
                f"The {format} export's forecast differs from the model's by {difference:.2g} rad, "
                f"and the limit is {limit:g}. Nothing was written."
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
