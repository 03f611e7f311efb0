"""The shipped `any_spl_human`, read without Keras: what its forecasts must not depend on, and what they keep."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.transform import Rotation

from spl_tf import Keypoints, Motion, Skeleton, Stream, forecast, forecast_radius, forecast_samples
from spl_tf.datasets import walker
from spl_tf.geometry.spanning import infer_parents
from spl_tf.models.any_spl import history
from spl_tf.models.any_spl.predictor import Stored
from spl_tf.models.loading import find_model
from spl_tf.serving.binding import clip_spec

HEIGHT = 1.7
MODEL = Stored.read(find_model("any_spl_human"))
WALK = walker("walk", 0)
FPS = round(WALK.fps)
SEED = WALK[: 2 * FPS]
TRUTH = WALK[2 * FPS :].positions()
PLAIN = forecast(MODEL, SEED, 1000).positions()


def error(positions, truth=TRUTH, frame=None):
    frame = round(0.4 * FPS) - 1 if frame is None else frame
    return np.linalg.norm(positions[frame] - truth[frame], axis=-1).mean()


def rebuilt(clip, order=None, axes=None, unit=1.0, turn=None):
    """The same world motion on a rig with its joints in `order`, and each joint's axes turned by `axes`."""
    skeleton, frames = clip.skeleton, len(clip)
    parents, count = np.array(skeleton.parents), len(skeleton)
    axes = Rotation.identity(count) if axes is None else axes
    turn = Rotation.identity() if turn is None else turn
    rotations, offsets = np.zeros((frames, count, 3)), np.zeros((count, 3))
    for joint, parent in enumerate(parents):
        above = turn if parent < 0 else axes[parent].inv()
        rotations[:, joint] = (
            above * Rotation.from_rotvec(np.array(clip.rotations[:, joint])) * axes[joint]
        ).as_rotvec()
        offsets[joint] = above.apply(skeleton.offsets[joint])
    order = np.arange(count) if order is None else order
    new_parents = [-1 if parents[joint] < 0 else order.tolist().index(parents[joint]) for joint in order]
    rig = Skeleton([f"bone{k}" for k in range(count)], new_parents, unit * offsets[order], unit="")
    return Motion(rig, rotations[:, order], unit * turn.apply(np.array(clip.root_positions)), clip.fps)


def test_it_forecasts_a_walkers_pose_far_better_than_holding_it():
    ours, true, held = (places - places[:, :1] for places in (PLAIN, TRUTH, SEED.positions()[[-1] * FPS]))
    assert error(ours, true) < 0.4 * error(held, true)


@pytest.mark.parametrize(
    "change",
    [
        {"order": np.r_[0, 1 + np.random.default_rng(0).permutation(21)]},
        {"axes": Rotation.random(22, random_state=0)},  # Other local axes, and with them another rest pose.
        {"unit": 100.0},
        {"turn": Rotation.from_euler("z", 125, degrees=True)},
        {"turn": Rotation.from_euler("zx", [40, -90], degrees=True)},  # y up
    ],
    ids=["order", "axes", "unit", "heading", "up"],
)
def test_the_world_motion_does_not_depend_on_the_rigs_conventions(change):
    found = forecast(MODEL, rebuilt(SEED, **change), 1000).positions() / change.get("unit", 1)
    found = change.get("turn", Rotation.identity()).inv().apply(found.reshape(-1, 3)).reshape(found.shape)
    expected = PLAIN[:, change.get("order", slice(None))]
    moved = np.linalg.norm(PLAIN[-1] - PLAIN[0], axis=-1).mean()
    assert np.abs(found - expected).max() < 0.01 * min(moved, HEIGHT)


@pytest.mark.parametrize("fps", [15, 25, 100, 240])
def test_the_frame_rate_hardly_matters(fps):
    clip = WALK.at(2 * FPS - 1 - np.arange(int(1.95 * fps))[::-1] * FPS / fps, fps)
    expected = forecast(MODEL, SEED).positions()
    moved = error(SEED.positions(), expected, -1)
    assert error(forecast(MODEL, clip).positions(), expected, -1) < 0.15 * moved


def test_a_tenth_of_a_second_is_enough():
    short = forecast(MODEL, SEED[-round(0.1 * FPS) :]).positions()
    assert error(short) < 0.7 * error(np.repeat(SEED.positions()[-1:], FPS, axis=0))


