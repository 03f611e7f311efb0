import json
import os
import re
from pathlib import Path

import bvhio
import numpy as np
import pytest
import rigs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from spl_tf import SplError, limits
from spl_tf.geometry import humans
from spl_tf.io import Motion, read_motion, write_motion

TEXT = rigs.take(frames=4).text()
LINES = TEXT.splitlines()
FIRST_ROW = len(LINES) - 3  # As a line number.


def read_text(folder, text):
    (folder / "clip.bvh").write_bytes(text.encode())
    return read_motion(folder / "clip.bvh")


def with_line(number, line):
    return "\n".join([*LINES[: number - 1], line, *LINES[number:]])


@pytest.mark.parametrize("rig", [rigs.BIPED, rigs.ODD, rigs.STATIC_ROOT])
def test_any_channel_layout_is_read_and_written_back_as_it_was(tmp_path, rig):
    take = rigs.take(rig, swing=400)
    motion = read_motion(take.write(tmp_path / "in.bvh"))
    assert motion.skeleton.names == tuple(row[0] for row in rig)
    np.testing.assert_allclose(motion.positions(), take.positions(), atol=1e-4)

    write_motion(tmp_path / "out.bvh", motion)
    again = read_motion(tmp_path / "out.bvh")
    assert (again.skeleton, again.channels, again.end_sites) == (motion.skeleton, motion.channels, motion.end_sites)
    assert again.fps == pytest.approx(motion.fps)
    np.testing.assert_allclose(rigs.rows(tmp_path / "out.bvh"), take.table(), atol=2e-6)


def test_bvhio_agrees_on_a_written_file(tmp_path):
    take = rigs.take()
    write_motion(tmp_path / "out.bvh", read_motion(take.write(tmp_path / "in.bvh")).replace(tracks={}))
    root = bvhio.readAsHierarchy(str(tmp_path / "out.bvh")).loadPose(17)
    places = [list(joint.PositionWorld) for joint, _, _ in root.layout()]
    np.testing.assert_allclose(places, take.positions()[17], atol=1e-3)


def test_recomputed_angles_carry_on_past_180_degrees_and_through_gimbal_lock(tmp_path):
    take = rigs.take(frames=41)
    for joint, sign in zip(take.values[1:], [1, -1] * 3):
        outer, middle, inner = joint
        joint.update(
            {outer: np.full(41, 400.0), middle: sign * np.arange(41) * 9.0, inner: np.linspace(-170, -250, 41)}
        )
    motion = read_motion(take.write(tmp_path / "in.bvh"))
    first_only = {name: np.repeat(track[:1], 41, axis=0) for name, track in motion.tracks.items()}
    write_motion(tmp_path / "out.bvh", motion.replace(tracks=first_only))
    np.testing.assert_allclose(rigs.rows(tmp_path / "out.bvh"), take.table(), atol=1e-3)


def test_rounding_at_gimbal_lock_does_not_swing_the_channels(tmp_path):
    take = rigs.take(swing=0)
    take.values[1].update(Zrotation=np.full(30, 20.0), Xrotation=np.full(30, 90.0))
    motion = read_motion(take.write(tmp_path / "in.bvh"))
    noise = np.random.default_rng(0).normal(0, 1e-6, motion.rotations.shape)
    write_motion(tmp_path / "out.bvh", motion.replace(rotations=motion.rotations + noise))
    np.testing.assert_allclose(rigs.rows(tmp_path / "out.bvh"), take.table(), atol=1e-2)


def test_a_channel_is_added_when_the_motion_needs_it(tmp_path):
    motion = read_motion(rigs.take(rigs.ODD).write(tmp_path / "in.bvh"))
    edited = motion.replace(rotations=motion.rotations + 0.3)
    write_motion(tmp_path / "out.bvh", edited)
    np.testing.assert_allclose(read_motion(tmp_path / "out.bvh").positions(), edited.positions(), atol=1e-4)


def test_a_skeleton_that_is_not_depth_first_is_reordered(tmp_path):
    rotations = Rotation.random(66, rng=0).as_rotvec().reshape(3, 22, 3)
    motion = Motion(humans.SMPL, rotations, np.ones((3, 3)), 60)
    write_motion(tmp_path / "smpl.bvh", motion)
    again = read_motion(tmp_path / "smpl.bvh")
    order = [again.skeleton.names.index(name) for name in humans.SMPL.names]
    np.testing.assert_allclose(again.positions()[:, order], motion.positions(), atol=1e-6)


