"""The parts of the contract that are shared, on one or two models."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from scipy.spatial.transform import Rotation

import spl_tf
from spl_tf.errors import SplError

STORED = Path(__file__).with_name("stored")
SEEDS, FUTURES = toys.windows()


def test_statistics_are_taken_once_and_survive_saving(tmp_path):
    model = toys.model("seq2seq", toys.SPEC.replace(modelled=(1, 2)))
    model.fit((batch for batch in [(SEEDS, FUTURES)]), steps_per_epoch=1, verbose=0)
    channels = np.concatenate([SEEDS, FUTURES], 1)[:, :, 1:3].reshape(-1, 6)
    np.testing.assert_allclose(model.codec.mean, channels.mean(0), atol=1e-6)
    np.testing.assert_allclose(model.codec.scale, channels.std(0), atol=1e-6)
    model.save(tmp_path / "model.keras")
    resumed = spl_tf.load_model(tmp_path / "model.keras")
    resumed.fit(2 * SEEDS, 2 * FUTURES, verbose=0)
    np.testing.assert_array_equal(resumed.codec.mean, model.codec.mean)
    assert resumed.optimizer.iterations.numpy() == 2


def test_a_channel_that_was_constant_in_training_holds_its_value_when_it_moves():
    model, still = toys.model("lstm_3lr"), np.array([1, 1, 0], np.float32)
    model.adapt([(SEEDS * still, FUTURES * still)])
    np.testing.assert_allclose(model.predict(SEEDS)[:, :, 1:, 2], SEEDS[:, [-1, -1]][:, :, 1:, 2], atol=1e-5)


def test_validation_is_free_running_and_a_compiled_loss_and_metrics_are_honoured():
    model = toys.model("rnn_spl", dropout=0.0)
    model.adapt([(SEEDS, FUTURES)])
    forecast = model.predict(SEEDS)
    a, b = (Rotation.from_rotvec(r[:, :, :4].reshape(-1, 3)) for r in (forecast, FUTURES))
    assert model.evaluate(SEEDS, FUTURES, verbose=0) == pytest.approx((a * b.inv()).magnitude().mean(), rel=1e-4)
    model.compile(loss="mse", metrics=["mae"])
    history = model.fit(SEEDS, FUTURES, verbose=0).history
    assert history["loss"][0] == pytest.approx(np.square(forecast - FUTURES).mean(), rel=1e-4)
    assert history["mae"][0] == pytest.approx(np.abs(forecast - FUTURES).mean(), rel=1e-4)


def test_stock_keras_calls_work_on_dataset_windows(tmp_path):
    data, model = toys.dataset(tmp_path / "data"), toys.model("fast_spl")
    model.compile(keras.optimizers.Adam(3e-3), metrics=["mae"], jit_compile=False)
    validation = data.windows("validation", 2)
    history = model.fit(data.windows("train", 4), validation_data=validation, epochs=10, verbose=0).history
    assert history["val_loss"][-1] < history["val_loss"][0]
    seed, _ = data.fixed("validation").cut()
    np.testing.assert_allclose(
        model.predict(validation, verbose=0)["rotations"], model.predict(seed)["rotations"], atol=1e-5
    )


def test_batch_sizes_do_not_cause_repeated_tracing(monkeypatch):
    model, traces = toys.model("seq2seq"), []
    objective = model.objective
    monkeypatch.setattr(model, "objective", lambda *args: traces.append(1) or objective(*args))
    model.fit(SEEDS, FUTURES, batch_size=3, verbose=0)
    first = len(traces)
    for batch_size in (8, 5, 7, 6):
        model.fit(SEEDS, FUTURES, batch_size=batch_size, verbose=0)
    assert len(traces) <= first + 1


@pytest.mark.parametrize("name", ["rnn_spl", "fast_spl"])
def test_mixed_precision_keeps_geometry_in_float32(name):
    exact = toys.model(name)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        mixed = toys.model(name)
    finally:
        keras.config.set_dtype_policy("float32")
    mixed.compile(jit_compile=False)
    mixed.fit(SEEDS, FUTURES, verbose=0)
    exact.set_weights(mixed.get_weights())
    gap = np.abs(mixed(SEEDS) - exact(SEEDS)).max()
    assert 0 < gap < 2e-3  # bfloat16 angles would be out by 8e-3.


@pytest.mark.parametrize(
    ("head", "pose_loss", "representation"),
    [("spl", "geodesic", "sixd"), ("independent", "euler", "rotvec"), ("dense", "per_joint", "quat")],
)
def test_heads_and_losses_combine_with_any_backbone(head, pose_loss, representation):
    model = toys.model("srnn", head=head, pose_loss=pose_loss, representation=representation, residual="add")
    losses = model.fit(SEEDS, FUTURES, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_the_label_changes_a_sup_forecast():
    model = toys.model("seq2seq_sampling_sup")
    walk, run = (model.predict({"rotations": SEEDS, "action": np.full(8, k)})["rotations"] for k in (0, 1))
    assert np.abs(walk - run).max() > 1e-4


def test_fast_spl_moves_its_path_with_the_clip_and_slides_for_longer_horizons():
    model, turn = toys.model("fast_spl"), Rotation.from_rotvec([0, 0, 2.0])
    random = np.random.default_rng(0)
    model.set_weights([0.3 * random.normal(size=w.shape) for w in model.weights])
    seed = {"rotations": SEEDS[:1], "root_positions": SEEDS[:1, :, 4]}
    moved = {"rotations": SEEDS[:1].copy(), "root_positions": turn.apply(SEEDS[0, :, 4])[None] + 3}
    moved["rotations"][0, :, 0] = (turn * Rotation.from_rotvec(SEEDS[0, :, 0])).as_rotvec()
    future = model.forecast(seed, 4)
    np.testing.assert_allclose(
        model.forecast(moved, 4)["root_positions"][0], turn.apply(future["root_positions"][0]) + 3, atol=1e-3
    )
    slid = {key: np.concatenate([seed[key], future[key][:, :2]], 1)[:, 2:] for key in seed}
    np.testing.assert_allclose(
        model.forecast(slid, 4)["root_positions"][:, :2], future["root_positions"][:, 2:], atol=1e-4
    )


def test_the_saved_model_runs_without_the_package(tmp_path):
    model = toys.model("rnn_spl")
    model.adapt([(SEEDS, FUTURES)])
    model.export(tmp_path / "served")
    np.savez(tmp_path / "case.npz", seeds=SEEDS, short=model.predict(SEEDS), long=model.forecast(SEEDS, 7))
    script = """
