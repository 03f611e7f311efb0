"""The folder dataset on keypoints, and on files of several formats."""

import fake_data
import numpy as np
import pytest
import tensorflow_datasets as tfds
from fake_data import BIPED, biped, splits_of, stored

from spl_tf.datasets import Dataset, builders
from spl_tf.datasets.sources.folder import FolderSource
from spl_tf.errors import SplError
from spl_tf.io import Keypoints, write_motion


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def load(source, tmp_path):
    return lambda **options: Dataset(FolderSource.create(**{"source": source} | options).pack(tmp_path / "out"))


def tracked(points):
    return Keypoints(points, 60, names=BIPED.names, parents=BIPED.parents)


def test_keypoints_in_several_formats_and_units_give_positions_and_what_was_seen(source, load):
    clips = [biped(seed).positions() for seed in range(5)]
    clips[0][100:110, 4] = np.nan
    for number, ending in enumerate(["npz", "trc", "csv", "npz", "npz"]):
        write_motion(source / f"{number}.{ending}", tracked(clips[number] * (10 if number == 3 else 1)))
    data = load(fps=60)
    assert (data.spec.pose, data.spec.up, data.spec.root) == ("positions", "y", 0)
    assert (data.spec.skeleton.names, data.spec.skeleton.parents) == (BIPED.names, BIPED.parents)
    for clip, points in zip(data.clips("all"), clips, strict=True):
        np.testing.assert_allclose(stored(data, clip.name)[0], points, atol=0.01)

    seed, future = data.fixed("all")[:1].cut()
    assert set(seed) == set(future) == {"positions", "seen"}
    np.testing.assert_array_equal(seed["seen"][0], np.isfinite(clips[0][:120, :, 0]))
    np.testing.assert_allclose(seed["positions"][0], np.nan_to_num(clips[0][:120]), atol=0.01)
    with pytest.raises(SplError, match="for rotations, but the folder data holds positions"):
        data.fixed("all", data.spec.replace(pose="rotations"))


def test_a_point_that_jumps_is_noise_but_a_body_that_jumps_or_is_gone_is_a_glitch(source, load, tmp_path):
    points = biped().positions()
    points[50, 4] += 60
    points[100:] += 60
    points[150:155] = points[200:240] = points[320:] = np.nan
    write_motion(source / "a.npz", tracked(points))
    (clip,) = load(split_dir=fake_data.write_lists(tmp_path / "lists", ["a.npz"], [], [])).clips("all")
    assert (clip.frames, clip.glitches) == (320, (99, *range(199, 240)))


def test_bare_arrays_take_their_rate_from_fps_and_never_from_a_model(source, load):
    for seed in range(5):
        np.save(source / f"{seed}.npy", biped(seed).positions())
    with pytest.raises(SplError, match=r"(?s)5 files.*0.npy.*fps"):
        load(model_fps=30)
    data = load(fps=60, model_fps=20)
    assert (data.spec.fps, data.description.stored_fps, data.spec.joints) == (20, 60, 13)
    assert [(clip.source_fps, clip.frames) for clip in data.clips("all")] == [(60, 360)] * 5


def test_stated_rates_replace_wrong_and_doubtful_ones(source, load, caplog):
    fake_data.write_amass(source / "TotalCapture/s1/a_stageii.npz", 0, 30, fps=120)
    fake_data.write_amass(source / "mine/b.npz", 1, 30, fps=24)
    data = load(rates={"TotalCapture": 60, "b.npz": 30})
    assert {(clip.name.split("#")[0], clip.source_fps) for clip in data.clips("all")} == {
        ("TotalCapture/s1/a_stageii.npz", 60),
        ("mine/b.npz", 30),
    }
    assert not caplog.text
    assert list(load().description.left_out) == ["TotalCapture (1 SMPL-X file)"]


def test_one_rig_in_several_formats_beside_files_that_are_not_clips(source, load):
    names = ["0.bvh", "1.glb", "2.npz", "3.bvh", "4.bvh"]
    for seed, name in enumerate(names):
        write_motion(source / name, biped(seed))
    write_motion(source / "0.trc", tracked(biped(0).positions()))
    (source / "labels.json").write_text('{"style": 3}')
    data = load()
    assert list(splits_of(data)) == names
    assert sorted(data.description.left_out) == ["0.trc", "labels.json"]
    assert fake_data.angles_between(stored(data, "1.glb")[0], biped(1).rotations).max() < 1e-3
    (source / "cut.bvh").write_text("HIERARCHY")
    with pytest.raises(SplError, match=r"(?s)1 file .*cut.bvh"):
        load()


def test_the_records_of_keypoints_hold_positions(source, tmp_path):
    points = biped().positions()[:8]
    write_motion(source / "a.npz", tracked(points))
    builder = builders.Folder(source=source, data_dir=tmp_path / "out")
    builder.download_and_prepare()
    (example,) = tfds.as_numpy(builder.as_dataset("all"))
    np.testing.assert_allclose(example["positions"], points, atol=1e-3)


def test_real_kinect_tracks(load):
    data = load(source=fake_data.real("unseen/tune/kard"))
    assert (data.spec.pose, data.spec.joints, data.spec.up, data.description.left_out) == ("positions", 15, "y", {})
    windows = data.fixed("all")
    assert windows.glitched < 0.05 * len(windows)
