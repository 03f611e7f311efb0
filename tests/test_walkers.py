"""The embedded dataset should move as people do."""

import fake_data
import numpy as np
import pytest

from spl_tf.datasets.sources.walkers import SPEC, WalkersSource
from spl_tf.fingerprints import matches
from spl_tf.io import Motion

JOINT = SPEC.skeleton.names.index


@pytest.fixture
def data(walkers):
    return walkers


def takes(data, action):
    return [Motion(SPEC.skeleton, *fake_data.stored(data, f"{action}_{take:02d}"), SPEC.fps) for take in range(6)]


def test_it_is_labelled_and_every_split_has_every_action(data):
    assert "synthetic" in data.description.notes[0]
    for split in ("train", "validation", "test"):
        assert {SPEC.actions[action] for action in data.fixed(split).actions} == set(SPEC.actions)


def test_it_is_the_same_every_time_and_no_two_clips_are_alike(data):
    clip = next(WalkersSource().plan({})[1])
    np.testing.assert_allclose(fake_data.stored(data, clip.name)[0], clip.poses, atol=1e-6)
    assert not matches(sorted(data.fingerprints("all").clips))
    assert len(data.fingerprints("all")) == len(data.clips("all"))


def test_exactly_the_modelled_joints_move(data):
    assert tuple(np.flatnonzero(np.ptp(data.frames[:, :-1], axis=0).max(axis=-1) > 1e-4)) == SPEC.modelled


@pytest.mark.parametrize("action", SPEC.actions)
def test_people_stand_on_the_floor_and_move_smoothly(data, action):
    for motion in takes(data, action):
        heights = motion.positions()[..., 2]
        assert ((heights.min(axis=1) > 0) & (heights.min(axis=1) < 0.09)).all()
        assert (heights[:, JOINT("head")] > heights[:, 0] + 0.3).all()
        assert (motion.rotations[:, [JOINT("left_knee"), JOINT("right_knee")], 0] > 0).all()
        assert fake_data.angles_between(motion.rotations[1:], motion.rotations[:-1]).max() < 0.6


def test_gaits_go_forwards_with_each_arm_swinging_against_its_leg(data):
    speeds = {}
    for action in ("walk", "run"):
        for motion in takes(data, action):
            rotations, positions = motion.transforms()
            forward = rotations[:, 0, :, 2]
            ahead = np.einsum("tjc,tc->jt", positions - positions[:, :1], forward)
            assert np.corrcoef(ahead[JOINT("left_elbow")], ahead[JOINT("left_knee")])[0, 1] < -0.5
            speeds.setdefault(action, []).append((np.gradient(positions[:, 0], axis=0) * forward).sum(1).mean() * 30)
    assert 0.4 < min(speeds["walk"]) < max(speeds["walk"]) < min(speeds["run"]) < 4
