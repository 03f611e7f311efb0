"""The folder dataset: what it decides from the files, and what it leaves out."""

import dataclasses
import os
from pathlib import Path

import fake_data
import numpy as np
import pytest
from fake_data import BIPED, angles_between, biped, splits_of, stored, write_folder
from scipy.spatial.transform import Rotation

from spl_tf.datasets import Dataset
from spl_tf.datasets.sources import base
from spl_tf.datasets.sources.folder import FolderSource
from spl_tf.errors import SplError
from spl_tf.geometry import Mirror, Skeleton
from spl_tf.io import Motion

SPLITS = ("train", "validation", "test")
PARTNERS = (0, 1, 2, 5, 6, 3, 4, 10, 11, 12, 7, 8, 9)
ARM, HAND, LEG = map(BIPED.names.index, ("LArm", "LHand", "LLeg"))


@pytest.fixture
def load(tmp_path):
    """Packs the clips without writing TFDS records, which is quicker."""

    def prepared(motions=(), source=None, **options):
        source = source or write_folder(tmp_path / "in", motions)
        return Dataset(FolderSource.create(source=source, **options).pack(tmp_path / "out"))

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


def scaled(motion, factor):
    offsets = np.multiply(motion.skeleton.offsets, factor)
    return with_offsets(motion, offsets).replace(root_positions=factor * motion.root_positions)


def below_a_top_joint(motion, top_rotations, top_positions):
    """The same motion in the world, on a rig with one more joint above the hips."""
    parents = (-1, *(parent + 1 for parent in BIPED.parents))
    skeleton = Skeleton(("Reference", *BIPED.names), parents, [(0, 0, 0), *BIPED.offsets], "")
    back = Rotation.from_rotvec(top_rotations).inv()
    inner = in_other_world(motion.replace(root_positions=motion.root_positions - top_positions), back)
    rotations = np.concatenate([top_rotations[:, None], inner.rotations], axis=1)
    return Motion(skeleton, rotations, top_positions, motion.fps, {1: inner.root_positions})


def only_clip(data):
    """The one clip of a folder whose lists keep it whole, and its rotations."""
    (clip,) = data.clips("all")
    return clip, stored(data, clip.name)[0]


@pytest.fixture
def whole(load, tmp_path):
    lists = fake_data.write_lists(tmp_path / "lists", ["clip_0.bvh"], [], [])
    return lambda motion: only_clip(load([motion], split_dir=lists, fps=motion.fps))


def test_five_clips_at_mixed_rates_by_different_performers(load):
    rates, sizes = (60, 60, 120, 24, 100), (0.8, 0.9, 1.0, 1.1, 1.4)
    data = load(with_offsets(biped(i, fps=rates[i]), np.multiply(BIPED.offsets, sizes[i])) for i in range(5))
    spec = data.spec
    assert (spec.fps, data.description.stored_fps, spec.seed_frames, spec.horizon) == (30, 60, 60, 12)
    assert (spec.up, spec.root, data.description.mirror) == ("y", 0, Mirror(PARTNERS, 0))
    assert {BIPED.names[joint] for joint in range(13) if joint not in spec.modelled} == {"LToe", "RToe"}
    np.testing.assert_allclose(spec.skeleton.offsets, BIPED.offsets)
    assert [len(data.clips(split)) for split in SPLITS] == [3, 1, 1]
    for clip, size in zip(data.clips("all"), sizes):
        np.testing.assert_allclose(data.offsets(clip), np.multiply(BIPED.offsets, size))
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
        ({"up": "sky"}, "Unknown up axis 'sky'"),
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


def test_a_top_joint_that_moves_in_one_clip_is_not_the_root_and_the_body_stays_where_it_was(load):
    still = np.zeros((360, 3))
    moving = np.outer(np.linspace(0, 1, 360), [0, 1, 0]), biped(0).root_positions * [1, 0, 1]
    motions = [below_a_top_joint(biped(seed), *(moving if seed == 0 else (still, still))) for seed in range(5)]
    data = load(motions)
    assert (data.spec.root, data.spec.modelled[0]) == (1, 1)
    for seed in range(2):
        rotations, root = stored(data, f"clip_{seed}.bvh")
        assert not np.ptp(rotations[:, 0], axis=0).any()
        np.testing.assert_allclose(root, biped(seed).root_positions, atol=1e-3)
        assert angles_between(rotations[:, 1:], biped(seed).rotations).max() < 1e-4


def test_a_rig_of_one_joint(load):
    skeleton = Skeleton(("Box",), (-1,), [(0, 0, 0)], "")
    data = load(Motion(skeleton, m.rotations[:, :1], m.root_positions, 60) for m in map(biped, range(5)))
    assert data.sampler("train", 2, augment=True)(0)[1]["rotations"].shape == (2, 12, 1, 3)
    assert data.fixed("test").glitched == 0


def test_a_pinned_rig_keeps_the_joint_where_it_branches_as_its_root(decide):
    motion = biped()
    motion.rotations[:, 0], motion.root_positions[:] = 0, 0
    spec = decide([motion]).spec
    assert (spec.root, spec.modelled[0], spec.up) == (0, 1, "y")


@pytest.mark.parametrize(("up", "turn"), [("z", [90, 0, 0]), ("-z", [-90, 0, 0]), ("x", [0, 0, -90])])
def test_the_up_axis_comes_from_the_motion_and_not_the_rest_pose(decide, up, turn):
    described = decide(in_other_world(biped(seed), Rotation.from_rotvec(turn, degrees=True)) for seed in range(5))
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


