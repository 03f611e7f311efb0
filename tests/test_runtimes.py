import dataclasses
import sys

import numpy as np
import pytest

import spl_tf
from spl_tf import Skeleton, Spec, SplError
from spl_tf.serving import export, load_exported, runtimes

SPEC = Spec(Skeleton("abc", [-1, 0, 1], np.eye(3)), "y", (0, 1), fps=20, seed_frames=6, horizon=2)
STEPS = np.random.default_rng(1).normal(0, 0.1, (3, 6, 4, 3)).cumsum(axis=1).astype(np.float32)
RUNTIMES = {"onnx": "onnxruntime", "litert": "ai_edge_litert"}


@pytest.fixture(scope="module")
def still():
    return spl_tf.create_model("zero_velocity", SPEC)


@pytest.mark.parametrize("format", RUNTIMES)
@pytest.mark.parametrize(("name", "sizes"), [("fast_spl", {}), ("rnn_spl", {"units": 16})])
def test_another_runtime_gives_the_models_forecast(tmp_path, name, sizes, format):
    pytest.importorskip(RUNTIMES[format])
    model, random = spl_tf.create_model(name, SPEC, **sizes), np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight + random.normal(0, 0.02, weight.shape).astype("float32"))
    seeds = STEPS if format == "onnx" else STEPS[:1]
    inputs = {"rotations": seeds[:, :, :3]} | ({"root_positions": seeds[:, :, 3]} if name == "fast_spl" else {})

    export(model, tmp_path / "modèle 1", format, root_motion=name == "fast_spl")
    found = load_exported(tmp_path / "modèle 1", format)(inputs)
    assert found.keys() == inputs.keys()
    for key, expected in model.forecast(inputs).items():
        np.testing.assert_allclose(found[key], expected, atol=1e-4)


def test_a_saved_model_replaces_only_an_earlier_one(still, tmp_path):
    for _ in range(2):
        export(still, tmp_path / "served")
    found = load_exported(tmp_path / "served")({"rotations": STEPS[:, :, :3]})
    np.testing.assert_allclose(found["rotations"], STEPS[:, [-1, -1], :3], atol=1e-6)
    (tmp_path / "served" / "notes.txt").write_text("mine")
    for format, message in {"saved_model": "not a SavedModel's", "onnx": "needs a file", "fbx": "Unknown"}.items():
        with pytest.raises(SplError, match=message):
            export(still, tmp_path / "served", format)
    assert (tmp_path / "served" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_an_export_that_differs_is_not_put_in_place(still, tmp_path, monkeypatch, error):
    faulty = dataclasses.replace(
        runtimes._FORMATS["onnx"],
        write=lambda model, path, example: path.write_text("new"),
        load=lambda path, threads: lambda inputs: {"rotations": still.forecast(inputs["rotations"]) + error},
    )
    monkeypatch.setitem(runtimes._FORMATS, "onnx", faulty)
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(SplError, match="differs from the model's"):
        export(still, tmp_path / "model.onnx", "onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_extra_says_how_to_install_it(still, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(SplError, match=r"pip install 'spl_tf\[litert\]'"):
        export(still, tmp_path / "model.tflite", "litert")
