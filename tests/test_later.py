"""siMLPe, LearnTrajDep, HisRepItself and the ST-Transformer. The last also goes through test_zoo.py."""

import os

import fake_data
import keras
import numpy as np
import pytest
import tensorflow as tf
import toys

import spl_tf
from spl_tf import SplError, rigs, specs
from spl_tf.models import Optimization

# With the legs below the spine, three joints move in the body's frame.
SPEC = toys.SPEC.replace(skeleton=spl_tf.Skeleton(toys.SKELETON.names, (-1, 3, 3, 0, 3), toys.SKELETON.offsets))


def eager(name, spec, **options):
    model = toys.model(name, spec, **options)
    model.run_eagerly = True
    return model


@pytest.mark.parametrize(
    ("name", "spec", "options", "count"),
    [
        ("simlpe", specs.H36M, {}, 137_580),
        ("ltd", specs.H36M, {}, 2_545_015),
        ("hisrep", specs.H36M, {}, 3_415_952),
        ("hisrep", specs.AMASS_MPJPE, {}, 3_203_438),
        ("st_transformer", specs.H36M, {"units": 64, "blocks": 4}, 3_219_997),
        ("st_transformer", specs.AMASS, {"blocks": 1}, 18_256_647 - 7 * 2_277_504),  # Eight would only take longer.
    ],
)
def test_parameter_counts_are_the_published_ones(name, spec, options, count):
    assert sum(np.prod(w.shape) for w in spl_tf.create_model(name, spec, **options).trainable_weights) == count


def test_the_released_weights_of_simlpe_get_the_published_scores():
    if "SPL_TF_SIMLPE" not in os.environ:
        pytest.skip("SPL_TF_SIMLPE is not set")
    data, released = spl_tf.load_dataset("h36m", fake_data.real("h36m")), np.load(os.environ["SPL_TF_SIMLPE"])
    model = spl_tf.create_model("simlpe", data.spec)
    linear = {"motion_fc_in": model.first, "motion_fc_out": model.last}
    for index, (mixer, norm) in enumerate(zip(model.mixers, model.norms)):
        block = f"motion_transformer.transformer.{index}"
        linear[f"{block}.fc0.fc"] = mixer
        norm.set_weights([released[f"{block}.norm0.{name}"].ravel() for name in ("alpha", "beta")])
    for name, layer in linear.items():
        layer.set_weights([released[f"{name}.weight"].T, released[f"{name}.bias"].reshape(layer.bias.shape)])
    scores = spl_tf.evaluate(model, data, "h36m_mpjpe", batch_size=64).metrics["mpjpe"]["mean"]
    np.testing.assert_allclose(scores, [9.60, 21.70, 46.38, 57.38, 76.08, 90.10, 101.55, 109.23], atol=0.1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("simlpe", {"head": "spl"}), ("ltd", {"head": "sparse_spl"}), ("hisrep", {"observed": 2})],
)
def test_a_model_of_positions_learns_is_saved_and_forecasts_in_the_world(name, options, tmp_path):
    keras.utils.set_random_seed(0)
    model, (seeds, futures) = eager(name, SPEC, **options), toys.windows()
    with tf.GradientTape() as tape:
        loss = model.objective(model.as_seed(seeds), model.as_future(futures))
    assert loss.shape == (8,)
    for weight, gradient in zip(model.trainable_weights, tape.gradient(loss, model.trainable_weights)):
        assert gradient is not None and np.isfinite(tf.convert_to_tensor(gradient)).all(), weight.path

    model.set_weights([weight + 0.1 for weight in model.get_weights()])  # siMLPe starts by standing still.
    path = np.arange(5.0)[:, None] * np.ones((8, 5, 3))
    forecast = model.forecast({"rotations": seeds, "root_positions": path}, 5)
    body = forecast["body_positions"]
    assert np.abs(body - SPEC.body_positions(seeds[:, -1:])).max() > 1e-4
    turned = np.einsum("bdc,btjc->btjd", spl_tf.geometry.rotvec_to_rotmat(seeds[:, -1, 0]), body)
    np.testing.assert_allclose(forecast["positions"], turned + np.arange(5.0, 10)[:, None, None], atol=1e-4)

    model.save(tmp_path / "model.keras")
    reloaded = spl_tf.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(reloaded(seeds[3:4])[0], turned[3, :2], atol=1e-4)


