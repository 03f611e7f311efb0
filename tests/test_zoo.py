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


def turned(rotations, turn):
    result = rotations.copy()
    root = rotations[:, :, 0]
    result[:, :, 0] = (turn * Rotation.from_rotvec(root.reshape(-1, 3))).as_rotvec().reshape(root.shape)
    return result


def assert_same_rotations(a, b):
    a, b = (Rotation.from_rotvec(np.reshape(r, (-1, 3))) for r in (a, b))
    assert (a * b.inv()).magnitude().max() < 2e-4


@pytest.mark.filterwarnings("ignore:The model does not have any trainable weights")
@pytest.mark.parametrize("name", spl_tf.list_models())
def test_contract(name, tmp_path):
    keras.utils.set_random_seed(0)
    model, (seeds, futures) = toys.model(name), toys.windows()
    inputs = {"rotations": seeds, "root_positions": seeds[:, :, 4], "action": np.arange(8) % 2}
    for xla in (True, False):
        before = [weight.numpy() for weight in model.trainable_weights]
        model.compile(jit_compile=xla)
        history = model.fit(inputs, {"rotations": futures, "root_positions": futures[:, :, 4]}, epochs=2, verbose=0)
        assert np.isfinite(history.history["loss"]).all()
        assert all((weight.numpy() != old).any() for weight, old in zip(model.trainable_weights, before))

    forecast = model.predict(seeds)
    assert forecast.shape == futures.shape
    np.testing.assert_array_equal(forecast[:, :, 4], seeds[:, [-1, -1], 4])  # The tail is not modelled.
    np.testing.assert_allclose(model.predict(seeds[[3] * 8])[0], forecast[3], atol=1e-5)
    equivalent = seeds.copy()
    equivalent[:, ::2] *= 1 - 2 * np.pi / np.linalg.norm(seeds[:, ::2], axis=-1, keepdims=True)
    np.testing.assert_allclose(model.predict(equivalent), forecast, atol=2e-4)
    turn = Rotation.from_rotvec([0, 2.9, 0])
    assert_same_rotations(model.predict(turned(seeds, turn)), turned(forecast, turn))

    model.save(tmp_path / "model.keras")
    reloaded = spl_tf.load_model(tmp_path / "model.keras")
    assert reloaded.spec == model.spec
    reloaded.jit_compile = True
    longer = reloaded.forecast(seeds, 5)
    assert longer.shape == (8, 5, 5, 3)
    np.testing.assert_allclose(longer[:, :2], forecast, atol=1e-5)

    model.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    for batch in (1, 8):
        result = served.signatures["serving_default"](rotations=tf.constant(seeds[:batch]))
        np.testing.assert_allclose(result["rotations"], forecast[:batch], atol=1e-5)
    if name == "aged":  # Its discriminators stay behind.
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
