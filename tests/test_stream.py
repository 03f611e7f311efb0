import numpy as np
import pytest

import spl_tf
from spl_tf import Skeleton, Spec, SplError, Stream

SPEC = Spec(Skeleton("abc", [-1, 0, 1], np.eye(3)), "y", range(3), fps=20, seed_frames=8, horizon=4)
SPIN = np.array([[0, 0.5, 0], [0.3, 0, 0.3], [-0.4, 0.1, 0]])  # Radians a second.
VELOCITY = np.array([1.0, 0, 2])


@pytest.fixture(scope="module")
def constant():
    return spl_tf.create_model("constant_velocity", SPEC, damping_ms=1e12)


def feed(stream, times, clock=0.0):
    for time in times:
        answer = stream.push(SPIN * time, root_position=1e6 + VELOCITY * time, time=clock + time)
    return answer


def test_it_answers_from_the_first_frame_and_equals_predict_once_full():
    model = spl_tf.create_model("rnn_spl", SPEC, units=16)
    poses = np.random.default_rng(0).normal(0, 0.05, (12, 3, 3)).cumsum(axis=0).astype(np.float32)
    stream = Stream(model)
    answers = [stream.push(pose) for pose in poses]
    windows = np.stack([poses[[0] * 8], poses[:8], poses[4:]])
    np.testing.assert_allclose([answers[0], answers[7], answers[11]], model.predict(windows, verbose=0), atol=1e-5)
    stream.reset()
    np.testing.assert_array_equal(stream.push(poses[0]), answers[0])


@pytest.mark.parametrize(
    "times",
    [np.linspace(0, 1, 91), np.linspace(0, 1, 8), [0, 0.4, 0.71, 0.72, 0.72, 0.93, 1]],
    ids=["faster", "slower", "uneven"],
)
def test_any_rate_and_any_lead(constant, times):
    stream = Stream(constant)
    np.testing.assert_allclose(feed(stream, times, clock=1.8e9)[-1], SPIN * 1.2, atol=1e-4)
    for lead_ms in (0, 11, 200, 730):
        np.testing.assert_allclose(stream.pose_at(lead_ms), SPIN * (1 + lead_ms / 1000), atol=1e-4)
        np.testing.assert_allclose(stream.root_at(lead_ms) - 1e6, VELOCITY * (1 + lead_ms / 1000), atol=1e-4)


def test_lost_frames_and_joints_leave_no_mark_on_steady_motion(constant):
    stream = Stream(constant)
    assert np.isfinite(stream.push(SPIN * np.nan)).all()
    feed(stream, np.arange(10) / 20)
    np.testing.assert_allclose(stream.push(SPIN * np.nan, VELOCITY * np.nan)[0], SPIN * 0.55, atol=1e-4)
    np.testing.assert_allclose(stream.push(SPIN * 0.55 + [[0], [np.inf], [0]])[0], SPIN * 0.6, atol=1e-4)
    np.testing.assert_allclose(feed(stream, [0.6])[0], SPIN * 0.65, atol=1e-4)
    np.testing.assert_allclose(stream.root_at(50) - 1e6, VELOCITY * 0.65, atol=1e-4)


def test_the_caller_may_reuse_its_buffer_and_old_frames_are_dropped(constant):
    stream, buffer = Stream(constant), np.zeros((3, 3))
    for frame in range(40):
        buffer[:] = SPIN * frame / 20
        answer = stream.push(buffer)
    np.testing.assert_allclose(answer[0], SPIN * 2, atol=1e-4)
    assert len(stream._poses) == SPEC.seed_frames


def test_a_mistake_is_named_and_changes_nothing(constant):
    stream = Stream(constant)
    with pytest.raises(SplError, match="no frame yet"):
        stream.pose_at(10)
    stream.push(SPIN, time=5)
    mistakes = {
        r"`pose` must have shape \(3, 3\), but has \(2, 3\)": lambda: stream.push(SPIN[:2]),
        "`root_position` must have shape": lambda: stream.push(SPIN, [0, 0]),
        "went back from 5 to 4": lambda: stream.push(SPIN, time=4),
        "`lead_ms` must be": lambda: stream.pose_at(-1),
        "no root position yet": lambda: stream.root_at(10),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(SplError, match=message):
            mistake()
    np.testing.assert_allclose(stream.pose_at(100), SPIN, atol=1e-6)


def test_with_like_the_frames_have_that_clips_joints_unit_and_rate(constant):
    rig = Skeleton(["X:A", "hat", "X:B", "X:C"], [-1, 0, 0, 2], 100 * np.eye(3)[[0, 0, 1, 2]])
    seconds = np.arange(41)[:, None] / 40
    clip = spl_tf.Motion(rig, seconds[..., None] * SPIN[[0, 0, 1, 2]], 100 * VELOCITY * seconds, fps=40)
    stream = Stream(constant, like=clip)
    for rotations, root_position in zip(clip.rotations, clip.root_positions):
        stream.push(rotations, root_position)
    np.testing.assert_allclose(stream.pose_at(200), SPIN[[0, 0, 1, 2]] * [[1.2], [1], [1.2], [1.2]], atol=1e-4)
    np.testing.assert_allclose(stream.root_at(200), 120 * VELOCITY, atol=1e-2)
