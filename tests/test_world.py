"""The `world` and `h36m_stochastic` protocols, on motion whose scores can be worked out by hand."""

import dataclasses

import fake_data
import numpy as np
import pytest
import toys

import spl_tf
from spl_tf import SplError, specs
from spl_tf.datasets import Dataset, store
from spl_tf.evaluation import protocol_windows
from spl_tf.geometry import humans

SECONDS = np.arange(161) / 40
LEADS = np.array([0.1, 0.2, 0.4, 0.6, 1.0])


def hold(seeds):
    return seeds[:, -1:]


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    """A rigid body that turns at 1 rad/s, and gathers speed upward at 2 m/s/s."""
    rotations, path = np.zeros((161, 5, 3)), SECONDS[:, None] ** 2 * [0, 1, 0]
    rotations[:, 0, 1] = SECONDS - 2
    return toys.dataset(
        tmp_path_factory.mktemp("world") / "data", [store.Recording("turn", "test", rotations, path, 40)]
    )


def test_the_world_protocol_counts_turning_the_path_and_the_slowest_joint(turning):
    report = spl_tf.evaluate(hold, turning, "world")
    scores = {name: values["mean"] for name, values in report.metrics.items()}
    assert (report.windows, report.horizons_ms) == (3, [100, 200, 400, 600, 1000])
    np.testing.assert_allclose(scores["pose"], np.mean([200, 200, 0, 100]) * 2 * np.sin(LEADS / 2), rtol=1e-3)
    np.testing.assert_allclose(scores["root"], 1000 * LEADS * (LEADS + 0.1), rtol=1e-3)
    np.testing.assert_allclose(scores["slide"], 1000 * (2 * 2.35 - 0.1), rtol=1e-3)
    np.testing.assert_allclose(scores["true_slide"], 1000 * (2 * 2.35 + LEADS), rtol=1e-3)
    assert report.shares["pose"] == report.shares["root"] == pytest.approx([1] * 5)
    assert "true slide" in str(report)


def test_a_functions_root_positions_are_scored(turning):
    def accelerate(seed):
        path, steps = seed["root_positions"][..., None, :], np.arange(1, 21)[:, None]
        speed, push = path[:, -1] - path[:, -2], path[:, -1] - 2 * path[:, -2] + path[:, -3]
        future = path[:, -1] + steps * speed + steps * (steps + 1) / 2 * push
        return {"rotations": hold(seed["rotations"]).repeat(20, axis=1), "root_positions": future}

    assert max(spl_tf.evaluate(accelerate, turning, "world", with_root=True).shares["root"]) < 0.01
    report = spl_tf.evaluate(accelerate, turning, "default", with_root=True)
    assert report.metrics["root_position"]["mean"][0] < 0.01 * report.zero_velocity["root_position"]["mean"][0]


def test_a_model_without_a_rig_is_bound_and_its_radius_is_judged(turning):
    model = toys.RigFree()
    scores = {name: values["mean"] for name, values in spl_tf.evaluate(model, turning, "world").metrics.items()}
    assert (model.seeds[0][0].skeleton, model.seeds[0][0].seed_frames) == (toys.SKELETON, 40)
    np.testing.assert_allclose(scores["radius"], 200 * LEADS, rtol=1e-4)
    assert (scores["coverage"][0], scores["coverage"][-1]) == (pytest.approx(3 / 5), 0)  # The legs swing too far.
    on_axis = 1000 * 0.1 * 0.15
    assert scores["fixed_radius"][0] == pytest.approx(np.hypot(on_axis, [0, 20, 20, 0, 10]).mean(), rel=1e-2)


def test_a_tracker_spoils_the_models_seeds_alone_and_the_same_way_in_any_batch(turning):
    clean, spoilt = toys.RigFree(), toys.RigFree()
    first = spl_tf.evaluate(clean, turning, "world", points=["hips", "left", "tail"])
    options = {"points": ["hips", "left", "tail"], "noise_mm": 20, "lost": 0.2}
    report = spl_tf.evaluate(spoilt, turning, "world", **options)
    (spec, seed), (_, exact) = spoilt.seeds[0], clean.seeds[0]
    assert (spec.pose, spec.skeleton.parents) == ("positions", (-1, 0, 0))
    assert seed["seen"].mean() == pytest.approx(0.8, abs=0.06)
    assert (seed["positions"] - exact["positions"])[seed["seen"]].std() == pytest.approx(0.02, rel=0.1)
    assert first.shares["pose"] == pytest.approx([1] * 5, rel=1e-3) and report.shares["pose"][0] > 1.5
    assert report.zero_velocity == first.zero_velocity
    assert spl_tf.evaluate(spoilt, turning, "world", batch_size=1, **options).metrics == report.metrics
    with pytest.raises(SplError, match="must include the root, hips"):
        spl_tf.evaluate(clean, turning, "world", points=["left"])