import json, sys
sys.modules["spl_tf"] = None
import numpy as np, tensorflow as tf
served, case = tf.saved_model.load("served"), np.load("case.npz")
run, seeds = served.signatures, tf.constant(case["seeds"])
for n in (1, 8):
    np.testing.assert_allclose(run["serving_default"](rotations=seeds[:n])["rotations"], case["short"][:n], atol=1e-5)
np.testing.assert_allclose(run["one_window"](rotations=seeds[:1])["rotations"], case["short"][:1], atol=1e-5)
out = run["forecast_with_root"](rotations=seeds, root_positions=tf.ones((8, 5, 3)), horizon=tf.constant(7))
np.testing.assert_allclose(out["rotations"], case["long"], atol=1e-5)
np.testing.assert_allclose(np.linalg.norm(out["positions"][:, :, 3] - 1, axis=-1), 0.3, atol=1e-5)
print(json.loads(run["spec"]()["spec"].numpy())["fps"])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "20.0\n", done.stderr
    assert "WARNING" not in done.stderr.replace("WARNING: All log messages", "")


def test_export_leaves_other_folders_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(SplError, match="not a SavedModel"):
        toys.model("zero_velocity").export(tmp_path)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


@pytest.mark.parametrize("bad", [SEEDS[0], SEEDS[:, 1:], SEEDS[:, :, 1:], SEEDS.reshape(8, 5, 15)])
def test_a_seed_of_the_wrong_shape_is_named(bad):
    model = toys.model("zero_velocity")
    for call in (
        model.predict,
        model,
        lambda seeds: model.fit(seeds, FUTURES),
        lambda seeds: model.predict(tf.constant(seeds)),
    ):
        with pytest.raises(SplError, match=r"must have shape \(batch, 5, 5, 3\), but the shape is"):
            call(bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: toys.model("transformer"), "Choose from: fast_spl"),
        (lambda: toys.model("rnn", width=3), "no option 'width'"),
        (lambda: toys.model("rnn", units="many"), "units"),
        (lambda: toys.model("rnn", head="wide"), "Unknown head"),
        (lambda: toys.model("zero_velocity").forecast(SEEDS, 10**9), "horizon must be 1 to"),
        (lambda: toys.model("seq2seq_sampling_sup").predict({"rotations": SEEDS, "action": np.full(8, 2)}), "action"),
        (lambda: spl_tf.load_model("nowhere"), "no model at nowhere"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(SplError, match=message):
        call()


@pytest.mark.parametrize("path", sorted(STORED.glob("*.keras")), ids=lambda path: path.stem)
def test_models_stored_by_earlier_releases_forecast_as_they_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(spl_tf.load_model(path)(SEEDS[:1]), expected, atol=1e-5)


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "config.json":
                change((config := json.loads(content))["config"])
                content = json.dumps(config)
            new.writestr(name, content)
    return target


def test_damaged_later_and_code_bearing_models_are_refused(tmp_path):
    source, target = STORED / "rnn_spl_v1.keras", tmp_path / "model.keras"
    with pytest.raises(SplError, match="format version 99"):
        spl_tf.load_model(rewritten(source, target, lambda config: config.update(format_version=99)))
    code = keras.saving.serialize_keras_object(keras.layers.Lambda(lambda x: x))
    with pytest.raises(SplError, match="Lambda"):
        spl_tf.load_model(rewritten(source, target, lambda config: config.update(backbone=code)))
    target.write_bytes(source.read_bytes()[:5000])
    with pytest.raises(SplError, match="not a whole"):
        spl_tf.load_model(target)
