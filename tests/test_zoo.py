"""Every name, through the whole contract."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from scipy.spatial.transform import Rotation

import spl_tf
from spl_tf import specs
from spl_tf.models.recurrent.srnn import body_parts

# These have no rig or write no rotations, and have tests of their own.
NAMES = [name for name in spl_tf.list_models() if name not in ("any_spl", "simlpe", "ltd", "hisrep")]


def turned(rotations, turn):
    result = rotations.copy()
    root = rotations[:, :, 0]
    result[:, :, 0] = (turn * Rotation.from_rotvec(root.reshape(-1, 3))).as_rotvec().reshape(root.shape)
    return result


def assert_same_rotations(a, b):
    a, b = (Rotation.from_rotvec(np.reshape(r, (-1, 3))) for r in (a, b))
    assert (a * b.inv()).magnitude().max() < 2e-4


def labelled(seeds, futures):
    inputs = {"rotations": seeds, "root_positions": seeds[:, :, 4], "action": np.arange(len(seeds)) % 2}
    return inputs, {"rotations": futures, "root_positions": futures[:, :, 4]}


@pytest.mark.parametrize("name", NAMES)
def test_contract(name, tmp_path):
    """Run eagerly, since tracing would take most of the time. The next test compiles each kind of loop."""
    keras.utils.set_random_seed(0)
    model, (seeds, futures) = toys.model(name), toys.windows()
    model.compile(run_eagerly=True)
    model.adapt([(seeds, futures)])
    inputs, targets = labelled(seeds, futures)
    with tf.GradientTape() as tape:
        loss = model.objective(model.as_seed(inputs), model.as_future(targets))
    assert loss.shape == (8,)
    for weight, gradient in zip(model.trainable_weights, tape.gradient(loss, model.trainable_weights)):
        assert 0 < np.abs(tf.convert_to_tensor(gradient)).max() < np.inf, weight.path

    equivalent, turn = seeds.copy(), Rotation.from_rotvec([0, 2.9, 0])
    equivalent[:, ::2] *= 1 - 2 * np.pi / np.linalg.norm(seeds[:, ::2], axis=-1, keepdims=True)
    forecast, same, aside = np.split(model.predict(np.concatenate([seeds, equivalent, turned(seeds, turn)])), 3)
    assert forecast.shape == futures.shape
    np.testing.assert_array_equal(forecast[:, :, 4], seeds[:, [-1, -1], 4])  # The tail is not modelled.
    np.testing.assert_allclose(same, forecast, atol=2e-4)
    assert_same_rotations(aside, turned(forecast, turn))

    model.save(tmp_path / "model.keras")
    reloaded = spl_tf.load_model(tmp_path / "model.keras")
    assert reloaded.spec == model.spec
    longer = reloaded.forecast(seeds[3:4], 5)
    assert longer.shape == (1, 5, 5, 3)
    np.testing.assert_allclose(longer[0, :2], forecast[3], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fast_spl", {"shake": 0.5, "jitter": 0.01, "balance": 1.0}),
        ("rnn_spl", {"noise": ((0, 0.01),)}),
        ("quaternet", {"layers": 1, "dropout": 0.1}),
        ("aged", {"uses_action": True}),
    ],
)
def test_each_kind_of_loop_learns_and_forecasts_under_xla(name, options):
    keras.utils.set_random_seed(0)
    model, (inputs, targets) = toys.model(name, weight_decay=0.0, **options), labelled(*toys.windows())
    model.adapt([(inputs, targets)])
    before = model.error(targets, model(inputs))
    model.compile(jit_compile=True)
    model.fit(tf.data.Dataset.from_tensors((inputs, targets)).repeat(40), verbose=0)
    forecast = model.predict(inputs)
    assert np.mean(model.error(targets, forecast)) < np.mean(before)
    np.testing.assert_allclose(forecast["rotations"], model(inputs)["rotations"], atol=1e-5)


def test_an_export_takes_the_label_and_leaves_the_discriminators_behind(tmp_path):
    model = toys.model("aged", toys.SPEC.replace(modelled=(1, 2)), uses_action=True)
    inputs = {"rotations": toys.windows()[0], "action": np.arange(8, dtype="int32") % 2}
    model.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    found = served.signatures["forecast"](**inputs, horizon=tf.constant(2))
    np.testing.assert_allclose(found["rotations"], model(inputs)["rotations"], atol=1e-5)
    assert len(served.weights) < len(model.weights) - len(model.fidelity.weights) - len(model.continuity.weights)


@pytest.mark.parametrize(
    ("name", "count"),
    [("rnn", 6_395_527), ("rnn_spl", 6_295_303), ("seq2seq", 4_428_845), ("seq2seq_sampling_spl", 5_376_557)],
)
def test_parameter_counts_are_the_papers(name, count):
    assert sum(np.prod(w.shape) for w in spl_tf.create_model(name, specs.AMASS).trainable_weights) == count


def test_the_body_graph_of_a_human_has_a_torso_two_legs_and_two_arms():
    torso, (legs, arms) = body_parts(specs.H36M.modelled_parents)
    names = [specs.H36M.skeleton.names[joint] for joint in specs.H36M.modelled]
    assert [names[joint] for joint in torso] == ["Hips", "Spine", "Spine1", "Neck", "Head"]
    assert [names[limb[0]] for limb in legs + arms] == ["RightUpLeg", "LeftUpLeg", "LeftShoulder", "RightShoulder"]


def test_the_adversarial_gradient_reaches_the_predictor_reversed_and_weighted():
    model = toys.model("aged")
    window, predicted = tf.random.stateless_normal((7, 3, 12), (0, 0)), tf.random.stateless_normal((2, 3, 12), (0, 1))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(predicted)
        ours = model.extra_loss(window, predicted)
        plain = model.fidelity.cross_entropy(window[5:], predicted)
        plain = (plain + model.continuity.cross_entropy(window[5:], predicted, window[:5])) / 2
    np.testing.assert_allclose(tape.gradient(ours, predicted), -0.6 * tape.gradient(plain, predicted), atol=1e-6)


@pytest.mark.parametrize("name", ["seq2seq_sampling_spl", "srnn"])
def test_the_compiled_loop_has_the_gradient_of_the_unrolled_one(name):
    model = toys.model(name, feeding="own", noise=())
    seed, future = ({"rotations": tf.constant(part)} for part in toys.windows(spec=toys.SPEC.replace(horizon=4)))

    def gradients():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model.objective(seed, future))
        return list(map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights)))

    for looped, unrolled in zip(tf.function(gradients, jit_compile=True, autograph=False)(), gradients(), strict=True):
        np.testing.assert_allclose(looped, unrolled, atol=1e-5, rtol=1e-3)


def test_scheduled_sampling_runs_from_teacher_forcing_to_free_running():
    seed, future = ({"rotations": tf.constant(part)} for part in toys.windows())
    scheduled, forced, free = (toys.model("quaternet", feeding=mode) for mode in ("scheduled", "truth", "own"))
    for other, steps in ((forced, 0), (free, 1e6)):
        other.set_weights(scheduled.get_weights())
        scheduled.steps_done.assign(steps)
        np.testing.assert_allclose(scheduled.objective(seed, future), other.objective(seed, future), atol=1e-6)
    assert not np.allclose(forced.objective(seed, future), free.objective(seed, future))


def test_constant_velocity_continues_a_steady_turn():
    steady = 0.05 * np.arange(7)[None, :, None, None] * np.ones((1, 7, 5, 3))
    forecast = toys.model("constant_velocity", damping_ms=1e9).predict(steady[:, :5])
    np.testing.assert_allclose(forecast[:, :, :4], steady[:, 5:, :4], atol=1e-5)


@pytest.mark.parametrize(("name", "speed"), [("zero_velocity", 0), ("constant_velocity", 1)])
def test_the_baselines_go_on_from_where_a_keypoint_was_last_seen(name, speed):
    steady = np.arange(5.0)[None, :, None, None] * np.ones((1, 5, 5, 3))
    steady[0, 4, 1] = steady[0, 3, 2] = steady[0, :4, 3] = np.nan
    model = toys.model(name, toys.SPEC.replace(pose="positions"), **{"damping_ms": 1e9} if speed else {})
    expected = np.array([4, 3, 4, 4, 4]) + speed * 2 * np.array([1, 1, 1, 0, 1])
    np.testing.assert_allclose(model(steady)[0, 1, :, 0], expected, atol=1e-5)