def test_keypoints_score_as_their_rig_does_and_unseen_truth_is_passed_over(turning, tmp_path):
    frames = turning.frames[None]
    points = toys.SPEC.positions({"rotations": frames[:, :, :-1], "root_positions": frames[:, :, -1]})[0]
    points[100:, 1] = np.nan  # One leg, from half a second after the first seed.
    spec = toys.SPEC.replace(pose="positions")
    clip = store.Recording("turn", "test", points, points[:, 0], 40)
    store.pack(store.Description("toy", spec, 40), [clip], tmp_path / "data")
    report, rig = (spl_tf.evaluate(toys.RigFree(), data, "world") for data in (Dataset(tmp_path / "data"), turning))
    np.testing.assert_allclose(report.zero_velocity["root"]["mean"], rig.zero_velocity["root"]["mean"], rtol=1e-3)
    assert report.metrics["pose"]["mean"][-1] == pytest.approx(np.mean([200, 0, 100]) * 2 * np.sin(0.5), rel=1e-3)
    assert spl_tf.evaluate(lambda seeds: np.zeros((3, 20, 5, 3)), Dataset(tmp_path / "data")).protocol == "world"
    with pytest.raises(SplError, match="needs rotations"):
        spl_tf.evaluate(hold, Dataset(tmp_path / "data"), "amass")


def test_a_stated_unit_is_reported_in_millimetres(turning, tmp_path):
    spec = toys.SPEC.replace(skeleton=dataclasses.replace(toys.SKELETON, unit="cm"))
    clip = store.Recording("turn", "test", turning.frames[:, :-1], 100 * turning.frames[:, -1], 40)
    store.pack(store.Description("toy", spec, 40), [clip], tmp_path / "data")
    in_cm, in_metres = (spl_tf.evaluate(hold, data, "world") for data in (Dataset(tmp_path / "data"), turning))
    np.testing.assert_allclose(in_cm.metrics["root"]["mean"], in_metres.metrics["root"]["mean"], rtol=1e-3)


def test_windows_with_a_glitch_are_counted(tmp_path):
    clip = store.Recording("jump", "test", toys.swings(1, 161)[0], np.zeros((161, 3)), 40, glitches=(5,))
    report = spl_tf.evaluate(hold, toys.dataset(tmp_path / "data", [clip]), "world")
    assert (report.windows, report.glitched_windows) == (2, 1)
    assert "glitch in them: 1." in str(report) and "root" not in report.shares


@pytest.fixture(scope="module")
def h36m(tmp_path_factory):
    """Two windows a clip. The stored splits are the other protocols'."""
    names = {"S9/walking_1": "train", "S11/walking_1": "validation", "S11/directions_2": "validation"}
    clips = [
        store.Recording(name, split, rotations, np.zeros((151, 3)), 50, 0)
        for (name, split), rotations in zip({**names, "S5/walking_1": "test"}.items(), toys.swings(4, 151, joints=32))
    ]
    folder = tmp_path_factory.mktemp("stochastic") / "data"
    store.pack(store.Description("h36m", specs.H36M, 50, "h36m_euler"), clips, folder)
    return Dataset(folder)


def test_sampled_futures_get_the_published_metrics(h36m):
    bodies = [spl_tf.Skeleton(humans.H36M.names, humans.H36M.parents, humans.h36m_offsets(s)) for s in ("S11", "S9")]
    future = protocol_windows(h36m, "h36m_stochastic").cut()[1]
    true = np.stack([specs.H36M.replace(skeleton=bodies[k // 2]).positions(future)[k] for k in range(4)])
    samples = true[:, None, :, humans.H36M_17].repeat(50, axis=1)
    shifts = 0.1 + 0.01 * np.arange(50)
    samples[:, :, :, 5, 0] += shifts[:, None]

    def sample(seeds):
        assert seeds.shape == (4, 25, 17, 3)
        return samples

    report = spl_tf.evaluate(sample, h36m, "h36m_stochastic", returns="positions")
    scores = {name: values["mean"][0] for name, values in report.metrics.items()}
    apart = np.abs(shifts - shifts[:, None]).sum() / (50 * 49)
    assert (report.windows, report.horizons_ms) == (4, [2000])
    assert [scores[name] for name in ("ade", "fde", "apd", "energy")] == pytest.approx(
        [0.1, 0.1, 10 * apart, shifts.mean() - apart / 2], rel=1e-3
    )
    assert scores["mmade"] >= scores["ade"] - 1e-4 and scores["cmd"] < report.zero_velocity["cmd"]["mean"][0] / 2
    with pytest.raises(SplError, match="scores 50 samples, but got 100"):
        spl_tf.evaluate(lambda seeds: samples.repeat(2, axis=1), h36m, "h36m_stochastic", returns="positions")


def test_a_sampling_model_gets_noise_and_must_not_know_the_test_subjects(h36m):
    model = toys.RigFree()
    report = spl_tf.evaluate(model, h36m, "h36m_stochastic", batch_size=100)
    assert report.metrics["apd"]["mean"][0] > 0 == report.zero_velocity["apd"]["mean"][0]
    assert report.metrics["ade"]["mean"] < report.zero_velocity["ade"]["mean"]
    model.trained_on = h36m.fingerprints("train")
    with pytest.raises(SplError, match="of the 2 clips that the h36m_stochastic protocol takes"):
        spl_tf.evaluate(model, h36m, "h36m_stochastic")


def test_zero_velocity_has_its_published_stochastic_scores():
    report = spl_tf.evaluate(
        lambda seeds: hold(seeds).repeat(100, axis=1),
        spl_tf.load_dataset("h36m", fake_data.real("h36m")),
        "h36m_stochastic",
        batch_size=5000,
    )
    scores = [report.metrics[name]["mean"][0] for name in ("ade", "fde", "mmade", "mmfde", "cmd")]
    assert report.windows == 5168
    assert scores[:2] == pytest.approx([0.597, 0.884], abs=5e-4)
    assert scores[2:] == pytest.approx([0.683, 0.909, 22.812], rel=5e-3)
