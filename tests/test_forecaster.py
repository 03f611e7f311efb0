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
from spl_tf.models import Forecaster
from spl_tf.models.core.sliding import slide

STORED = Path(__file__).with_name("stored")
SEEDS, FUTURES = toys.windows()


@keras.saving.register_keras_serializable(package="tests")
class Shift(Forecaster):
    """A user's model, whose layer is not built by `__init__`."""

    def __init__(self, spec, **kwargs):
        super().__init__(spec, **kwargs)
        self.dense = keras.layers.Dense(3)

    def continuation(self, seed, horizon, training):
        return {"rotations": self.dense(seed["rotations"][:, -1:]) + keras.ops.zeros((horizon, 1, 1))}

    def objective(self, seed, future):
        return self.error(future, self.continuation(seed, 2, True))


class Drift(Forecaster):
    """Moves all points by the noise in every frame."""

    reads, writes, noise_size = ("positions", "seen", "noise"), ("positions", "radius"), 3

    @staticmethod
    def one_frame(window):
        last = window["positions"][:, -1:]
        return {
            "positions": last + window["noise"][:, None, None] if "noise" in window else last,
            "radius": last[..., :2],
        }

    def continuation(self, seed, horizon, training):
        return slide(self.one_frame, {name: seed[name] for name in self.reads if name in seed}, horizon, span=1)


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
    model = toys.model("seq2seq")
    model.adapt([(SEEDS, FUTURES)])
    forecast = model.predict(SEEDS)
    a, b = (Rotation.from_rotvec(r[:, :, :4].reshape(-1, 3)) for r in (forecast, FUTURES))
    assert model.evaluate(SEEDS, FUTURES, verbose=0) == pytest.approx((a * b.inv()).magnitude().mean(), rel=1e-4)
    model.compile(loss="mse", metrics=["mae"])
    history = model.fit(SEEDS, FUTURES, verbose=0).history
    assert history["loss"][0] == pytest.approx(np.square(forecast - FUTURES).mean(), rel=1e-4)
    assert history["mae"][0] == pytest.approx(np.abs(forecast - FUTURES).mean(), rel=1e-4)


def test_stock_keras_calls_work_on_dataset_windows(tmp_path):
    data, model = toys.dataset(tmp_path / "data"), toys.model("seq2seq")
    model.compile(keras.optimizers.Adam(3e-3), metrics=["mae"], jit_compile=False)
    validation = data.windows("validation", 2)
    history = model.fit(data.windows("train", 4).repeat(3), validation_data=validation, epochs=4, verbose=0).history
    assert history["val_loss"][-1] < history["val_loss"][0]
    model.save(tmp_path / "model.keras")
    assert spl_tf.load_model(tmp_path / "model.keras").trained_on == data.fingerprints("train")
    seed, _ = data.fixed("validation").cut()
    np.testing.assert_allclose(
        model.predict(validation, verbose=0)["rotations"], model.predict(seed)["rotations"], atol=1e-5
    )


def test_callbacks_set_the_rate_of_a_default_fit_and_it_survives_saving(tmp_path):
    model = Shift(toys.SPEC)
    model.compile()
    frozen = keras.callbacks.LearningRateScheduler(lambda epoch: 0.0 if epoch else 0.01)
    plateau = keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1, min_delta=1e9)
    losses = model.fit(SEEDS, FUTURES, epochs=3, verbose=0, callbacks=[frozen]).history["loss"]
    assert losses[0] != pytest.approx(losses[1]) == losses[2]
    model.optimizer.learning_rate = 0.01
    model.fit(SEEDS, FUTURES, epochs=3, verbose=0, callbacks=[plateau])
    model.save(tmp_path / "model.keras")
    assert float(spl_tf.load_model(tmp_path / "model.keras").optimizer.learning_rate) == pytest.approx(0.0025)


