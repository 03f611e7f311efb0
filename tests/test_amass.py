"""The AMASS dataset: its flavours, its splits and the DIP reader."""

import collections
import os
import pickle
import struct

import fake_data
import numpy as np
import pytest
from fake_data import splits_of, stored, write_amass, write_dip, write_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from spl_tf import specs
from spl_tf.datasets import load_dataset
from spl_tf.datasets.sources import splits
from spl_tf.errors import SplError
from spl_tf.evaluation import protocol_windows
from spl_tf.io import write_motion
from spl_tf.io.dip import read_dip


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def load(source, tmp_path):
    return lambda below="", **options: load_dataset("amass", source / below, data_dir=tmp_path / "prepared", **options)


def test_every_flavour_and_rate_is_stored_at_60_hz(source, load):
    rates = {"a_poses.npz": 60, "b_stageii.npz": 120.00005, "c_poses.npz": 100, "d_poses.npz": 59.99999}
    for seed, (name, fps) in enumerate(rates.items()):
        write_amass(source / name, seed, round(fps) + 1, fps)
    modelled = write_dip(source / "e.pkl", frames=61)
    np.savez(source / "shape.npz", betas=np.zeros(16))
    (source / "._a_poses.npz").write_text("macOS leaves these")

    data = load()
    assert (data.spec, data.description.protocol, data.description.left_out) == (specs.AMASS, "amass", {})
    assert [entry.source_fps for entry in data.clips("all")] == [*rates.values(), 60]
    for seed, name in enumerate(rates):
        rotations, root = stored(data, name)
        np.testing.assert_allclose(
            rotations, fake_data.waves(seed, 61, 55 if "ii" in name else 52, 60)[:, :22], atol=1e-3
        )
        np.testing.assert_allclose(root[:, 0] - root[0, 0], np.arange(61) / 60, atol=1e-5)
    np.testing.assert_allclose(stored(data, "e.pkl")[0][:, specs.AMASS.modelled], modelled, atol=1e-6)


def test_the_hash_gives_90_5_5():
    counts = collections.Counter(splits.by_hash(f"subject/{number}") for number in range(10_000))
    assert [counts[split] for split in ("train", "validation", "test")] == pytest.approx([9000, 500, 500], abs=80)


def test_a_clip_keeps_its_split_in_the_other_flavour_and_from_a_subset_s_folder(source, load):
    for seed in range(40):
        write_amass(source / f"CMU/01/{seed}_poses.npz", seed, 2)
        write_amass(source / f"X/CMU/01/{seed}_stageii.npz", seed + 100, 2)
    whole = splits_of(load())
    assert set(whole.values()) == {"train", "validation", "test"}
    for name, split in splits_of(load("CMU")).items():
        assert split == whole[f"CMU/{name}"] == whole[f"X/CMU/{name.replace('poses', 'stageii')}"]


def test_splits_by_subset(source, load):
    expected = {"KIT/3/a.npz": "train", "HDM05/x/a.npz": "validation", "BioMotionLab_NTroje/x/a.npz": "test"}
    for seed, name in enumerate([*expected, "GRAB/s1/a.npz"]):
        write_amass(source / name, seed, 2)
    data = load(splits="subset")
    assert splits_of(data) == expected
    assert list(data.description.left_out) == ["GRAB/s1/a.npz"]
    assert splits_of(load("HDM05", splits="subset")) == {"x/a.npz": "validation"}


def test_dip_s_folders_split_by_subset(source, load):
    expected = {"AMASS_Eyes": "train", "JointLimit": "train", "HEva_60FPS": "validation", "AMASS_BioMotion": "test"}
    for seed, folder in enumerate(expected):
        write_dip(source / folder / "a.pkl", seed, 2)
    assert splits_of(load(splits="subset")) == {f"{folder}/a.pkl": split for folder, split in expected.items()}


