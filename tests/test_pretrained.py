"""The shipped weights. Their forecasts depend on constants in the code, so they are pinned."""

import json
from pathlib import Path

import numpy as np
import pytest
import toys

import spl_tf
from spl_tf.models.any_spl.predictor import Stored
from spl_tf.models.loading import find_model

PINNED = Path(__file__).with_name("pinned_forecasts.json")
TRAINING_CLIPS = {
    "fast_spl_h36m": 150,
    "fast_spl_smpl": 47,
    "spl_sampler_h36m": 150,
    "any_spl_human": 2729,
    "any_spl_h36m": 2879,
}


def forecasts(model):
    """The first and last frames of a forecast with the root's path and without, and of a sample."""
    model = model if model.spec else model.for_spec(spl_tf.specs.AMASS)
    spec = model.spec
    seconds = np.arange(spec.seed_frames)[None, :, None] / spec.fps
    path = np.array([0.9, 0.2, 0.5]) * seconds + 0.05 * np.sin(5 * seconds + np.arange(3))
    rotations = 0.5 * toys.swings(1, spec.seed_frames, joints=spec.joints)
    moving = model.extend({"rotations": rotations, "root_positions": path}, 30)
    found = {**moving, "without_path": model.extend(rotations, 30)}
    if model.noise_size:
        noise = np.sin(2.0 * np.arange(model.noise_size))[None]
        found["sampled"] = model.extend({"rotations": rotations, "noise": noise}, spec.horizon)["rotations"]
    return {name: np.asarray(values)[0, [0, -1]] for name, values in found.items()}


@pytest.mark.parametrize("name", TRAINING_CLIPS)
def test_the_forecasts_are_those_that_were_released(name):
    pinned = json.loads(PINNED.read_text())[name]
    model = spl_tf.load_model(name)
    assert len(model.trained_on) == TRAINING_CLIPS[name]
    found = forecasts(model)
    assert found.keys() == pinned.keys()
    for field, expected in pinned.items():
        np.testing.assert_allclose(found[field], expected, atol=2e-4)


def test_weights_on_a_rig_forecast_the_same_when_they_are_read_without_keras():
    model, stored = spl_tf.load_model("any_spl_h36m"), Stored.read(find_model("any_spl_h36m"))
    clip = spl_tf.datasets.walker("walk")[:60]
    assert stored.spec == model.spec
    np.testing.assert_array_equal(*(spl_tf.forecast(one, clip, 1000).rotations for one in (stored, model)))
