import dataclasses
import itertools
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

import spl_tf
from spl_tf import Skeleton, Spec, SplError
from spl_tf.models.core import saved_model
from spl_tf.serving import export, load_exported, runtimes

SPEC = Spec(Skeleton("abc", [-1, 0, 1], np.eye(3)), "y", (0, 1), fps=20, seed_frames=6, horizon=2)
STEPS = np.random.default_rng(1).normal(0, 0.1, (3, 6, 4, 3)).cumsum(axis=1).astype(np.float32)
RUNTIMES = {"onnx": "onnxruntime", "litert": "ai_edge_litert"}


@pytest.fixture(scope="module")
def still():
    return spl_tf.create_model("zero_velocity", SPEC)


@pytest.mark.parametrize("format", RUNTIMES)
@pytest.mark.parametrize(("name", "sizes"), [("fast_spl", {"blocks": 1}), ("rnn_spl", {"units": 16})])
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
    for key, expected in model(inputs).items():
        np.testing.assert_allclose(found[key], expected, atol=1e-4)


def test_an_int8_file_is_far_smaller_and_forecasts_nearly_alike(tmp_path):
    pytest.importorskip("ai_edge_litert")
    model, seed = spl_tf.create_model("rnn", SPEC, units=256), STEPS[:1, :, :3]
    export(model, tmp_path / "small.tflite", "litert", int8=True)
    assert (tmp_path / "small.tflite").stat().st_size < 1.5 * model.count_params()  # float32 takes 4 bytes for each.
    found = load_exported(tmp_path / "small.tflite", "litert")({"rotations": seed})["rotations"]
    np.testing.assert_allclose(found, model(seed), atol=0.02)
    with pytest.raises(SplError, match="Only the litert"):
        export(model, tmp_path / "small.onnx", "onnx", int8=True)


def test_a_lost_keypoint_does_not_spread_through_an_onnx_file(tmp_path):
    pytest.importorskip("onnxruntime")
    model, points = spl_tf.create_model("zero_velocity", SPEC.replace(pose="positions")), STEPS[:, :, :3].copy()
    points[:, -2:, 1] = np.nan
    export(model, tmp_path / "points.onnx", "onnx")
    found = load_exported(tmp_path / "points.onnx", "onnx")({"positions": points})["positions"]
    np.testing.assert_allclose(found, model(points), atol=1e-5, equal_nan=False)


@pytest.fixture(scope="module")
def exported(still, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "served"
    still.export(path)
    return path


def test_a_saved_model_replaces_an_earlier_one(still, exported):
    export(still, exported)
    found = load_exported(exported)({"rotations": STEPS[:, :, :3]})
    np.testing.assert_allclose(found["rotations"], STEPS[:, [-1, -1], :3], atol=1e-6)


@pytest.mark.parametrize("beside_an_export", [False, True])
@pytest.mark.parametrize(
    "name", ["notes.txt", "assets/textures/hero.png", "variables/mine.csv", "assets.extra/warmup", "saved_model.pb"]
)
def test_no_export_removes_a_file_that_it_did_not_write(still, exported, tmp_path, name, beside_an_export):
    if beside_an_export:
        shutil.copytree(exported, tmp_path, dirs_exist_ok=True)
    mine = tmp_path / name
    mine.parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    for target, format in itertools.product([tmp_path, mine], runtimes.FORMATS):
        with pytest.raises(SplError, match=r"Name a|needs a file"):
            export(still, target, format)
    with pytest.raises(SplError, match="Name a new or an empty folder"):
        still.export(tmp_path)
    assert mine.read_text() == "mine"


def test_a_full_disk_gives_one_message_and_leaves_nothing(still, tmp_path, monkeypatch):
    def fill(model, path):
        path.mkdir()
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    monkeypatch.setattr(saved_model, "write", fill)
    for call in (still.export, lambda path: export(still, path)):
        with pytest.raises(SplError, match="No space left"):
            call(tmp_path / "served")
    assert not list(tmp_path.iterdir())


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
