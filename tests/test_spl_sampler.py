"""What `spl_sampler` does beyond the contract of every model, which test_zoo.py checks."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from scipy.spatial.transform import Rotation

import spl_tf
from spl_tf.errors import SplError
from spl_tf.geometry import humans
from spl_tf.models.spl_sampler.bones import Bones, Moves
from spl_tf.models.spl_sampler.model import _pace_score

# The root is not the topmost joint, and one joint on the way to a point is not modelled.
BRANCHED = spl_tf.Spec(
    spl_tf.Skeleton(tuple("abcdefg"), (-1, 0, 1, 2, 3, 4, 1), np.random.default_rng(0).normal(size=(7, 3))),
    "-x",
    (1, 2, 4),
    fps=20,
    seed_frames=5,
    horizon=2,
    root=1,
)


@pytest.fixture(scope="module")
def shipped():
    return spl_tf.load_model("spl_sampler_h36m")


def test_the_rotations_put_the_points_where_the_loss_takes_them_to_be():
    body, random = Bones(BRANCHED, None, 4), np.random.default_rng(1)
    last = toys.swings(3, 1, joints=7)
    turns = tf.constant(random.normal(0, 0.5, (3, len(body.joints), 2, 1, 3)), "float32")
    moves = Moves(list(turns), turns[0, 0] - turns[1, 1], list(turns[:, 0]))
    axes, facing = body.axes(tf.constant(last))
    points = body.moved_points([part[:, 0] for part in body.bones(axes)], moves)

    posed = last.repeat(2, axis=1)
    posed[:, :, body.joints] = body.moved_rotations(tf.constant(last), axes, moves)
    to_facing = np.array([[np.broadcast_to(entry, 3) for entry in row] for row in facing])
    expected = np.einsum("ijb,bfpj->ipfb", to_facing, BRANCHED.positions({"rotations": posed})[:, :, 2:])
    np.testing.assert_allclose(body.size * np.array(points)[:, :, :, 0], expected, atol=1e-4)


def test_the_pace_score_is_least_for_draws_as_fast_as_the_truth():
    def points(samples, speed, seed):
        steps = speed * np.random.default_rng(seed).normal(size=(3, 1, 1, samples, 2000))
        return list(tf.constant(np.concatenate([steps, 0 * steps], axis=2), "float32"))

    slow, right, fast = (np.mean(_pace_score(points(4, speed, 0), points(1, 1, 1), 1)) for speed in (0.8, 1, 1.25))
    assert right < min(slow, fast)


def test_it_learns_to_draw_both_of_two_futures():
    keras.utils.set_random_seed(0)
    model = toys.model("spl_sampler", toys.SPEC.replace(fps=2), rest_noise=0.0, learning_rate=0.03)
    seeds, futures = np.zeros((32, 5, 5, 3), "float32"), np.zeros((32, 2, 5, 3), "float32")
    futures[:, :, 3, 2] = np.resize([0.4, -0.4], (32, 1)) * [1, 2]  # The spine bends left or right.
    model.compile(jit_compile=False)
    model.fit(tf.data.Dataset.from_tensors((seeds, futures)).repeat(200), verbose=0)
    noise = np.random.default_rng(0).standard_normal((32, model.noise_size))
    bends = np.asarray(model({"rotations": seeds, "noise": noise})["rotations"])[:, -1, 3, 2]
    assert min(np.mean(abs(bends - bend) < 0.25) for bend in (0.8, -0.8)) > 0.2


def test_the_shipped_model_sees_only_the_protocols_points(shipped):
    """Hands, feet and the root's path are more than the published models are given."""
    seed = {"rotations": 0.5 * toys.swings(1, 25, joints=32), "noise": np.ones((1, shipped.noise_size))}
    other = {**seed, "root_positions": toys.swings(1, 25)[:, :, 0], "rotations": seed["rotations"].copy()}
    other["rotations"][:, :, [3, 4, 8, 9, 15, 19, 27]] *= -1
    for elbow in (18, 26):  # Twisting the forearms moves no point.
        bone = np.array(humans.H36M.offsets[elbow + 1])
        twist = Rotation.from_rotvec(np.linspace(0, 3, 25)[:, None] * bone)
        other["rotations"][0, :, elbow] = (Rotation.from_rotvec(seed["rotations"][0, :, elbow]) * twist).as_rotvec()
    one, two = (shipped.spec.positions({"rotations": np.asarray(shipped(x)["rotations"])}) for x in (seed, other))
    np.testing.assert_allclose(one[:, :, humans.H36M_17], two[:, :, humans.H36M_17], atol=1e-4)


def test_a_clip_gets_futures_that_start_where_it_ends_and_then_part(shipped):
    still = np.repeat(0.3 * toys.swings(1, 1, joints=32)[0], 30, axis=0)
    clip = spl_tf.Motion(humans.H36M, still, np.tile([3.0, 1.0, 2.0], (30, 1)), 50)
    futures = spl_tf.forecast_samples(shipped, clip, n=4)
    moves = np.linalg.norm([future.positions() - clip.positions()[-1] for future in futures], axis=-1)
    assert moves.shape == (4, 100, 32)
    assert moves[:, 0].max() < 0.03
    assert np.ptp(moves[:, -1], axis=0).max() > 0.1
    np.testing.assert_allclose(
        spl_tf.forecast_samples(shipped, clip, n=3)[2].rotations, futures[2].rotations, atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"points": [9]}, "below the root"), ({"points": [0]}, "below the root"), ({"draws": 2}, "at least 3")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(SplError, match=message):
        toys.model("spl_sampler", **options)


def test_noise_of_another_size_is_refused(shipped):
    with pytest.raises(SplError, match=r"shape \(batch, 16\)"):
        shipped.forecast({"rotations": np.zeros((1, 25, 32, 3)), "noise": np.zeros((1, 32))})