def test_fingers_and_twist_joints_hold_and_do_not_disturb_the_body():
    names, parents, offsets = (list(part) for part in (SEED.names, SEED.skeleton.parents, SEED.skeleton.offsets))
    for wrist, side in (("left_wrist", 1), ("right_wrist", -1)):
        hand = names.index(wrist)
        parents.append(parents[hand])
        offsets.append(np.array(offsets[hand]) / 2)
        for finger in range(5):
            parents += [hand, len(parents), len(parents) + 1]
            offsets += [(0.08 * side, 0, 0.02 * (finger - 2)), (0.03 * side, 0, 0), (0.02 * side, 0, 0)]
    extra = np.random.default_rng(0).normal(0, 0.3, (len(SEED), len(parents) - 22, 3))
    rig = Skeleton([str(joint) for joint in range(len(parents))], parents, offsets)
    future = forecast(MODEL, Motion(rig, np.hstack([SEED.rotations, extra]), SEED.root_positions, FPS), 1000)
    np.testing.assert_allclose(future.positions()[:, :22], PLAIN, atol=1e-3)
    held = Rotation.from_rotvec(future.rotations[-1, 22:]) * Rotation.from_rotvec(extra[-1]).inv()
    assert held.magnitude().max() < 1e-4


@pytest.mark.parametrize("joints", [3, 200])
def test_any_tree_gets_a_forecast_that_goes_on_from_its_last_pose(joints):
    random = np.random.default_rng(joints)
    parents = [-1, *(int(random.integers(max(0, joint - 20), joint)) for joint in range(1, joints))]
    rig = Skeleton([str(joint) for joint in range(joints)], parents, random.normal(0, 0.1, (joints, 3)))
    waves = 0.2 * np.sin(3 * np.arange(90)[:, None, None] / 30 + random.uniform(0, 6, (joints, 3)))
    clip = Motion(rig, waves, np.zeros((90, 3)), 30, up="z")
    places, future = clip.positions(), forecast(MODEL, clip[:60]).positions()
    assert error(future, places[60:], 1) < 0.6 * error(places[[59, 59]], places[60:], 1)


def test_a_pinned_root_and_a_joint_that_never_turns_stay_as_they_are():
    pinned = SEED.replace(root_positions=SEED.root_positions * [0, 0, 1])
    future = forecast(MODEL, pinned, 3000)
    np.testing.assert_allclose(future.root_positions[:, :2], 0, atol=1e-6)
    assert np.ptp(future.root_positions[:, 2]) > 0.005
    np.testing.assert_allclose(future.rotations[:, SEED.names.index("left_collar")], 0, atol=1e-6)


def test_an_excluded_root_does_not_turn():
    spec = clip_spec(SEED).replace(modelled=range(1, 22))
    future = MODEL.predictor(spec).forecast({"rotations": SEED.rotations[None]})["rotations"][0]
    assert np.ptp(future[:, 0], axis=0).max() == 0 < np.ptp(future[:, 1], axis=0).max()


def test_a_walk_goes_on_for_three_seconds_with_its_feet_on_the_floor():
    places = forecast(MODEL, SEED, 3000).positions()
    floor = np.median(SEED.positions()[..., 2].min(axis=1))
    assert np.abs(places[..., 2].min(axis=1) - floor).max() < 0.03 * HEIGHT
    ankles = [SEED.names.index(name) for name in ("left_ankle", "right_ankle")]
    stride, true_stride = (np.ptp(np.diff(p[2 * FPS : 3 * FPS, ankles], axis=1), axis=0).max() for p in (places, TRUTH))
    assert stride > 0.5 * true_stride


def test_a_walk_downhill_goes_on_below_its_lowest_step():
    downhill = SEED.replace(root_positions=SEED.root_positions - np.arange(len(SEED))[:, None] / FPS * [0, 0, 0.3])
    assert forecast(MODEL, downhill, 1000).positions()[..., 2].min() < downhill.positions()[..., 2].min() - 0.03