def test_smpl_x_files_with_a_doubtful_rate_wait_for_the_user_to_state_it(source, load):
    names = ["CMU/01/a_poses.npz", "KIT/1/a_stageii.npz", "CMU/02/a_stageii.npz", "CMU/62/a_stageii.npz"]
    for seed, name in enumerate([*names, "TotalCapture/s1/a_stageii.npz"]):
        write_amass(source / name, seed, 5, fps=120)
    data = load()
    assert sorted(splits_of(data)) == names[:2]
    assert list(data.description.left_out) == ["CMU (2 SMPL-X files)", "TotalCapture (1 SMPL-X file)"]
    with pytest.raises(SplError, match=r"(?s)no usable clips.*reported to be 60. State it with --rates=TotalCapture="):
        load("TotalCapture")

    data = load(rates=["CMU/62=60", "CMU=120", "TotalCapture=60"])
    assert [(clip.source_fps, clip.frames) for clip in data.clips("all")] == [
        (120, 3),
        (120, 3),
        (60, 5),
        (120, 3),
        (60, 5),
    ]
    assert load("TotalCapture", rates={"TotalCapture": 60}).clips("all")[0].frames == 5
    for rates, message in [({"TotalCaptur": 60}, "no such folder"), (["CMU"], "as in"), ({"CMU": 0}, "must be from")]:
        with pytest.raises(SplError, match=message):
            load(rates=rates)


def test_lists_as_people_save_them(source, load, tmp_path):
    for seed, name in enumerate(["a/one.npz", "a/two words.npz", "b/cafe\u0301.npz", "b/other.npz"]):
        write_amass(source / name, seed, 2)
    lists = write_lists(tmp_path / "lists", ["\ufeff./a/one.npz\r", ""], ["a\\two words.npz "], ["b/caf\xe9.npz"])
    data = load(split_dir=lists)
    assert splits_of(data) == {"a/one.npz": "train", "a/two words.npz": "validation", "b/caf\xe9.npz": "test"}
    assert data.description.left_out == {"b/other.npz": "in none of the list files"}
    for encoding in ("utf-16", "cp1252"):  # As PowerShell and an old Notepad save them.
        (lists / "test.txt").write_text("b/caf\xe9.npz\r\n", encoding=encoding)
        assert splits_of(load(split_dir=lists)) == splits_of(data)


def test_the_paper_s_lists(source, load, tmp_path):
    folders = {"AMASS_CMU_Kitchen": "CMU_Kitchen", "HEva_x": "HEva", "JointLimit": "JointLimit"}
    for seed, (folder, kind) in enumerate(zip(folders, ["training", "validation", "test"])):
        write_dip(source / folder / "a.pkl", seed, 2)
        (tmp_path / f"{kind}_fnames.txt").write_text(f"{folders[folder]}/a.pkl\n")
    expected = {"AMASS_CMU_Kitchen/a.pkl": "train", "HEva_x/a.pkl": "validation", "JointLimit/a.pkl": "test"}
    assert splits_of(load(split_dir=tmp_path)) == expected


def test_faults_in_lists(source, load, tmp_path):
    write_amass(source / "a.npz", frames=2)
    with pytest.raises(SplError, match=r"gone.npz is missing, but listed in .*test.txt, line 2"):
        load(split_dir=write_lists(tmp_path, ["a.npz"], [], ["", "gone.npz"]))
    with pytest.raises(SplError, match=r"a.npz is in two splits: .*train.txt, line 1 and .*test.txt, line 1"):
        load(split_dir=write_lists(tmp_path, ["a.npz"], [], ["a.npz"]))
    with pytest.raises(SplError, match="not both"):
        load(split_dir=tmp_path, splits="subset")
    (tmp_path / "validation.txt").unlink()
    with pytest.raises(SplError, match=r"has no validation\.txt"):
        load(split_dir=tmp_path)


