import json
import os
from pathlib import Path

import fake_data
import numpy as np
import pytest
import toys
from scipy.spatial.transform import Rotation

import spl_tf
from spl_tf import specs
from spl_tf.datasets import Dataset, store
from spl_tf.errors import SplError
from spl_tf.evaluation import metrics, protocol_windows


def hold(seeds):
    return seeds[:, -1:]


def packed(folder, name, spec, fps, protocol, clips):
    store.pack(store.Description(name, spec, fps, protocol), clips, folder)
    return Dataset(folder)


@pytest.fixture(scope="module")
def h36m(tmp_path_factory):
    takes = [(index, action, take) for index, action in enumerate(specs.H36M.actions) for take in (1, 2)]
    clips = [
        store.Recording(f"S5/{action}_{take}", "test", rotations, np.arange(400.0)[:, None] * np.ones(3), 50, index)
        for (index, action, take), rotations in zip(takes, toys.swings(30, 400, joints=32))
    ]
    return packed(tmp_path_factory.mktemp("h36m") / "data", "h36m", specs.H36M, 50, "h36m_euler", clips)


def test_the_amass_metrics_equal_those_of_the_papers_code():
    n, t, j, c = np.ogrid[:4, :24, :22, :3]
    true = 0.5 * np.sin(0.11 * t + 0.7 * j + 1.3 * c + 2.1 * n)
    scores = metrics.amass_metrics(true, true + 0.005 * (t + 1) * np.cos(0.9 * j + 0.4 * c + 1.7 * n))
    expected = {
        "euler": [0.5339, 1.9783, 4.3156, 7.5451],
        "joint_angle": [0.0951, 0.3602, 0.7967, 1.3887],
        "positional": [0.0572, 0.2209, 0.4990, 0.8874],
        "pck_auc": [0.9328, 0.9018, 0.9040, 0.8716],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(scores[name].mean(axis=0), values, atol=1e-4)
    assert all(np.isnan(values).all() for values in metrics.amass_metrics(true, true * np.nan).values())


def test_the_euler_error_skips_the_root_and_channels_that_stand_still():
    true, predicted = toys.swings(2, 10, joints=3), toys.swings(2, 10, seed=1, joints=3)
    true[:, :, 2] = 0.3
    a, b = (Rotation.from_rotvec(r[:, :, 1].reshape(-1, 3)).as_euler("xyz") for r in (true, predicted))
    np.testing.assert_allclose(metrics.h36m_euler(true, predicted).ravel(), np.linalg.norm(a - b, axis=-1), atol=1e-6)


def test_human36m_windows_are_the_customary_draws(h36m):
    random = np.random.RandomState(1234567890)
    draws = [random.randint(16, 200 - 150) for _ in range(8)]
    _, future = protocol_windows(h36m).cut()
    np.testing.assert_array_equal(future["root_positions"][:, 0, 0], 2 * (np.tile(draws, 15) + 50))


def test_a_model_a_function_and_any_batch_size_give_the_same_scores(h36m):
    report = spl_tf.evaluate(spl_tf.create_model("zero_velocity", specs.H36M), h36m)
    assert (report.windows, report.horizons_ms, len(report.metrics["euler"])) == (120, [80, 160, 320, 400], 16)
    assert "zero-velocity" in str(report)

    def matrices(seeds):
        return 2 * spl_tf.geometry.rotvec_to_rotmat(hold(seeds))

    for scores in (report.zero_velocity, *(spl_tf.evaluate(f, h36m, batch_size=7).metrics for f in (hold, matrices))):
        np.testing.assert_allclose(list(scores["euler"].values()), list(report.metrics["euler"].values()), atol=1e-5)


def test_a_position_model_is_scored_by_the_position_protocols_only(h36m):
    def positions(seeds):
        return np.repeat(specs.H36M.body_positions(hold(seeds)), 25, axis=1)

    report = spl_tf.evaluate(positions, h36m, "h36m_mpjpe", returns="positions")
    assert report.windows == 3840
    np.testing.assert_allclose(report.metrics["mpjpe"]["mean"], report.zero_velocity["mpjpe"]["mean"], rtol=1e-5)
    with pytest.raises(SplError, match="cannot score joint positions"):
        spl_tf.evaluate(positions, h36m, returns="positions")


def test_the_amass_protocols_cut_the_published_windows(tmp_path):
    def clip(name, frames, rate):
        return store.Recording(name, "test", np.zeros((frames, 22, 3)), np.arange(frames)[:, None] * np.ones(3), rate)

    clips = [clip("a", 300, 120), clip("b", 179, 100)]
    data = packed(tmp_path / "data", "amass", specs.AMASS, 60, "amass", clips)
    report = spl_tf.evaluate(hold, data)
    assert (report.windows, list(report.left_out)) == (2, ["b"])
    rows = protocol_windows(data, "amass_mpjpe").cut()[0]["root_positions"][:, :2, 0]
    np.testing.assert_allclose(rows, [[10 * k, 10 * k + 2] for k in range(16)] + [[0, 2.4]], atol=1e-5)
    assert spl_tf.evaluate(hold, data, "amass_mpjpe").horizons_ms[-1] == 1000


def test_the_default_protocol_measures_degrees_and_millimetres(tmp_path):
    rotations = np.zeros((14, 5, 3))
    rotations[10:, 3, 0] = np.pi / 2  # The spine bends just after the seed, and takes the tail with it.
    data = toys.dataset(tmp_path / "data", [store.Recording("bow", "test", rotations, np.zeros((14, 3)), 40)])
    scores = spl_tf.evaluate(hold, data).metrics
    assert scores["angle"]["mean"] == pytest.approx([90 / 3], abs=1e-3)
    assert scores["position"]["mean"] == pytest.approx([1000 * 2**0.5 * np.hypot(0.3, 0.1) / 5], abs=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lambda seeds: hold(seeds) * np.nan, "NaN"),
        (lambda: lambda seeds: seeds[:, :, :21], r"must return shape \(120, 10, 32, 3\)"),
        (lambda: spl_tf.create_model("zero_velocity", specs.AMASS), "is another"),
        (lambda: spl_tf.create_model("zero_velocity", specs.H36M.replace(fps=50)), "runs at 50 Hz"),
    ],
)
def test_what_has_no_true_score_is_refused(h36m, make, message):
    with pytest.raises(SplError, match=message):
        spl_tf.evaluate(make(), h36m)


