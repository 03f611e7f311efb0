import numpy as np
import pytest
import rigs
from scipy.spatial.transform import Rotation, Slerp

from spl_tf import SplError
from spl_tf.geometry.interpolation import lerp_rotvecs
from spl_tf.io import formats, read_motion, write_motion


@pytest.fixture
def motion(tmp_path):
    return read_motion(rigs.take(rigs.ODD, frames=21, fps=100, swing=400).write(tmp_path / "clip.bvh"))


def test_a_slice_cuts_everything_that_has_frames(motion, tmp_path):
    part = motion[4:15:2]
    assert (len(part), part.fps) == (6, 50)
    np.testing.assert_array_equal(part.positions(), motion.positions()[4:15:2])
    write_motion(tmp_path / "part.bvh", part)
    np.testing.assert_array_equal(rigs.rows(tmp_path / "part.bvh"), rigs.rows(tmp_path / "clip.bvh")[4:15:2])


@pytest.mark.parametrize(("rate", "stride"), [(59.99999, 1), (120.005, 2), (240, 4)])
def test_a_whole_ratio_strides(motion, rate, stride):
    resampled = motion.replace(fps=rate).resample(60)
    assert resampled.fps == 60
    np.testing.assert_array_equal(resampled.rotations, motion.rotations[::stride])


@pytest.mark.parametrize(("rate", "frames"), [(60, 13), (250, 51), (59.94, 12)])
def test_other_ratios_match_scipys_slerp(motion, rate, frames):
    resampled, before, after = motion.resample(rate), np.arange(21) / 100, np.arange(frames) / rate
    for joint in range(len(motion.skeleton)):
        expected = Slerp(before, Rotation.from_rotvec(motion.rotations[:, joint]))(after)
        assert (expected.inv() * Rotation.from_rotvec(resampled.rotations[:, joint])).magnitude().max() < 1e-6
    for new, old in [
        (resampled.root_positions, motion.root_positions),
        (resampled.translations[2], motion.translations[2]),
    ]:
        np.testing.assert_allclose(new[:, 1], np.interp(after, before, old[:, 1]), atol=1e-6)


def test_the_quick_interpolation_stays_near_slerp_across_half_a_turn():
    start = Rotation.from_rotvec([[0, 3.1, 0], [1, -2, 0.5]])
    ends = np.stack([start.as_rotvec(), (start * Rotation.from_euler("y", 15, degrees=True)).as_rotvec()])
    for share, pose in zip([0.2, 0.8], lerp_rotvecs(ends, np.array([0.2, 0.8]))):
        expected = start * Rotation.from_euler("y", 15 * share, degrees=True)
        assert (expected.inv() * Rotation.from_rotvec(pose)).magnitude().max() < np.radians(0.4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.replace(rotations=m.rotations[:, :2]), r"`rotations`.*\(21, 6, 3\).*\(21, 2, 3\)"),
        (lambda m: m.replace(root_positions=m.root_positions * np.nan), "`root_positions` holds nan"),
        (lambda m: m.replace(translations={6: m.root_positions}), "`translations` must be for joints 1 to 5"),
        (lambda m: m.resample(0), "`fps`"),
        (lambda m: m.replace(fps=0.001).resample(10_000), "1 to 2000000 frames"),
        (lambda m: m[5:5], "this has 0"),
    ],
)
def test_a_bad_motion_cannot_be_made(motion, mistake, message):
    with pytest.raises(SplError, match=message):
        mistake(motion)


@pytest.mark.parametrize("name", ["~/new földer/a clip.BVH", "~/a clip é.npz"])
def test_paths_as_people_type_them(motion, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_motion(name, motion)
    assert (tmp_path / name[2:]).is_file()
    np.testing.assert_allclose(read_motion(name).positions(), motion.positions(), atol=1e-5)


def test_a_wrong_path_is_named(tmp_path):
    (tmp_path / "folder.bvh").mkdir()
    for name, message in {"none.bvh": "No such file", "clip.fbx": "Blender converts", "folder.bvh": "regular"}.items():
        with pytest.raises(SplError, match=f"{name}.*{message}"):
            read_motion(tmp_path / name)


def test_a_full_disk_leaves_the_old_file(motion, tmp_path, monkeypatch):
    def run_out_of_space(path, _):
        path.write_text("HIERARCHY")
        raise OSError(28, "No space left on device")

    before = (tmp_path / "clip.bvh").read_bytes()
    monkeypatch.setitem(formats._WRITERS, ".bvh", run_out_of_space)
    with pytest.raises(SplError, match="No space left"):
        write_motion(tmp_path / "clip.bvh", motion)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
