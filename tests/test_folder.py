"""The folder dataset: what it decides from the files, and what it cleans."""

import dataclasses

import fake_data
import numpy as np
import pytest
from fake_data import BIPED, angles_between, biped, splits_of, stored, write_folder
from scipy.spatial.transform import Rotation

from spl_tf.datasets import load_dataset
from spl_tf.datasets.sources.folder import FolderSource, cleaning
from spl_tf.errors import SplError
from spl_tf.geometry import Mirror, Skeleton
from spl_tf.io import Motion

SPLITS = ("train", "validation", "test")
PARTNERS = (0, 1, 2, 5, 6, 3, 4, 10, 11, 12, 7, 8, 9)
HAND = BIPED.names.index("LHand")


@pytest.fixture
def load(tmp_path):
    def prepared(motions, **options):
        return load_dataset("folder", write_folder(tmp_path / "in", motions), data_dir=tmp_path / "out", **options)

    return prepared


@pytest.fixture
def decide(tmp_path):
    """The description alone, which is quicker."""
    return lambda motions, **options: FolderSource(write_folder(tmp_path, motions), **options).plan({})[0]


def with_offsets(motion, offsets):
    return motion.replace(skeleton=dataclasses.replace(motion.skeleton, offsets=offsets))


def in_other_world(motion, turn):
    rotations = motion.rotations.copy()
    rotations[:, 0] = (turn * Rotation.from_rotvec(rotations[:, 0])).as_rotvec()
    return motion.replace(rotations=rotations, root_positions=turn.apply(motion.root_positions))


def largest_step(motion):
    return np.degrees(angles_between(motion.rotations[1:], motion.rotations[:-1]).max())


def test_five_clips_at_mixed_rates_by_different_performers(load):
    rates, sizes = (60, 60, 120, 24, 100), (0.8, 0.9, 1.0, 1.1, 1.4)
    data = load(with_offsets(biped(i, fps=rates[i]), np.multiply(BIPED.offsets, sizes[i])) for i in range(5))
    spec = data.spec
    assert (spec.fps, data.description.stored_fps, spec.seed_frames, spec.horizon) == (30, 60, 60, 12)
    assert (spec.up, spec.root, data.description.mirror) == ("y", 0, Mirror(PARTNERS, 0))
    assert {BIPED.names[joint] for joint in range(13) if joint not in spec.modelled} == {"LToe", "RToe"}
    np.testing.assert_allclose(spec.skeleton.offsets, BIPED.offsets)
    assert [len(data.clips(split)) for split in SPLITS] == [3, 1, 1]
    for seed in range(5):
        rotations, root = stored(data, f"clip_{seed}.bvh")
        assert angles_between(rotations[:350], biped(seed).rotations[:350]).max() < 0.01
        np.testing.assert_allclose(root[:350], biped(seed).root_positions[:350], atol=0.02)


def test_options_override_the_decisions(decide):
    spec = decide(
        [biped(seconds=30)], fps=20, seed_ms=500, horizon_ms=1000, up="-z", exclude_joints=["Head", "*Hand"]
    ).spec
    assert (spec.fps, spec.seed_frames, spec.horizon, spec.up) == (20, 10, 20, "-z")
    assert spec.modelled == (0, 1, 3, 5, 7, 8, 10, 11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_joints": ["Tail"]}, "'Tail', but the joints are: Hips, Spine"),
        ({"exclude_joints": ["*"]}, "No joint is left"),
        ({"fps": 0}, "`fps` must be above 0"),
        ({"up": "sky"}, "`up` must be x, y or z"),
        ({"seed_ms": 9000}, "too short: a window needs 270 . 12 frames"),
    ],
)
def test_bad_options_are_explained(decide, options, message):
    with pytest.raises(SplError, match=message):
        decide([biped()], **options)


def test_a_static_root_above_the_hips(load):
    plain, turn = biped(), Rotation.from_rotvec([np.pi / 2, 0, 0])
    parents = (-1, *(parent + 1 for parent in BIPED.parents))
    skeleton = Skeleton(("Reference", *BIPED.names), parents, [(0, 0, 0), *BIPED.offsets], "")
    rotations = np.concatenate([np.tile(turn.as_rotvec(), (360, 1, 1)), plain.rotations], axis=1)
    data = load([Motion(skeleton, rotations, np.zeros((360, 3)), 60, {1: plain.root_positions})])
    assert (data.spec.root, data.spec.modelled[0], data.spec.up) == (1, 1, "z")
    root = stored(data, "clip_0.bvh#1")[1]
    np.testing.assert_allclose(root, turn.apply(plain.root_positions[: len(root)]), atol=1e-3)


