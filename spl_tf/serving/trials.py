"""The made-up motion on which an export is tried, and what the model itself forecasts from it."""

from typing import Any, NamedTuple

import numpy as np

from spl_tf import geometry
from spl_tf.errors import SplError
from spl_tf.fields import NOISE, POSITIONS, ROOT_POSITIONS, ROTATIONS, Frames
from spl_tf.serving import engine
from spl_tf.specs import Spec


class Trial(NamedTuple):
    """An export's inputs, and the outputs that it must give for them."""

    inputs: Frames
    expected: Frames


def of_windows(model: Any, optional: set[str], batch: int = 1) -> Trial:
    """For a file that takes seeds, and those of their fields that are `optional` too."""
    seed = _seeds(model, batch, optional)
    return Trial(seed, {name: np.asarray(values) for name, values in model.extend(seed, model.spec.horizon).items()})


def of_pose(model: Any, optional: set[str]) -> Trial:
    """For a SavedModel's default signature, which takes and gives the pose alone."""
    seed, future = of_windows(model, set(), batch=2)
    return Trial(seed, {model.writes[0]: future[model.writes[0]]})


def of_frames(model: Any, optional: set[str]) -> Trial:
    """For the engine graph, which has no rate of its own."""
    if not hasattr(model, "predictor"):
        raise SplError(f"The engine format is for any_spl, such as any_spl_human. Export {model.name} as onnx.")
    spec = model.spec.replace(fps=60, seed_frames=120, horizon=12)
    predictor = model.predictor(spec)
    seed = _seeds(predictor, 1, optional | {ROOT_POSITIONS})
    inputs = {name: values[0] for name, values in seed.items()}
    expected = {name: values[0, -1] for name, values in predictor.forecast(seed).items()}
    if spec.pose == ROTATIONS:
        for fields in (inputs, expected):
            fields[ROTATIONS] = geometry.rotvec_to_quat(fields[ROTATIONS])
    inputs[engine.AGES] = np.arange(spec.seed_frames)[::-1] * 1000 / spec.fps
    inputs[engine.LEAD] = [spec.horizon * 1000 / spec.fps]
    return Trial({name: np.array(values, np.float32) for name, values in inputs.items()}, expected)


def difference(found: Frames, expected: Frames, spec: Spec) -> float:
    """The largest difference between two forecasts, in radians or in longest bones."""
    if any(name not in found or found[name].shape != value.shape for name, value in expected.items()):
        return np.inf

    def apart(name: str, values: np.ndarray) -> np.ndarray:
        if name != ROTATIONS:
            return np.abs(found[name] - values) / _longest_bone(spec)
        angle = geometry.angle_between if values.shape[-1] == 4 else geometry.angle_between_rotvecs
        return angle(found[name], values)

    return float(np.max([apart(name, values).max() for name, values in expected.items()]))


def _seeds(model: Any, batch: int, optional: set[str]) -> Frames:
    """Seeds in which every joint sways, and the root strolls."""
    spec, random = model.spec, np.random.default_rng(0)
    rest, phase, speed = random.uniform(-1, 1, (3, batch, 1, spec.joints, 3))
    seconds = np.arange(spec.seed_frames)[:, None] / spec.fps
    seed = {ROTATIONS: 0.3 * rest + 0.2 * np.sin(3 * phase + 4 * speed * seconds[..., None])}
    if ROOT_POSITIONS in optional:
        seed[ROOT_POSITIONS] = speed[:, :, 0] * seconds * _longest_bone(spec)
    if model.reads[0] == POSITIONS:
        seed = {POSITIONS: spec.positions(seed)}
    if NOISE in optional:
        seed[NOISE] = random.normal(size=(batch, model.noise_size))
    return {name: values.astype(np.float32) for name, values in seed.items()}


def _longest_bone(spec: Spec) -> float:
    return np.linalg.norm(spec.skeleton.offsets, axis=-1).max() or 1.0