SPELLINGS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + TEXT,
    "tabs": TEXT.replace(" ", "\t"),
    "blank lines": "\n" + TEXT.replace("\n", " \n \n"),
    "no last newline": TEXT.rstrip(),
    "brace after the name": re.sub(r"\s+{", " {", TEXT),
    "case": TEXT.replace("End Site", "End site").replace("rotation", "ROTATION").replace("Frames: ", "frames:"),
    "root as JOINT": TEXT.replace("ROOT", "JOINT"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_does_not_matter(tmp_path, name):
    clean, other = read_text(tmp_path, TEXT), read_text(tmp_path, SPELLINGS[name])
    assert (other.skeleton, other.end_sites) == (clean.skeleton, clean.end_sites)
    np.testing.assert_array_equal(other.positions(), clean.positions())


def test_more_rows_than_the_header_says_are_read_with_a_note(tmp_path, caplog):
    motion = read_text(tmp_path, TEXT + LINES[-1])
    assert len(motion) == 5 and "`Frames: 4`, but 5 rows" in caplog.text
    np.testing.assert_array_equal(motion.positions()[4], motion.positions()[3])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("右足ボーン", "cp932"), ("Hüfte", "latin-1"), ("Tête", "latin-1"), ("Голова", "utf-16"), ("头部", "utf-8")],
)
def test_names_are_decoded_and_written_back_in_their_encoding(tmp_path, name, encoding):
    (tmp_path / "in.bvh").write_bytes(TEXT.replace(rigs.BIPED[1][0], name, 1).encode(encoding))
    motion = read_motion(tmp_path / "in.bvh")
    write_motion(tmp_path / "out.bvh", motion)
    assert motion.names[1] == name and f"JOINT {name}\n" in (tmp_path / "out.bvh").read_text(encoding)


ROW = LINES[-1].split()
CHAIN = "HIERARCHY\nROOT a\n{\nOFFSET 0 0 0\n"
FAULTS = {
    "empty": ("", "line 1: expected a BVH file"),
    "mislabelled": ("a,b\n1,2\n", "line 1: expected a BVH file"),
    "cut in the hierarchy": ("\n".join(LINES[:9]), "line 9: .* the end of the file"),
    "cut after a row": ("\n".join(LINES[:-1]), "Frames: 4.* ends after 3"),
    "part of an extra row": (TEXT + "1 2 3", f"line {len(LINES) + 1}: expected 24"),
    "short row": (with_line(FIRST_ROW + 1, " ".join(ROW[1:])), f"line {FIRST_ROW + 1}: expected 24 .* found 23"),
    **{
        word: (with_line(FIRST_ROW + 2, " ".join([word, *ROW[1:]])), f"line {FIRST_ROW + 2}: .* found '{word}'")
        for word in ("nan", "-inf", "1e300", "1,5")
    },
    "zero frame time": (with_line(FIRST_ROW - 1, "Frame Time: 0"), f"line {FIRST_ROW - 1}: expected a Frame Time"),
    "no frames": (with_line(FIRST_ROW - 2, "Frames: 0"), f"line {FIRST_ROW - 2}: .* has 0"),
    "10^12 frames": (with_line(FIRST_ROW - 2, f"Frames: {10**12}"), f"line {FIRST_ROW - 2}: .* has {10**12}"),
    "offset": (with_line(4, "OFFSET 0 0"), "line 4: expected 3 numbers"),
    "channel": (with_line(5, "CHANNELS 1 Xscale"), "line 5: .* 'Xscale'"),
    "channel count": (with_line(5, "CHANNELS 2 Xrotation"), "line 5: expected CHANNELS to give a count"),
    "deep": (CHAIN + "JOINT b\n{\n" * 5000, f"deeper than the limit of {limits.MAX_DEPTH}"),
    "wide": (CHAIN + "JOINT b { OFFSET 0 0 0 }\n" * 5000, f"limit of {limits.MAX_JOINTS} joints"),
    "long line": (with_line(FIRST_ROW, "0 " * limits.MAX_LINE_CHARS), f"line {FIRST_ROW}: the line is longer"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_the_file_and_the_line(tmp_path, name):
    text, message = FAULTS[name]
    with pytest.raises(SplError, match=f"clip.bvh: .*{message}"):
        read_text(tmp_path, text)


WORDS = ["{", "}", "JOINT", "End Site", "OFFSET", "CHANNELS", "MOTION", "0", "-1", "nan", "1e999", "\n", "\0", "\x1c"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 500), st.sampled_from(WORDS) | st.text(max_size=4)), min_size=1, max_size=3))
def test_a_damaged_file_gives_a_motion_or_our_error(tmp_path_factory, edits):
    words = re.split(r"(\s+)", TEXT)
    for place, word in edits:
        words[place % len(words)] = word
    try:
        assert np.isfinite(read_text(tmp_path_factory.getbasetemp(), "".join(words)).positions()).all()
    except SplError as error:
        assert re.search(r"clip.bvh: line \d+: ", str(error))


@pytest.mark.skipif("SPL_TF_BVH_SAMPLES" not in os.environ, reason="needs SPL_TF_BVH_SAMPLES")
def test_files_from_real_exporters(tmp_path):
    folder = Path(os.environ["SPL_TF_BVH_SAMPLES"])
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        original = read_motion(folder / name)
        write_motion(tmp_path / name, original)
        for motion in (original, read_motion(tmp_path / name)):
            assert (len(motion), len(motion.skeleton)) == (expected["frames"], expected["joints"]), name
            assert motion.fps == pytest.approx(expected["fps"], abs=1e-3)
            assert motion.channels == original.channels
            places = dict(zip(motion.skeleton.names, motion.positions()[-1]))
            for joint, place in expected["last_frame_positions"].items():
                np.testing.assert_allclose(places[joint], place, atol=2e-3, err_msg=name)