def test_a_pinned_rig_keeps_the_joint_where_it_branches_as_its_root(decide):
    motion = biped()
    motion.rotations[:, 0], motion.root_positions[:] = 0, 0
    spec = decide([motion]).spec
    assert (spec.root, spec.modelled[0], spec.up) == (0, 1, "y")


@pytest.mark.parametrize(("up", "turn"), [("z", [90, 0, 0]), ("-z", [-90, 0, 0]), ("x", [0, 0, -90])])
def test_the_up_axis_comes_from_the_motion_and_not_the_rest_pose(decide, up, turn):
    described = decide(in_other_world(biped(seed), Rotation.from_rotvec(turn, degrees=True)) for seed in range(2))
    assert described.spec.up == up
    assert described.mirror == (None if up == "x" else Mirror(PARTNERS, 0))  # Along x it would turn clips over.


def test_a_mirror_along_z_gives_mirror_images(decide):
    motion = with_offsets(biped(), np.array(BIPED.offsets)[:, ::-1])
    mirror = decide([motion]).mirror
    assert mirror == Mirror(PARTNERS, 2)
    flipped = motion.replace(
        rotations=mirror.rotations(motion.rotations), root_positions=mirror.points(motion.root_positions)
    )
    np.testing.assert_allclose(flipped.positions(), motion.positions()[:, PARTNERS] * [1, 1, -1], atol=1e-6)


def test_no_mirror_for_unequal_arms(decide):
    offsets = np.array(BIPED.offsets)
    offsets[HAND] *= 1.6
    assert decide([with_offsets(biped(), offsets)]).mirror is None


def test_no_mirror_where_one_arm_s_axes_are_turned_about_its_bone(decide):
    motion = biped()
    arm = Rotation.from_rotvec(motion.rotations[:, 3]) * Rotation.from_rotvec([np.pi, 0, 0])
    motion.rotations[:, 3] = arm.as_rotvec()
    assert decide([motion]).mirror is None


def test_very_short_clips_get_a_shorter_seed(load):
    data = load(biped(seed, seconds=1) for seed in range(6))
    assert (data.spec.seed_frames, data.spec.horizon) == (9, 12)
    assert all(len(data.fixed(split)) and not data.fixed(split).left_out for split in SPLITS)


def test_one_long_take_is_split_by_time_with_gaps(load):
    motion = biped(seconds=40)
    motion.root_positions[:, 0] = np.arange(len(motion))
    data = load([motion])
    train, validation, test = (stored(data, data.clips(split)[0].name)[1][:, 0] for split in SPLITS)
    assert min(validation[0] - train[-1], test[0] - validation[-1]) > 60
    assert len(train) > 0.7 * len(motion)
    assert data.spec.seed_frames == 60 and all(len(data.fixed(split)) for split in SPLITS)