def test_copies_go_to_one_split(source, load, tmp_path):
    for name, (seed, frames, fps) in {"a.npz": (0, 480, 120), "b.npz": (1, 300, 60), "c.npz": (0, 400, 60)}.items():
        write_amass(source / name, seed, frames, fps)
    data = load(split_dir=write_lists(tmp_path, ["c.npz"], [], ["a.npz", "b.npz"]))
    assert splits_of(data) == {"a.npz": "train", "b.npz": "test", "c.npz": "train"}
    assert "Moved a.npz from test to train: it is the same recording as c.npz." in data.description.notes


def test_all_bad_files_are_listed_at_once_or_skipped(source, load):
    write_amass(source / "good.npz", frames=2)
    (source / "cut.npz").write_bytes((source / "good.npz").read_bytes()[:500])
    (source / "empty.pkl").touch()
    (source / "link.npz").symlink_to("nowhere")
    np.savez(source / "nan.npz", poses=np.full((2, 156), np.nan), trans=np.zeros((2, 3)), mocap_framerate=60)
    np.savez(source / "labels.npz", labels=np.arange(3))
    (source / "other.pkl").write_bytes(pickle.dumps({"pose": []}))
    write_motion(source / "rig.npz", fake_data.biped(seconds=0.1))
    write_amass(source / "slow.npz", frames=100, fps=0.001)
    with pytest.raises(
        SplError, match=r"(?s)8 files.*cut.npz.*empty.pkl.*labels.*link.npz.*nan.npz.*`poses`.*other.*rig.npz.*slow.npz"
    ):
        load()
    data = load(skip_bad=True)
    assert list(splits_of(data)) == ["good.npz"]
    assert len(data.description.left_out) == 8


@pytest.mark.parametrize("protocol", range(6))
def test_dip_pickles_of_every_protocol(tmp_path, protocol):
    expected = write_dip(tmp_path / "a.pkl", frames=3, protocol=protocol)
    np.testing.assert_allclose(read_dip(tmp_path / "a.pkl").rotations[:, specs.AMASS.modelled], expected, atol=1e-7)


def test_a_dip_pickle_as_python_2_wrote_it(tmp_path):
    quarter_turn = np.tile([0.0, -1, 0, 1, 0, 0, 0, 0, 1], 15).astype("<f8").tobytes()
    (tmp_path / "a.pkl").write_bytes(
        b"\x80\x02}U\x05poses]cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x87\x85cnumpy\ndtype\nU\x02f8K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T" + struct.pack("<i", len(quarter_turn)) + quarter_turn + b"tbas."
    )
    np.testing.assert_allclose(read_dip(tmp_path / "a.pkl").rotations[0, 1], [0, 0, np.pi / 2], atol=1e-7)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"poses": [MakesAFolder()]}))
    with pytest.raises(SplError, match=r"a\.pkl.*mkdir.*only NumPy arrays"):
        read_dip(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        ([np.zeros(72)], "frame 0 has 72 values"),
        ([np.tile(np.eye(3).ravel(), 15), np.full(135, np.nan)], "frame 1 holds something other"),
        (np.zeros((2, 135), object), "not of numbers"),
        ([], "but this has 0"),
    ],
)
def test_bad_dip_poses_name_the_key(tmp_path, poses, message):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"poses": poses}))
    with pytest.raises(SplError, match=f"a.pkl: key `poses`.*{message}"):
        read_dip(tmp_path / "a.pkl")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(protocol=st.sampled_from([2, 5]), start=st.integers(0, 260), patch=st.binary(min_size=1, max_size=5))
def test_a_damaged_pickle_gives_a_motion_or_our_error(tmp_path_factory, protocol, start, patch):
    path = tmp_path_factory.getbasetemp() / "fuzzed.pkl"
    write_dip(path, frames=2, protocol=protocol)
    data = path.read_bytes()
    path.write_bytes(data[:start] + patch + data[start + len(patch) :])
    try:
        assert np.isfinite(read_dip(path).rotations).all()
    except SplError as error:
        assert str(path) in str(error)


def test_the_real_clips_give_the_protocol_s_windows(tmp_path):
    data = load_dataset("amass", fake_data.real("smpl"), data_dir=tmp_path)
    assert len(protocol_windows(data, "amass", "all")) == 560