def test_lost_points_get_a_forecast_and_a_wider_radius():
    points = SEED.positions()
    wrist, lost = SEED.names.index("left_wrist"), points.copy()
    lost[np.random.default_rng(0).random(lost.shape[:2]) < 0.2] = np.nan
    lost[-FPS // 2 :, wrist] = np.nan
    clean, gappy = (Keypoints(array, FPS, parents=SEED.skeleton.parents) for array in (points, lost))
    assert error(forecast(MODEL, gappy).positions()) < 1.5 * error(forecast(MODEL, clean).positions())
    assert forecast_radius(MODEL, gappy)[0, wrist] > 3 * forecast_radius(MODEL, clean)[0, wrist]


def test_the_forecast_of_a_still_person_is_steadier_than_a_noisy_tracker():
    pose = SEED.positions()[0]
    noisy = pose + np.random.default_rng(0).normal(0, 0.02, (90, *pose.shape))
    clips = [Keypoints(noisy[end - 60 : end], 30, parents=SEED.skeleton.parents) for end in range(60, 90)]
    ahead = np.stack([future.positions()[-1] for future in forecast(MODEL, clips)])
    assert ahead.std(axis=0).mean() < 0.02


def test_the_radius_grows_with_the_lead_the_level_and_the_noise():
    radii = [forecast_radius(MODEL, SEED, 3000, level) for level in (0.5, 0.7, 0.9, 0.99)]
    assert (np.diff(radii, axis=0) > 0).all()
    assert (np.diff(radii[2].mean(axis=1)[:: FPS // 2]) > 0).all()
    points = SEED.positions()
    noisy = points + np.random.default_rng(0).normal(0, 0.02, points.shape)
    calm, shaken = (forecast_radius(MODEL, Keypoints(array, FPS))[0].mean() for array in (points, noisy))
    assert shaken > 2 * calm


def test_samples_repeat_with_their_seed_and_part_from_each_other():
    first, again, other = (forecast_samples(MODEL, SEED, 4, 2500, seed) for seed in (0, 0, 1))
    places = np.stack([clip.positions() for clip in first])
    np.testing.assert_array_equal(places[2], again[2].positions())
    assert np.abs(places[2] - other[2].positions()).max() > 0.01
    spread = places.std(axis=0).mean(axis=(1, 2))
    assert spread[0] < 0.1 * spread[-1]


def test_a_row_of_zeros_for_noise_gives_the_likeliest_future():
    predictor = MODEL.predictor(clip_spec(SEED))
    seed = {"rotations": SEED.rotations[None], "root_positions": SEED.root_positions[None]}
    likeliest = predictor.forecast(seed, 30)["rotations"][0]
    zeros, ones = predictor.forecast(seed | {"noise": np.outer([0, 1], np.ones(16))}, 30)["rotations"]
    np.testing.assert_allclose(zeros, likeliest, atol=1e-3)
    assert np.abs(ones - likeliest).max() > 0.05


def test_a_stream_gives_what_forecast_gives():
    stream = Stream(MODEL, like=SEED)
    for frame in range(len(SEED)):
        future = stream.push(SEED[frame : frame + 1])
    np.testing.assert_allclose(future, forecast(MODEL, SEED).rotations, atol=2e-3)


@pytest.mark.parametrize("fps", [24, 50])
def test_the_history_is_read_as_a_spline_would_read_it(fps):
    ages = (history.frames_to_read(fps) / fps).astype(np.float32)
    track = np.sin(7 * ages + 1)
    found = history.read(history.Seed(ages[None], np.tile(track[None, :, None, None], (1, 1, 2, 3)))).points[0, 0, 0]
    np.testing.assert_allclose(found, CubicSpline(ages[::-1], track[::-1])(history.LAGS), atol=5e-3)


def test_the_inferred_tree_is_the_minimum_spanning_tree():
    points = np.random.default_rng(0).normal(size=(12, 3))
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    parents = infer_parents(np.repeat(points[None], 3, axis=0))
    found = sum(distances[point, parent] for point, parent in enumerate(parents) if parent >= 0)
    assert found == pytest.approx(minimum_spanning_tree(distances).sum())


def test_later_passes_make_up_for_lost_pace_and_leave_the_first_alone(monkeypatch):
    seeds = [walker("walk", take)[:60] for take in range(8)]
    restored = np.stack([future.positions() for future in forecast(MODEL, seeds, 3000)])
    monkeypatch.setattr("spl_tf.models.any_spl.window._MOST_RESTORED", 0.0)
    fading = np.stack([future.positions() for future in forecast(MODEL, seeds, 3000)])
    np.testing.assert_allclose(restored[:, :12], fading[:, :12], atol=1e-5)
    ours, plain = (np.linalg.norm(np.diff(places[:, 60:], axis=1), axis=-1).mean() for places in (restored, fading))
    assert ours > 1.05 * plain