def copies_of(motion):
    mirror = Mirror(PARTNERS, 0)
    return [
        motion.replace(
            rotations=mirror.rotations(motion.rotations), root_positions=mirror.points(motion.root_positions)
        ),
        motion[71:301],
        motion.replace(rotations=motion.rotations.round(2)),
        motion[::2],
    ]


def test_mirrored_trimmed_rounded_and_resampled_copies_share_a_split(load):
    data = load(copy for motion in map(biped, range(5)) for copy in (motion, *copies_of(motion)))
    found = splits_of(data)
    assert set(found.values()) == set(SPLITS)
    assert all(found[f"clip_{number}.bvh"] == found[f"clip_{number - number % 5}.bvh"] for number in range(25))


def test_a_take_that_is_split_by_time_has_no_copy_in_training(load):
    motion = biped(seconds=40)
    data = load([motion[1500:], motion])
    assert splits_of(data) == {f"clip_1.bvh#{number}": split for number, split in enumerate(SPLITS, 1)}
    assert "same recording" in data.description.left_out["clip_0.bvh"]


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
    root = stored(load([scaled(biped(0), 0.01), *map(biped, range(1, 5))]), "clip_0.bvh")[1]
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
def test_a_fast_kick_and_an_arm_that_flips_about_its_bone_are_motion(whole, fps):
    motion = biped(fps=fps)
    seconds = np.arange(len(motion)) / fps
    motion.rotations[:, LEG, 0] -= 1.4 * np.exp(-(((seconds - 3) / 0.09) ** 2))  # The foot reaches 11 m/s.
    twist = Rotation.from_rotvec(np.outer(seconds > 2, [2.5, 0, 0]))
    motion.rotations[:, ARM] = (Rotation.from_rotvec(motion.rotations[:, ARM]) * twist).as_rotvec()
    clip, rotations = whole(motion)
    assert clip.glitches == ()
    assert angles_between(rotations, motion.rotations).max() < 1e-5


@pytest.mark.parametrize(("frames", "noise"), [(1, 0), (5, 0), (200, 0), (200, 1e-3)])
def test_a_leading_t_pose_is_dropped(whole, frames, noise):
    motion = biped(1)
    motion.rotations[:frames] = np.random.default_rng(0).normal(0, noise, (frames, 13, 3))
    motion.root_positions[:frames] = 0
    clip, rotations = whole(motion)
    assert clip.glitches == ()
    assert angles_between(rotations, motion.rotations[frames:]).max() < 1e-5


@pytest.mark.parametrize(
    ("frames", "joints", "glitches"),
    [(slice(100, 101), LEG, (99, 100)), (slice(100, 108), ARM, (99, 107)), (slice(100, None), slice(None), (99,))],
)
def test_a_jump_is_marked_and_stored_as_it_was_recorded(whole, frames, joints, glitches):
    motion = biped()
    motion.rotations[frames, joints] += 1.0
    motion.root_positions[200:] += 50
    clip, rotations = whole(motion)
    assert clip.glitches == (*glitches, 199)
    assert angles_between(rotations, motion.rotations).max() < 1e-5


def test_glitches_keep_their_place_at_another_rate_and_in_a_split_by_time(load):
    motion = biped(seconds=40, fps=240)
    motion.root_positions[:, 1] = 90
    motion.root_positions[1001:9400, 1] += 100
    data = load([motion])
    assert data.description.stored_fps == 120
    assert data.fixed("train").glitched > 0
    for split in SPLITS:
        heights = np.concatenate([part["root_positions"][..., 1] for part in data.sampler(split, 300)(0)], axis=1)
        assert not np.ptp(heights, axis=1).any()


def test_files_that_are_read_in_other_processes_give_the_same_data(load, tmp_path, monkeypatch):
    source = write_folder(tmp_path / "in", (biped(seed, seconds=1) for seed in range(5)))
    (source / "bad.bvh").write_text("HIERARCHY")
    alone = load(source=source, skip_bad=True).description
    monkeypatch.setattr(base, "_WORKER_BYTES", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert Dataset(FolderSource(source, skip_bad=True).pack(tmp_path / "again")).description == alone
    assert list(alone.left_out) == ["bad.bvh"]


def test_real_cmu_clips(load):
    data = load(source=fake_data.real("bvh"))
    assert (data.spec.up, data.spec.fps, data.description.stored_fps, len(data.spec.modelled)) == ("y", 30, 120, 26)
    names = data.spec.skeleton.names
    assert names[data.description.mirror.partners[names.index("LThumb")]] == "RThumb"
    assert len(data.frames) > 0.99 * 59_734
    windows = data.fixed("all")
    assert 0 < windows.glitched < 0.1 * len(windows)


def test_real_walks_of_which_one_slides_the_top_joint(load):
    if "SPL_TF_USER_FILES" not in os.environ:
        pytest.skip("SPL_TF_USER_FILES is not set")
    data = load(source=Path(os.environ["SPL_TF_USER_FILES"], "top_joint_slides"))
    assert data.spec.skeleton.names[data.spec.root] == "Hips"
    assert all(np.ptp(stored(data, clip.name)[1], axis=0).max() > 50 for clip in data.clips("all"))