def test_float16_gets_loss_scaling():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = toys.model("seq2seq")
    finally:
        keras.config.set_dtype_policy("float32")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    losses = model.fit(SEEDS, FUTURES, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("form", ["arrays", "tf.data", "generator"])
def test_nan_given_to_fit_is_refused_before_it_reaches_the_weights(form):
    model, bad = Shift(toys.SPEC), FUTURES.copy()
    model.compile()
    bad[7, 1, 2, 0] = np.nan
    data = {
        "arrays": (SEEDS, bad),
        "tf.data": [tf.data.Dataset.from_tensor_slices((SEEDS, bad)).batch(2)],
        "generator": [((SEEDS[k : k + 1], bad[k : k + 1]) for k in range(8))],
    }
    with pytest.raises(SplError, match="holds NaN"):
        model.fit(*data[form], verbose=0)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_a_layer_that_a_subclass_left_unbuilt_keeps_its_weights(tmp_path):
    model = Shift(toys.SPEC)
    forecast = model(SEEDS)
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(spl_tf.load_model(tmp_path / "model.keras")(SEEDS), forecast)


def test_a_model_of_keypoints_reads_rotations_too_and_skips_lost_points():
    model, window = Drift(toys.SPEC), {"rotations": SEEDS, "root_positions": SEEDS[:, :, 4]}
    points = toys.SPEC.positions(window)
    np.testing.assert_allclose(model(window)["positions"], model(points), atol=1e-5)
    truth = np.array(model(points)) + np.float32([0.3, 0, 0.4])
    truth[:, 0, 1] = np.nan
    model.compile()
    assert model.evaluate(points, truth, verbose=0) == pytest.approx(0.5, rel=1e-4)


def test_noise_and_radius_pass_through_forecast_and_export(tmp_path):
    model = Drift(toys.SPEC)
    seed = {"positions": SEEDS, "seen": np.ones((8, 5, 5), bool), "noise": SEEDS[:, 0, 0]}
    model.compile()
    future = model.forecast(seed, 3)
    drift = seed["noise"].sum(axis=1)[:, None, None]  # The noise moves on by one place for each of the three passes.
    np.testing.assert_allclose(future["positions"][:, 2], SEEDS[:, -1] + drift, atol=1e-5)
    assert future["radius"].shape == (8, 3, 5, 2)
    model.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    for name, values in served.signatures["sample"](**seed, horizon=tf.constant(3)).items():
        np.testing.assert_allclose(values, future[name], atol=1e-6)
    in_numpy = slide(Drift.one_frame, seed, 3, span=1)
    np.testing.assert_allclose(in_numpy["positions"], future["positions"], atol=1e-6)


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
    mixed.compile(run_eagerly=True)
    mixed.fit(SEEDS, FUTURES, verbose=0)
    exact.set_weights(mixed.get_weights())
    gap = np.abs(mixed(SEEDS) - exact(SEEDS)).max()
    assert 0 < gap < 2e-3  # bfloat16 angles would be out by 8e-3.


@pytest.mark.parametrize(
    ("head", "pose_loss", "representation"),
    [("spl", "geodesic", "sixd"), ("independent", "euler", "rotvec"), ("dense", "per_joint", "quat")],
)
def test_heads_and_losses_combine_with_any_backbone(head, pose_loss, representation):
    model = toys.model(
        "srnn", head=head, pose_loss=pose_loss, representation=representation, residual="add", feeding="own", noise=()
    )
    model.compile(run_eagerly=True)
    losses = model.fit(SEEDS, FUTURES, epochs=2, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_the_label_changes_a_sup_forecast():
    model = toys.model("seq2seq_sampling_sup")
    model.compile(run_eagerly=True)
    walk, run = (model.predict({"rotations": SEEDS, "action": np.full(8, k)})["rotations"] for k in (0, 1))
    assert np.abs(walk - run).max() > 1e-4


def test_the_saved_model_runs_without_the_package(tmp_path):
    model = toys.model("rnn_spl")
    model.adapt([(SEEDS, FUTURES)])
    model.compile(run_eagerly=True)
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
        (lambda: toys.model("rnn", toys.SPEC.replace(pose="positions")), "only keypoints"),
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
