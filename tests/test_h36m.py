"""The Human3.6M reader and dataset."""

import shutil

import fake_data
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from spl_tf import limits, specs
from spl_tf.datasets import load_dataset
from spl_tf.errors import SplError
from spl_tf.io.h36m import read_h36m, read_rows

ROWS = fake_data.h36m_rows(0, 4).round(5)
TEXT = "".join(",".join(map(str, row)) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return fake_data.write_h36m(tmp_path_factory.mktemp("h36m"))


@pytest.fixture
def subjects(source, tmp_path):
    return shutil.copytree(source / "h3.6m" / "dataset", tmp_path / "copy")


def test_a_tilted_walk_comes_back_level_and_in_metres(tmp_path):
    heading = np.linspace(0, 5, 200)
    turns = Rotation.from_rotvec(np.outer(heading, [0, 1, 0]))
    path = np.stack([1 - np.cos(heading), 0 * heading, np.sin(heading)], axis=1)
    # The pelvis leans by 20 degrees and the legs lean back: a tilt that the file does not hold.
    lean = Rotation.from_rotvec([0.35, 0, 0])
    pelvis, rows = turns * lean, np.zeros((200, 33, 3))
    rows[1:, 0] = 1000 * pelvis[:-1].inv().apply(np.diff(path, axis=0))
    rows[1:, 1] = -(pelvis[:-1].inv() * pelvis[1:]).as_rotvec()
    rows[:, [2, 7, 12]] = lean.as_rotvec()
    np.savetxt(tmp_path / "walk.txt", rows.reshape(200, 99), delimiter=",")

    motion = read_h36m(tmp_path / "walk.txt")
    assert fake_data.angles_between(motion.rotations[:, 0], pelvis.as_rotvec()).max() < 0.01
    np.testing.assert_allclose(motion.root_positions, np.add(path, [0, 0.897, 0]), atol=0.01)
    np.testing.assert_array_equal(motion.rotations[:, 1:], -rows[:, 2:])


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT + "\n \r\n\n",
        TEXT.replace(",", ", "),
    ],
    ids=["crlf", "cr", "bom", "blank lines", "spaces"],
)
def test_text_saved_in_other_ways_reads_the_same(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(read_rows(tmp_path / "a.txt"), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (TEXT + "1,2,3\n", "line 5: found 3 .* expected 99"),
        (TEXT + "\n" + "0," * 98 + "nan", "line 6: column 99 is 'nan'"),
        ("1e999" + ",0" * 98, "line 1: column 1 is '1e999'"),
        (TEXT + "0," + ",0" * 97, "line 5: column 2 is ''"),
        ("x," * 98 + "x\n" + TEXT, "line 1: column 1 is 'x'"),
    ],
    ids=["empty", "short row", "nan", "infinite", "empty cell", "header"],
)
def test_a_fault_names_the_file_and_line(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(SplError, match=f"a.txt.*{message}"):
        read_h36m(tmp_path / "a.txt")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(SplError, match="limit"):
        read_rows(tmp_path / "a.txt")


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    edits=st.lists(
        st.tuples(
            st.integers(0, len(TEXT)),
            st.sampled_from([0, 1, 9, 900, 9000]),
            st.binary(max_size=6) | st.sampled_from([b",", b"\n", b"e300", b"99999", b"nan", b"#", b'"', b"\0", b""]),
        ),
        max_size=3,
    )
)
def test_damage_gives_a_motion_or_our_error(tmp_path_factory, edits):
    data = bytearray(TEXT.encode())
    for start, length, replacement in edits:
        data[start : start + length] = replacement
    path = tmp_path_factory.getbasetemp() / "fuzzed.txt"
    path.write_bytes(data)
    try:
        assert np.isfinite(read_h36m(path).positions()).all()
    except SplError as error:
        assert str(path) in str(error)


def test_the_dataset_has_the_usual_splits_and_labels(source, tmp_path):
    data = load_dataset("h36m", source, data_dir=tmp_path)
    assert (data.spec, data.description.stored_fps, data.description.protocol) == (specs.H36M, 50, "h36m_euler")
    subjects = {split: {e.name.split("/")[0] for e in data.clips(split)} for split in ("train", "validation", "test")}
    assert subjects == {"train": {"S1", "S6", "S7", "S8", "S9"}, "validation": {"S11"}, "test": {"S5"}}
    assert len(data.clips("all")) == 210
    assert all(f"/{data.spec.actions[entry.action]}_" in entry.name for entry in data.clips("all"))
    rows = np.loadtxt(source / "h3.6m/dataset/S5/eating_2.txt", delimiter=",")
    np.testing.assert_allclose(fake_data.stored(data, "S5/eating_2")[0].reshape(6, 96)[:, 3:], -rows[:, 6:], atol=1e-6)


def test_all_bad_and_missing_recordings_are_listed_at_once(subjects, tmp_path):
    (subjects / "S1/eating_1.txt").write_text("1,2\n")
    (subjects / "S5/posing_2.txt").unlink()
    (subjects / "S9/smoking_1.txt").write_text("")
    listed = r"(?s)3 files.*S1/eating_1.txt, line 1.*S5/posing_2.txt is missing.*S9/smoking_1.txt.*empty"
    with pytest.raises(SplError, match=listed):
        load_dataset("h36m", subjects, data_dir=tmp_path / "prepared")


def test_a_missing_subject_is_named(subjects, tmp_path):
    shutil.rmtree(subjects / "S11")
    with pytest.raises(SplError, match="no recordings of S11 below"):
        load_dataset("h36m", subjects, data_dir=tmp_path / "prepared")


def test_two_copies_of_a_subject_are_not_chosen_between(subjects, tmp_path):
    shutil.copytree(subjects / "S5", subjects / "old/S5")
    with pytest.raises(SplError, match=r"Both .*copy/S5/.* and .*old/S5/"):
        load_dataset("h36m", subjects, data_dir=tmp_path / "prepared")


def test_a_test_recording_under_a_training_name_is_an_error(subjects, tmp_path):
    (subjects / "S6/posing_1.txt").write_text((subjects / "S5/posing_2.txt").read_text(), newline="\r\n")
    with pytest.raises(SplError, match=r"S5/posing_2.txt and .*S6/posing_1.txt"):
        load_dataset("h36m", subjects, data_dir=tmp_path / "prepared")


@pytest.mark.parametrize("name", ["S1/walking_1", "S5/walking_1", "S7/discussion_1"])
def test_real_subjects_stand_on_the_floor(name):
    heights = read_h36m(next(fake_data.real("h36m").rglob(f"{name}.txt"))).positions()[..., 1]
    assert np.quantile(np.abs(heights[:, [4, 9]].min(axis=1)), 0.9) < 0.03
    assert 1.3 < np.median(heights[:, 14]) < 1.7
