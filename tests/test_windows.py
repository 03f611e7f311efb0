import dataclasses
from pathlib import Path

import numpy as np
import pytest
import toys
from scipy.spatial.transform import Rotation

from spl_tf import specs
from spl_tf.datasets import Augment, Dataset, store
from spl_tf.errors import SplError
from spl_tf.geometry import Skeleton
from spl_tf.training import Config
from spl_tf.training.devices import Devices


@pytest.fixture
def counting(tmp_path):
    """Each frame's root position says which clip and row it is; joint 1 turns steadily through pi."""

    def clip(index, split, frames):
        rows = np.arange(frames)
        rotations = np.zeros((frames, 5, 3))
        rotations[:, 1, 2] = 2.5 + 0.05 * rows
        return store.Recording(
            f"clip{index}", split, rotations, np.stack([0 * rows + 1, 0 * rows + index, rows], 1), 40
        )

    lengths = [("train", 30), ("train", 13), ("train", 12), ("validation", 40)]
    return toys.dataset(tmp_path / "data", [clip(index, *pair) for index, pair in enumerate(lengths)])


def whole(batch, key="root_positions"):
    return np.concatenate([part[key] for part in batch], axis=1)


def test_training_windows_cover_every_start_of_the_split_and_no_other(counting):
    path = whole(counting.sampler("train", 2000)(0))
    assert {(clip, row) for _, clip, row in path[:, 0]} == {(0, row) for row in range(18)} | {(1, 0)}
    np.testing.assert_array_equal(np.diff(path, axis=1), np.broadcast_to([0, 0, 2], (2000, 6, 3)))


def test_augmented_windows_stay_in_their_clip_and_interpolate_across_pi(counting):
    batch = counting.sampler("train", 500, augment=Augment(mirror=True, reverse=0.5, speed=1.5))(0)
    path, rotations = whole(batch), whole(batch, "rotations")
    assert (path[..., 1] == path[:, :1, 1]).all()
    strides = np.diff(path[..., 2], axis=1)
    assert -3.01 < strides.min() < -2.5 and 2.5 < strides.max() < 3.01
    mirrored = path[:, 0, 0] < 0
    assert 0.4 < mirrored.mean() < 0.6
    for rows, joint, sign in ((~mirrored, 1, 1), (mirrored, 2, -1)):
        expected = Rotation.from_euler("z", sign * (2.5 + 0.05 * path[rows, :, 2]).reshape(-1, 1))
        assert (
            Rotation.from_rotvec(rotations[rows, :, joint].reshape(-1, 3)) * expected.inv()
        ).magnitude().max() < 1e-5


def test_batches_are_a_function_of_seed_and_step_and_each_pass_goes_on(counting):
    windows, sampler = counting.windows("train", 2, seed=3), counting.sampler("train", 2, seed=3)
    batches = [whole(batch) for _ in range(2) for batch in windows.as_numpy_iterator()]
    assert len(batches) == 2 * len(windows) == 4
    np.testing.assert_array_equal(batches, [whole(sampler(step)) for step in range(4)])
    assert not np.array_equal(batches, [whole(counting.sampler("train", 2, seed=4)(step)) for step in range(4)])


def test_no_tuning_thread_is_started_that_could_hold_up_the_end_of_a_pass(counting):
    for batches in (counting.windows("train"), Devices(Config()).batches(counting.sampler("train", 64), range(2))):
        assert batches.take(1).options().autotune.enabled is False


def test_scoring_windows_are_fixed_and_list_short_clips(counting):
    np.testing.assert_array_equal(
        np.concatenate([whole(b) for b in counting.windows("validation", 2)])[:, 0, 2], [0, 10, 20]
    )
    assert [part.shape for part in counting.arrays("validation")] == [(3, 5, 5, 3), (3, 2, 5, 3)]
    assert counting.fixed("all").left_out == {"clip2": "too short: 6 frames, and a window needs 7"}


def test_an_empty_split_an_unknown_one_and_another_skeleton_are_errors(counting):
    with pytest.raises(SplError, match="'test' split has no windows"):
        counting.windows("test")
    with pytest.raises(SplError, match="Unknown split 'dev'"):
        counting.windows("dev")
    with pytest.raises(SplError, match="is another"):
        counting.windows("train", spec=specs.AMASS)


def test_a_batch_of_one_is_mirrored_about_half_of_the_time(counting):
    sampler = counting.sampler("train", 1, augment=True)
    assert 0.35 < np.mean([whole(sampler(step))[0, 0, 0] < 0 for step in range(200)]) < 0.65


def test_a_spec_of_the_same_rig_gets_its_own_joint_order_and_unit(counting):
    order = [0, 3, 4, 1, 2]
    names, offsets = np.take(toys.SKELETON.names, order), 100 * np.take(toys.SKELETON.offsets, order, axis=0)
    spec = toys.SPEC.replace(skeleton=Skeleton(names, (-1, 0, 1, 0, 0), offsets, ""))
    for cut in (lambda s: counting.fixed("all", s).cut(), lambda s: counting.sampler("train", 9, s, True)(0)):
        own, other = cut(toys.SPEC), cut(spec)
        np.testing.assert_array_equal(whole(other, "rotations"), whole(own, "rotations")[:, :, order])
        np.testing.assert_allclose(whole(other), 100 * whole(own), rtol=1e-6)


def test_no_window_holds_a_glitch_and_fixed_ones_are_counted(tmp_path):
    clip = store.Recording(
        "a", "train", np.zeros((40, 5, 3)), np.arange(40)[:, None] * np.ones(3), 40, glitches=(14, 20)
    )
    data = toys.dataset(tmp_path / "data", [clip])
    assert set(whole(data.sampler("train", 500)(0))[:, 0, 0]) == {0, 1, 2, *range(21, 28)}
    rows = whole(data.sampler("train", 500, augment=Augment(reverse=0.5, speed=2))(0))[..., 0]
    assert ((rows.max(axis=1) <= 14) | (rows.min(axis=1) >= 21)).all()
    windows = data.fixed("train", hop=1)
    assert (windows.starts.tolist(), windows.glitched) == ([0, 2, 22, 24, 26], 9)

    broken = toys.dataset(tmp_path / "broken", [dataclasses.replace(clip, glitches=(9, 19, 29))])
    for windows in (broken.fixed, broken.sampler):
        with pytest.raises(SplError, match=r"has no windows.*glitch"):
            windows("train")


def test_windows_say_which_clips_they_come_from(counting):
    assert counting.windows("train").fingerprints == counting.fingerprints("train") != counting.fingerprints("all")


def test_data_of_the_first_format_has_windows_and_fingerprints():
    data = Dataset(Path(__file__).parent / "stored/data_v1")
    assert data.fixed("test").glitched == 0
    rest, names = data.without(data.fingerprints("train"))
    assert (rest.clips("train"), names) == ([], [clip.name for clip in data.clips("train")])


def test_data_of_the_second_format_keeps_its_lost_points_and_glitches():
    data = Dataset(Path(__file__).parent / "stored/data_v2")
    windows = data.fixed("all")
    assert windows.glitched == 3
    assert np.argwhere(~windows[:1].cut()[0]["seen"]).tolist() == [[0, 3, 4]]
    assert data.without(data.fingerprints("train"))[1] == ["clip0"]