def test_simlpe_fits_arrays_of_rotations():
    keras.utils.set_random_seed(0)
    model, (seeds, futures) = toys.model("simlpe", SPEC, learning_rate=0.01), toys.windows()
    held = np.linalg.norm(np.subtract(*(SPEC.body_positions(r) for r in (futures, seeds[:, -1:]))), axis=-1)

    def error():
        return np.mean(model.error(model.as_future(futures), model({"rotations": seeds})))

    assert error() == pytest.approx(held[..., [1, 2, 4]].mean(), rel=1e-3)
    model.fit(tf.data.Dataset.from_tensors((seeds, futures)).repeat(40), verbose=0)
    assert error() < 0.7 * held[..., [1, 2, 4]].mean()


def test_each_protocol_of_positions_scores_untrained_simlpe_as_zero_velocity(walkers):
    model = eager("simlpe", walkers.spec)
    for protocol in ("default", "world"):
        report = spl_tf.evaluate(model, walkers, protocol)
        for metric in {"position", "pose", "root"} & set(report.zero_velocity):
            assert report.metrics[metric]["mean"] == pytest.approx(report.zero_velocity[metric]["mean"], rel=1e-3)
    with pytest.raises(SplError, match="cannot continue a clip"):
        spl_tf.Stream(model)


def test_positions_move_to_other_bones_as_the_rotations_would():
    longer = np.array(SPEC.skeleton.offsets) * np.array([1, 1.2, 0.7, 2, 1])[:, None]
    other = SPEC.replace(skeleton=spl_tf.Skeleton(SPEC.skeleton.names, SPEC.skeleton.parents, longer))
    window = {"rotations": toys.swings(2, 4), "root_positions": toys.swings(2, 4, seed=1)[:, :, 0]}
    ours, theirs = SPEC.positions(window), other.positions(window | {"root_positions": 2 * window["root_positions"]})
    moved = rigs.bones.move_like(SPEC.skeleton.parents, theirs[:, :1], ours[:, :1], ours, scale=2)
    np.testing.assert_allclose(moved, theirs, atol=1e-5)


def test_on_keypoints_a_lost_point_is_neither_read_nor_learnt():
    model, (seeds, futures) = eager("simlpe", SPEC.replace(pose="positions")), toys.windows(2)
    seeds[0, -1, 1] = futures[:, :, 2] = np.nan
    forecast = model.predict(seeds)
    np.testing.assert_allclose(forecast[0, 0, 1] - forecast[0, 0, 0], seeds[0, -2, 1] - seeds[0, -1, 0], atol=1e-5)
    loss = model.objective(model.as_seed(seeds), model.as_future(futures))
    seen = np.isfinite(futures[..., 0])
    elsewhere = model.as_future({"positions": np.nan_to_num(futures, nan=9), "seen": seen})
    np.testing.assert_allclose(model.objective(model.as_seed(seeds), elsewhere), loss)
    assert np.all(loss > 0)


def test_the_transformer_takes_spl_and_relative_positions():
    model, (seeds, futures) = eager("st_transformer", SPEC, head="spl", relative=True), toys.windows(2)
    assert model.output_layer.per_joint_context
    with tf.GradientTape() as tape:
        loss = model.objective(model.as_seed(seeds), model.as_future(futures))
    keys, values = (np.abs(tf.convert_to_tensor(g)).max(axis=1) for g in tape.gradient(loss, model.backbone.tables))
    assert keys[45:51].all() and values[45:51].all()
    assert not keys[51:].any() and not values[51:].any()  # No frame attends to a later one.


@pytest.mark.parametrize(
    ("schedule", "steps", "rates"),
    [("drop", 40_000, {29_999: 3, 30_001: 0.1}), ("inverse_sqrt", 90_000, {4_999: 1.5, 9_999: 3, 39_999: 1.5})],
)
def test_the_published_schedules(schedule, steps, rates):
    optimizer = Optimization(learning_rate=3.0, schedule=schedule).optimizer(steps)
    for step, rate in rates.items():
        optimizer.iterations.assign(step)
        assert float(optimizer.learning_rate) == pytest.approx(rate, rel=1e-4)
