"""What is particular to `fast_spl`. Models are called eagerly, which is quicker than compiling them."""

import keras
import numpy as np
import pytest
import toys
from scipy.spatial.transform import Rotation

import spl_tf
from spl_tf.models.core.perturb import perturb

SEEDS, FUTURES = toys.windows()


def randomised(spec=toys.SPEC):
    model, random = toys.model("fast_spl", spec), np.random.default_rng(0)
    model.set_weights([0.3 * random.normal(size=weight.shape) for weight in model.weights])
    return model


def perturbed_stillness(**amounts):
    spec = toys.SPEC.replace(fps=60, seed_frames=120)
    past, future = keras.ops.zeros((400, 120, 5, 3)), keras.ops.zeros((400, 2, 5, 3))
    return map(np.asarray, perturb(past, future, spec, spec.modelled[1:], keras.random.SeedGenerator(0), **amounts))


def test_the_path_moves_with_the_clip_and_longer_horizons_slide():
    model, turn = randomised(), Rotation.from_rotvec([0, 0, 2.0])
    seed = {"rotations": SEEDS[:1], "root_positions": SEEDS[:1, :, 4]}
    moved = {"rotations": SEEDS[:1].copy(), "root_positions": turn.apply(SEEDS[0, :, 4])[None] + 3}
    moved["rotations"][0, :, 0] = (turn * Rotation.from_rotvec(SEEDS[0, :, 0])).as_rotvec()
    future = {name: np.array(values) for name, values in model.extend(seed, 4).items()}
    path = future["root_positions"][0]
    np.testing.assert_allclose(model.extend(moved, 4)["root_positions"][0], turn.apply(path) + 3, atol=1e-3)
    slid = {key: np.concatenate([seed[key], future[key][:, :2]], 1)[:, 2:] for key in seed}
    np.testing.assert_allclose(model.extend(slid, 2)["root_positions"][0], path[2:], atol=1e-4)


def test_an_excluded_root_keeps_its_rotation():
    future = randomised(toys.SPEC.replace(modelled=(1, 2, 3)))({"rotations": SEEDS, "root_positions": SEEDS[:, :, 4]})
    np.testing.assert_allclose(future["rotations"][:, :, 0], SEEDS[:, [-1, -1], 0], atol=1e-6)


@pytest.mark.parametrize("name", ["fast_spl", "rnn_spl", "srnn"])
def test_a_rig_of_one_joint_learns(name):
    spec = spl_tf.Spec(spl_tf.Skeleton(["head"], [-1], [(0, 0, 0)]), "y", (0,), fps=20, seed_frames=5, horizon=2)
    model = toys.model(name, spec, **{"balance": 1.0} if name == "fast_spl" else {})
    model.compile(run_eagerly=True)
    assert 0 < model.fit(*toys.windows(spec=spec), verbose=0).history["loss"][0] < np.inf
    assert np.isfinite(model(toys.windows(spec=spec)[0])).all()


def test_rest_noise_shifts_a_whole_window_but_not_the_root():
    past, future = perturbed_stillness(rest_noise=0.1)
    np.testing.assert_allclose(future, past[:, :2])
    assert not past[:, :, [0, 4]].any()
    assert past[:, :, 1:4].std() == pytest.approx(0.2 / 3**0.5, rel=0.15)


def test_shake_gives_its_share_of_windows_a_quick_oscillation():
    past, future = perturbed_stillness(shake=0.3)
    shaken = past.any(axis=(1, 2, 3))
    assert shaken.mean() == pytest.approx(0.3, abs=0.07)
    np.testing.assert_array_equal(future.any(axis=(1, 2, 3)), shaken)
    hertz = np.square(np.abs(np.fft.rfft(past[shaken], axis=1))).sum(axis=(2, 3)).argmax(axis=1) / 2
    assert 1 <= hertz.min() < 2.5 and 6 < hertz.max() <= 8


def test_jitter_is_white_noise_on_half_of_the_seeds_and_not_on_the_truth():
    past, future = perturbed_stillness(jitter=0.02)
    deviations = past.std(axis=(1, 2, 3))
    assert (deviations > 0).mean() == pytest.approx(0.5, abs=0.08)
    assert deviations.max() == pytest.approx(0.02, rel=0.1)
    assert np.diff(past, axis=1).std() == pytest.approx(2**0.5 * past.std(), rel=0.05)
    assert not future.any()


def test_balance_weighs_calm_windows_more_than_lively_ones():
    scales = np.float32([0, 0.2, 2])[:, None, None, None]
    seed, future = {"rotations": scales * SEEDS[:1]}, {"rotations": scales * FUTURES[:1] + 0.1}
    losses = []
    for balance in (0.0, 1.0):
        keras.utils.set_random_seed(0)
        model = toys.model("fast_spl", rest_noise=0.0, balance=balance)
        losses.append(model.objective(model.as_seed(seed), model.as_future(future)))
    still, calm, lively = np.divide(losses[1], losses[0])
    assert still == pytest.approx(8, rel=1e-3)
    assert still > calm > 1 > lively