def test_zero_velocity_has_its_published_scores_on_human36m():
    data = spl_tf.load_dataset("h36m", fake_data.real("h36m"))
    euler = spl_tf.evaluate(hold, data).metrics["euler"]
    np.testing.assert_allclose(
        [euler["walking"], euler["eating"]], [[0.39, 0.68, 0.99, 1.15], [0.27, 0.48, 0.73, 0.86]], atol=0.005
    )
    assert spl_tf.evaluate(hold, data, "h36m_mpjpe").metrics["mpjpe"]["mean"][3] == pytest.approx(88.23, abs=0.05)


def test_amass_mpjpe_is_measured_on_the_published_skeleton():
    if "SPL_TF_EXPECTED" not in os.environ:
        pytest.skip("Set SPL_TF_EXPECTED to run this.")
    expected = json.loads((Path(os.environ["SPL_TF_EXPECTED"]) / "amass_mpjpe.json").read_text(encoding="utf-8"))
    data = spl_tf.load_dataset("amass", fake_data.real("smpl"))
    report = spl_tf.evaluate(lambda seeds: hold(seeds).repeat(25, axis=1), data, "amass_mpjpe", "all")
    assert report.windows == expected["windows"]
    np.testing.assert_allclose(report.metrics["mpjpe"]["mean"], expected["zero_velocity"], atol=0.05)


class Stroller(toys.RigFree):
    """A model with a rig, which walks one metre a second along x, whatever it is shown."""

    predictor = property()  # Reading it fails, as it does on any model that has a rig.

    def forecast(self, seed, horizon, batch_size=256):
        path = seed["root_positions"][:, -1:] + np.arange(1, horizon + 1)[:, None] * [1 / 20, 0, 0]
        return {"rotations": super().forecast(seed, horizon)["rotations"], "root_positions": path}


def test_the_data_may_be_in_another_unit_than_the_model(tmp_path):
    rig = spl_tf.Skeleton(toys.SKELETON.names, toys.SKELETON.parents, 100 * np.array(toys.SKELETON.offsets), "")
    clip = store.Recording("walk", "test", np.zeros((14, 5, 3)), np.arange(14)[:, None] * [2.5, 0, 0], 40)
    data = packed(tmp_path / "data", "toy", toys.SPEC.replace(skeleton=rig), 40, "default", [clip])
    assert spl_tf.evaluate(Stroller(toys.SPEC), data).metrics["root_position"]["mean"] == pytest.approx([0], abs=1e-4)


def test_clips_that_the_model_was_trained_on_are_left_out_or_it_is_refused(tmp_path):
    takes = np.random.default_rng(0).normal(0, 0.03, (2, 400, 5, 3)).cumsum(axis=1)

    def data(name, **splits):
        clips = [store.Recording(clip, splits[clip], take, np.zeros((400, 3)), 40) for clip, take in zip("ab", takes)]
        return toys.dataset(tmp_path / name, clips)

    model, first = Stroller(toys.SPEC), data("first", a="train", b="test")
    model.trained_on = first.fingerprints("train")
    fair, report = spl_tf.evaluate(model, first), spl_tf.evaluate(model, data("again", a="test", b="test"))
    assert (report.metrics, fair.left_out) == (fair.metrics, {})
    assert "Left out a: the model was trained on it" in str(report)
    assert spl_tf.evaluate(model, first, split="train").windows == fair.windows
    with pytest.raises(SplError, match="trained on 1 of the 1 clips"):
        spl_tf.evaluate(model, data("swapped", a="test", b="train"))
