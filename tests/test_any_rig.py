"""`forecast` and `Stream` on a clip's own rig, with a stand-in for a model that has none."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rigs
import toys
from scipy.spatial.transform import Rotation

from spl_tf import Keypoints, SplError, Stream, forecast, forecast_radius, forecast_samples, read_motion


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """The hips walk along z at 100 units a second, below a joint that stands still."""
    return read_motion(rigs.take(rigs.STATIC_ROOT, frames=90, swing=8).write(tmp_path_factory.mktemp("any") / "a.bvh"))


@pytest.fixture(scope="module")
def points(walk):
    array = 1e6 + walk.positions()[:, 1:]
    array[-3:, 4] = np.nan
    return Keypoints(array, 30, parents=[-1, 0, 1, 0, 3, 0, 5], up="y")


def carried(clip, frames):
    return clip.positions()[-1] + np.arange(1, frames + 1)[:, None, None] * [0, 0, 100 / 30]


@pytest.mark.parametrize(("frames", "read"), [(3, 3), (20, 20), (90, 60)])
def test_the_model_is_bound_to_the_clips_rig_and_reads_as_much_as_there_is(walk, frames, read):
    model = toys.RigFree()
    future = forecast(model, walk[-frames:])
    spec, _ = model.seeds[0]
    assert (spec.root, spec.up, spec.seed_frames, spec.modelled) == (1, "y", read, tuple(range(1, 8)))
    np.testing.assert_allclose(future.positions()[:, 1:], carried(walk, 12)[:, 1:], atol=1e-3)
    np.testing.assert_array_equal(future.root_positions, 0)


def test_the_turning_of_a_joint_above_the_root_reaches_the_model_as_the_roots(walk):
    rotations = walk.rotations.copy()
    rotations[:, 0, 1] = np.linspace(0, 1, 90)
    model, turning = toys.RigFree(), walk.replace(rotations=rotations)
    forecast(model, turning)
    spec, seed = model.seeds[0]
    assert not np.ptp(seed["rotations"][0, :, 0], axis=0).any()
    expected = turning.positions()[30:, 1:] - turning.positions()[-1, 1]
    np.testing.assert_allclose(spec.positions(seed)[0, :, 1:], expected, atol=1e-3)


def test_keypoints_give_keypoints_and_a_list_gives_a_list(walk, points):
    model = toys.RigFree()
    future, other = forecast(model, [points, walk], horizon_ms=200)
    assert (type(future), type(other), future.parents) == (Keypoints, type(walk), points.parents)
    assert model.seeds[0][1]["seen"][0, -4:, 4].tolist() == [True, False, False, False]
    assert future.seen().all()
    np.testing.assert_allclose(future.points[:, :4], carried(points, 6)[:, :4], atol=1e-3)


def test_the_radius_is_read_at_any_level_and_the_samples_follow_the_seed(walk):
    model, seconds = toys.RigFree(), np.arange(1, 13)[:, None] / 30
    np.testing.assert_allclose(forecast_radius(model, walk), np.tile(0.2 * seconds, 8), rtol=1e-3)
    assert 0.2 * 0.4 < forecast_radius(model, walk, level=0.95)[-1, 0] < 0.4 * 0.4
    one, again, other = (
        np.stack([clip.rotations for clip in forecast_samples(model, walk, n, 1000, seed)])
        for n, seed in ((3, 1), (2, 1), (3, 2))
    )
    assert one.shape == (3, 30, 8, 3)
    np.testing.assert_array_equal(one[:2], again)
    assert not np.allclose(one[0], one[1]) and not np.allclose(one, other)


@pytest.mark.parametrize("frames", [10, 70])
def test_a_stream_of_a_clips_frames_gives_the_clips_forecast(walk, frames):
    model, clip = toys.RigFree(), walk[:frames]
    expected = forecast(model, clip)
    by_slices, by_arrays, at_once = (Stream(model, like=walk) for _ in range(3))
    at_once.push(clip)
    for t in range(frames):
        by_slices.push(clip[t : t + 1])
        answer = by_arrays.push(clip.rotations[t], clip.root_positions[t], translations={1: clip.translations[1][t]})
    np.testing.assert_allclose(answer, expected.rotations, atol=1e-5)
    assert model.seeds[-1][0].seed_frames == min(frames, 60)
    for stream in (by_slices, by_arrays, at_once):
        np.testing.assert_allclose(stream.root_at(400), expected.positions()[-1, 1], atol=1e-2)
        np.testing.assert_allclose(stream.radius_at(400, 0.5), 0.04, rtol=1e-3)


def test_quaternions_give_quaternions_with_the_same_signs(walk):
    stream = Stream(toys.RigFree(), like=walk)
    quats = Rotation.from_rotvec(walk.rotations[0]).as_quat() * np.resize([1, -1], 8)[:, None]
    np.testing.assert_allclose(stream.push(quats)[-1], quats, atol=1e-6)
    stream.push(quats * (np.arange(8) != 3)[:, None])  # A joint is lost.
    np.testing.assert_allclose(np.abs((stream.pose_at(50) * quats).sum(axis=-1)), 1)


def test_a_stream_of_keypoints_tells_the_model_what_was_lost(points):
    model = toys.RigFree()
    stream = Stream(model, like=points)
    assert np.isnan(stream.push(points.points[0] * np.nan, time=-1 / 30)).all()
    for t, frame in enumerate(points.points):
        stream.push(frame * (np.arange(7) != 6)[:, None], time=t / 30, confidence=np.arange(7) != 5)
    assert model.seeds[-1][1]["seen"][0, -1].tolist() == [True] * 4 + [False] * 3
    np.testing.assert_allclose(stream.pose_at(200)[:4], carried(points, 6)[-1, :4], atol=1e-3)


def test_a_mistake_is_named(walk, points):
    model = toys.RigFree()
    stream = Stream(model, like=walk)
    mistakes = {
        "needs 3 frames at 30.* has 2": lambda: forecast(model, walk[:2]),
        "Expected a Motion or Keypoints": lambda: forecast(model, walk.rotations),
        "`level` must be from 0.5 to 0.99": lambda: forecast_radius(model, walk, level=90),
        "`n` must be": lambda: forecast_samples(model, walk, n=10**9),
        "Give `like=`": lambda: Stream(model),
        "travels by the position channels of Hips": lambda: stream.push(walk.rotations[0], walk.root_positions[0]),
        "in degrees": lambda: stream.push(np.full((8, 3), 20.0)),
        "Is the clock in ms": lambda: [stream.push(walk.rotations[t], time=1000 * t / 30) for t in range(3)],
        "2D": lambda: Stream(model, like=points).push(points.points[0, :, :2]),
        "The stream is for": lambda: stream.push(points),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(SplError, match=message):
            mistake()


def test_a_pause_is_no_mistake(walk):
    stream = Stream(toys.RigFree(), like=walk)
    for frame, time in enumerate([0, 0.03, 60, 60.03, 900]):
        stream.push(walk.rotations[frame], time=time)
    np.testing.assert_allclose(stream.pose_at(0), walk.rotations[4], atol=1e-9)


def test_none_of_this_imports_tensorflow():
    code = (
        "import sys, numpy, toys, spl_tf"
        "; clip = spl_tf.Motion(toys.SKELETON, toys.swings(1, 9)[0], numpy.zeros((9, 3)), 7)"
        "; spl_tf.forecast(toys.RigFree(), clip); spl_tf.Stream(toys.RigFree(), like=clip).push(clip)"
        "; assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
