"""Recordings are known by their motion, and unrelated ones are not taken for copies."""

import fake_data
import numpy as np
import pytest
import toys
from fake_data import biped
from scipy import ndimage

from spl_tf.datasets import store
from spl_tf.errors import SplError
from spl_tf.fingerprints import Fingerprints, fingerprint, matches, matching, twins
from spl_tf.geometry.interpolation import lerp_rotvecs
from spl_tf.io import read_motion


def dance(seed, seconds=8, joints=5):
    """Rotations at 40 Hz that never repeat."""
    return 2 * ndimage.gaussian_filter1d(np.random.default_rng(seed).normal(size=(40 * seconds, joints, 3)), 6, axis=0)


def resampled(poses, fps, new_fps):
    return lerp_rotvecs(poses, np.arange(0, len(poses) - 1, fps / new_fps)), new_fps


COPIES = {
    "mirrored": lambda poses, fps: (poses[:, ::-1] * [1, -1, -1], fps),
    "trimmed": lambda poses, fps: (poses[len(poses) // 4 + 1 : -len(poses) // 7], fps),
    "rounded": lambda poses, fps: (np.radians(np.degrees(poses).round()), fps),
    "slower rate": lambda poses, fps: resampled(poses, fps, 25),
    "faster rate": lambda poses, fps: resampled(poses, fps, 100),
    "all at once": lambda poses, fps: resampled(poses[37:, ::-1].round(2), fps, 30),
}


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_each_copy_finds_its_original_and_no_other(copy):
    originals = [fingerprint(dance(seed), 40) for seed in range(40)]
    copies = [fingerprint(*copy(dance(seed), 40)) for seed in range(0, 40, 4)]
    assert matches(copies, originals) == {(number, 4 * number) for number in range(10)}


def test_keypoints_are_known_in_another_unit_and_heading_and_with_points_lost():
    points = [biped(seed).positions() for seed in range(5)]
    copy = 0.01 * points[3][50:, :, ::-1]
    copy[100:104, 4] = np.nan
    assert matches([fingerprint(copy, 60, "positions")], [fingerprint(p, 60, "positions") for p in points]) == {(0, 3)}


def test_overlapping_parts_and_many_copies_form_one_group():
    long = dance(0, seconds=20)
    clips = {"other": dance(1), "start": long[:300], "end": long[500:], "middle": long[150:650]}
    clips |= {f"copy {number}": dance(2)[number:] for number in range(30)}
    groups = twins({name: fingerprint(poses, 40) for name, poses in clips.items()})
    assert list(groups.values()) == ["other", *["start"] * 3, *["copy 0"] * 30]


def test_a_clip_too_short_or_too_still_to_judge_matches_only_its_exact_copy():
    still = np.ones((200, 5, 3))
    clips = [dance(0)[:3], dance(1)[:3], still, 2 * still, dance(0)[:3], still.copy()]
    groups = twins({str(number): fingerprint(poses, 40) for number, poses in enumerate(clips)})
    assert "".join(groups.values()) == "012302"
    assert twins({}) == {}


def test_the_comparisons_grow_with_the_data_and_not_with_its_square(monkeypatch):
    clips = [fingerprint(dance(seed), 40) for seed in range(400)]
    compared, mismatch = [], matching._mismatch
    monkeypatch.setattr(matching, "_mismatch", lambda *args: compared.append(len(args[1])) or mismatch(*args))
    assert not matches(clips)
    assert 0 < sum(compared) < 6 * 8 * 8 * len(clips)  # A few for each value of each curve.


def test_a_set_is_stored_exactly_and_damage_is_named():
    known = Fingerprints(frozenset(fingerprint(dance(seed)[:frames], 40) for seed, frames in enumerate((2, 99, 320))))
    assert Fingerprints.from_array(known.to_array()) == known
    assert Fingerprints.from_array(Fingerprints().to_array()) == Fingerprints()
    with pytest.raises(SplError, match="damaged"):
        Fingerprints.from_array(known.to_array()[:40])


def test_a_dataset_leaves_out_what_was_trained_on_under_any_name(tmp_path):
    def dataset(name, clips):
        made = [store.Recording(clip, split, poses, np.zeros((len(poses), 3)), 40) for clip, split, poses in clips]
        return toys.dataset(tmp_path / name, made)

    seen = dataset("first", [("a", "train", dance(0)), ("b", "test", dance(1))]).fingerprints("train")
    data = dataset("second", [("x", "test", dance(0)[50:]), ("y", "test", dance(1)), ("z", "train", dance(0))])
    rest, names = data.without(seen, "test")
    assert (names, [clip.name for clip in rest.clips("all")]) == (["x"], ["y", "z"])
    assert (len(rest.fingerprints("test")), len(data.clips("all"))) == (1, 3)
    assert data.without(Fingerprints())[1] == []


def test_real_clips_are_told_apart_found_again_and_take_under_400_kb_for_twelve_hours():
    motions = [read_motion(path) for path in sorted(fake_data.real("smpl").rglob("*_poses.npz"))]
    known = [fingerprint(motion.rotations, motion.fps) for motion in motions]
    assert not matches(known)
    found = matches([fingerprint(*COPIES["all at once"](m.rotations, m.fps)) for m in motions], known)
    assert all(one == other for one, other in found)
    assert len(found) > 0.95 * len(motions)
    hours = sum(len(motion) / motion.fps for motion in motions) / 3600
    assert Fingerprints(frozenset(known)).to_array().nbytes * 12 / hours < 400_000