def test_copies_share_a_split(load):
    found = splits_of(load(biped(number // 2, seconds=3) for number in range(10)))
    assert set(found.values()) == set(SPLITS)
    assert all(found[f"clip_{number}.bvh"] == found[f"clip_{number + 1}.bvh"] for number in range(0, 10, 2))


def test_lists_set_the_splits_and_the_seed_fits_each(load, tmp_path):
    lists = fake_data.write_lists(tmp_path / "lists", ["clip_0.bvh"], ["clip_1.bvh"], ["clip_2.bvh"])
    data = load([biped(0, 30), biped(1), biped(2, 1.5), biped(3)], split_dir=lists)
    assert splits_of(data) == {"clip_0.bvh": "train", "clip_1.bvh": "validation", "clip_2.bvh": "test"}
    assert list(data.description.left_out) == ["clip_3.bvh"]
    assert all(len(data.fixed(split)) for split in SPLITS)


def test_other_rigs_are_named_or_skipped(load):
    renamed = biped().replace(skeleton=dataclasses.replace(BIPED, names=("Pelvis", *BIPED.names[1:])))
    motions = [renamed, biped(1), biped(2), with_offsets(biped(3), np.roll(BIPED.offsets, 1, axis=1))]
    with pytest.raises(SplError, match=r"(?s)skip_bad.*clip_0.bvh.*lacks Hips.*clip_3.bvh.*point elsewhere"):
        load(motions)
    assert list(load(motions, skip_bad=True).description.left_out) == ["clip_0.bvh", "clip_3.bvh"]


def test_a_file_in_metres_among_centimetres_is_scaled(load):
    metres = with_offsets(biped(0), np.divide(BIPED.offsets, 100)).replace(root_positions=biped(0).root_positions / 100)
    root = stored(load([metres, *map(biped, range(1, 5))]), "clip_0.bvh")[1]
    np.testing.assert_allclose(root, biped(0).root_positions, atol=0.01)


def test_a_t_pose_does_not_make_a_still_joint_modelled_and_a_pose_file_is_left_out(load):
    motions = [biped(seed) for seed in range(5)]
    for motion in motions:
        motion.rotations[:, 9], motion.rotations[0] = 0.5, 0
    data = load([*motions, biped()[:1]])
    assert 9 not in data.spec.modelled
    assert np.ptp(data.frames[:, 9], axis=0).max() < 1e-5
    assert [entry.frames for entry in data.clips("all")] == [359] * 5
    assert list(data.description.left_out) == ["clip_5.bvh"]


@pytest.mark.parametrize("fps", [24, 30, 120])
def test_fast_smooth_motion_is_left_alone(fps):
    motion = biped(fps=fps)
    motion.rotations[:, HAND, 0] = 1.2 * np.sin(2 * np.pi * 3 * np.arange(len(motion)) / fps)  # 1,300 degrees a second.
    (piece,) = cleaning.clean(motion).pieces
    np.testing.assert_array_equal(piece.rotations, motion.rotations)


@pytest.mark.parametrize(("frames", "noise"), [(1, 0), (5, 0), (200, 0), (200, 1e-3)])
def test_a_leading_t_pose_is_dropped(frames, noise):
    motion = biped(1)
    motion.rotations[:frames] = np.random.default_rng(0).normal(0, noise, (frames, 13, 3))
    motion.root_positions[:frames] = 0
    (piece,) = cleaning.clean(motion).pieces
    np.testing.assert_array_equal(piece.rotations, biped(1).rotations[frames:])


@pytest.mark.parametrize(("frames", "joints"), [(1, HAND), (8, HAND), (1, slice(None))])
def test_a_jump_that_comes_back_is_bridged_without_losing_frames(frames, joints):
    motion = biped()
    motion.rotations[100 : 100 + frames, joints] += 1.0
    motion.root_positions[200] += 500
    (piece,) = cleaning.clean(motion).pieces
    assert angles_between(piece.rotations, biped().rotations).max() < 0.05
    np.testing.assert_allclose(piece.root_positions, biped().root_positions, atol=0.1)


def test_a_joint_that_jumps_and_stays_is_eased_after_the_jump():
    motion = biped()
    motion.rotations[100:, HAND] += 1.5
    (piece,) = cleaning.clean(motion).pieces
    assert largest_step(motion) > 120 and largest_step(piece) < 8
    changed = np.argwhere(angles_between(piece.rotations, motion.rotations) > 1e-6)
    assert set(changed[:, 1]) == {HAND} and set(changed[:, 0]) <= set(range(100, 130))


def test_a_splice_of_two_takes_is_cut():
    one, other = biped(0), biped(2)
    joined = {key: np.concatenate([getattr(one, key), getattr(other, key)]) for key in ("rotations", "root_positions")}
    first, second = cleaning.clean(one.replace(**joined)).pieces
    np.testing.assert_array_equal(first.rotations, one.rotations)
    np.testing.assert_array_equal(second.rotations, other.rotations)


def test_real_cmu_clips(tmp_path):
    data = load_dataset("folder", fake_data.real("bvh"), data_dir=tmp_path)
    assert (data.spec.up, data.spec.fps, data.description.stored_fps, len(data.spec.modelled)) == ("y", 30, 120, 25)
    names = data.spec.skeleton.names
    assert names[data.description.mirror.partners[names.index("LThumb")]] == "RThumb"
    assert len(data.frames) > 0.99 * 59_734
    for entry in data.clips("all"):
        assert largest_step(Motion(data.spec.skeleton, *stored(data, entry.name), 120)) < 45
