"""A replay gives what its function gives, and forecasts that repeat or come together give what each gives alone."""

import threading

import numpy as np
import pytest

import spl_tf
from spl_tf import Keypoints, Stream
from spl_tf.datasets import walker
from spl_tf.geometry.replay import Replay
from spl_tf.models.any_spl.predictor import Stored
from spl_tf.models.any_spl.window import forecast_frames
from spl_tf.models.loading import find_model
from spl_tf.serving.binding import clip_spec

MODEL = Stored.read(find_model("any_spl_human"))
WALKS = [walker(action, take) for action, take in (("walk", 0), ("wave", 1), ("walk", 2))]


def with_gaps(motion, seed=0):
    points = motion.positions()
    points[np.random.default_rng(seed).random(points.shape[:2]) < 0.2] = np.nan
    return Keypoints(points, motion.fps, parents=motion.skeleton.parents, up="z")


def test_a_replay_follows_its_inputs_through_views_copies_and_choices():
    def function(given):
        x = given["x"]
        turned = np.reshape(np.swapaxes(x, 0, 1), (-1, 2))
        joined = np.concatenate([np.stack([x[0], x[1] * 2], axis=1), turned[:4]])
        chosen = np.where(joined > 0, np.clip(joined, 0.1, 0.5), 0.0) + np.ones_like(joined)
        return {
            "y": np.cumsum(np.take(chosen, [5, -1, 0], axis=0), axis=0),
            "mean": np.mean(x @ x[:1].transpose(), axis=1),
        }

    replay, random = Replay(function), np.random.default_rng(0)
    inputs = [{"x": random.normal(size=(3, 4))} for _ in range(6)]
    for given, found in zip(inputs, [replay(given) for given in inputs]):
        for name, expected in function(given).items():
            np.testing.assert_array_equal(found[name], expected)


@pytest.mark.parametrize("peek", [lambda x: x if x[:1] > 0 else -x, lambda x: np.asarray(x) + 1])
def test_a_function_that_looks_at_its_input_is_not_recorded_wrongly(peek):
    replay = Replay(lambda given: {"y": peek(given["x"])})
    with pytest.raises(TypeError, match="cannot depend"):
        for _ in range(5):
            replay({"x": np.ones(2)})


@pytest.mark.parametrize("as_points", [False, True])
@pytest.mark.parametrize(("frames", "horizon"), [(2, 12), (7, 12), (60, 12), (3, 20), (60, 30)])
def test_repeated_forecasts_are_those_of_the_plain_function(as_points, frames, horizon):
    clips = [walk[start : start + frames] for walk in WALKS for start in (0, 17)]
    spec = clip_spec(with_gaps(WALKS[0]) if as_points else WALKS[0]).replace(seed_frames=frames)
    for number, clip in enumerate(clips):
        seed = {"rotations": clip.rotations, "root_positions": clip.root_positions}
        seed = {"positions": with_gaps(clip, number).positions()} if as_points else seed
        seed = {name: np.float32(values[None]) for name, values in seed.items()}
        found = MODEL.predictor(spec).forecast(seed, horizon)
        for name, expected in forecast_frames(MODEL.net, spec, seed, horizon).items():
            np.testing.assert_allclose(found[name], expected, atol=1e-5)


@pytest.mark.parametrize(("joints", "fps"), [(1, 30), (2, 2), (3, 15), (45, 240), (200, 24)])
@pytest.mark.parametrize("form", ["rotations", "rotations with a path", "positions"])
def test_a_replay_can_be_recorded_on_any_rig(joints, fps, form):
    random = np.random.default_rng(joints)
    parents = [-1, *(random.integers(max(joint - 9, 0), joint) for joint in range(1, joints))]
    skeleton = spl_tf.Skeleton(tuple(map(str, range(joints))), parents, random.normal(size=(joints, 3)))
    pose = form.split()[0]
    spec = spl_tf.Spec(skeleton, "-x", range(joints), fps, seed_frames=9, horizon=1, root=joints // 40, pose=pose)
    for _ in range(4):
        values = np.float32(random.normal(0, 0.1, (1, 9, joints, 3)).cumsum(axis=1))
        seed = {pose: values} | ({"root_positions": values[:, :, 0]} if "path" in form else {})
        found = MODEL.predictor(spec).forecast(seed)
    for name, expected in forecast_frames(MODEL.net, spec, seed, 1).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-5, rtol=1e-5)


def test_threads_that_share_a_model_each_get_their_own_forecast():
    expected, errors = [spl_tf.forecast(MODEL, walk[:60]).rotations for walk in WALKS], []

    def repeat(walk, wanted):
        errors.extend(np.abs(spl_tf.forecast(MODEL, walk[:60]).rotations - wanted).max() for _ in range(30))

    threads = [threading.Thread(target=repeat, args=pair) for pair in zip(WALKS, expected)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(errors) == 90 and max(errors) < 1e-5


def test_a_list_of_unlike_clips_gives_what_each_gives_alone():
    larger = Keypoints(100 * WALKS[2][:60].positions(), 30, parents=WALKS[2].skeleton.parents, up="z")
    clips = [WALKS[0][:60], with_gaps(WALKS[1][:60]), WALKS[1][:9], larger, WALKS[2][30:100], WALKS[0][::2]]
    for clip, future, radius in zip(clips, spl_tf.forecast(MODEL, clips), spl_tf.forecast_radius(MODEL, clips)):
        alone = spl_tf.forecast(MODEL, clip).positions()
        np.testing.assert_allclose(future.positions(), alone, atol=1e-4 * np.ptp(alone))
        np.testing.assert_allclose(radius, spl_tf.forecast_radius(MODEL, clip), rtol=1e-3)


def test_a_crowd_that_people_join_gives_what_each_stream_gives_alone():
    crowd, alone = ([Stream(MODEL, like=WALKS[0]) for _ in WALKS] for _ in range(2))
    for streams in (crowd, alone):
        streams[0].push(WALKS[0][:70]), streams[1].push(WALKS[1][:70])  # The third has only just come.
    for frame in range(70, 75):
        frames = [(walk.rotations[frame], walk.root_positions[frame]) for walk in WALKS]
        for stream, given in zip(crowd, frames):
            stream.add(*given)
        for found, stream, given in zip(Stream.forecast_all(crowd), alone, frames):
            np.testing.assert_allclose(found, stream.push(*given), atol=1e-4)
    np.testing.assert_allclose(crowd[1].root_at(150), alone[1].root_at(150), atol=1e-4)
