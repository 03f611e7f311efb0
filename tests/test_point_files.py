import io
import json
import subprocess
import sys

import ezc3d
import fuzzing
import numpy as np
import pytest
import test_keypoints
from hypothesis import given

from spl_tf import Keypoints, SplError, limits, read_motion, write_motion
from spl_tf.io import WRITABLE, NoRate

NAMES = ("hip", "left knee", "Fuß")
POINTS = np.arange(36).reshape(4, 3, 3) * 250.5 - 1000.25
POINTS[1, 2] = np.nan
CLIP = Keypoints(POINTS, 50, names=NAMES, unit="mm")


def table(*header, before=lambda frame: [], after=(), delimiter=",", number="{:.2f}".format, lost=""):
    """Header rows, written with commas, and then `POINTS`."""
    rows = [row.split(",") for row in header]
    for frame, points in enumerate(POINTS):
        cells = [[lost if np.isnan(value) else number(value) for value in point] + list(after) for point in points]
        rows.append([*before(frame), *(cell for point in cells for cell in point)])
    return "".join(delimiter.join(row) + "\n" for row in rows)


def columns(pattern, axes="xyz"):
    return ",".join(pattern.format(name=name, axis=axis) for name in NAMES for axis in axes)


def counted(frame):
    return [str(frame + 1), f"{frame / 50}"]


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


FLAT, SPACED, AXES = columns("{name}_{axis}"), ",,,".join(NAMES) + ",,", columns("{axis}", "XYZ")
LANDMARKS = [
    [None if np.isnan(p[0]) else dict(zip("xyz", p), name=n) for n, p in zip(NAMES, f)] for f in POINTS.tolist()
]
TRC_HEAD = ("PathFileType,4,(X/Y/Z),a.trc", "DataRate,CameraRate,NumFrames,NumMarkers,Units", "50,50,9,3,mm")
TEXTS = {
    "timed.csv": table(f"frame,time,{FLAT}", before=counted),
    "ms.csv": table(f"timestamp,{FLAT}", before=lambda frame: [str(1_700_000_000_000 + 20 * frame)], lost="NaN"),
    "title.csv": table("Session 3", "fps: 50", "", columns("{name}.{axis} (mm)", "XYZ"), lost="n/a") + "\nThe end\n",
    "german.csv": table("Frame rate,50", FLAT, delimiter=";", number=german).replace("\n", "\r\n"),
    "thousands.csv": table("Frame rate,50", FLAT, number='"{:,.2f}"'.format),
    "prefix.csv": table("FPS,50", columns("{axis}_{name}"), delimiter="\t", lost="-1"),
    "visible.csv": table("fps,50", columns("{name}_{axis}", [*"xyz", "visibility"]), after=["0.9"]),
    "vicon.csv": "Devices\n1000\n,,Plate,,\nFrame,Sub Frame,Fx,Fy,Fz\n1,0,1,2,3\n\n"
    + table("Trajectories", "50", f",,{SPACED}", f"Frame,Sub Frame,{AXES}", ",," + "mm," * 9, before=counted),
    "motive.csv": table(
        "Export Frame Rate,50,Length Units,Millimeters",
        *(",Type" + ",Marker" * 9, ",Name," + columns("{name}"), ",ID,1,1,1,2,2,2,3,3,3", "," + ",Position" * 9),
        f"Frame,Time (Seconds),{AXES}",
        before=counted,
    ),
    "a.trc": table(*TRC_HEAD, f"Frame#,Time,{SPACED}", ",,X1,Y1,Z1,X2", "", before=counted, delimiter="\t"),
    "german.trc": table(*TRC_HEAD, f"Frame#,Time,{SPACED}", before=counted, delimiter="\t", number=german),
    "named.json": json.dumps({"fps": 50, "frames": [{"landmarks": list(filter(None, f))} for f in LANDMARKS]}),
    "timed.json": json.dumps([{"timestamp_ms": 20 * k, **dict(zip(NAMES, f))} for k, f in enumerate(LANDMARKS)]),
}


def read_text(folder, name, text, encoding="utf-8", **options):
    (folder / name).write_bytes(text.encode(encoding))
    return read_motion(folder / name, **options)


def assert_is_the_clip(clip):
    assert (clip.names, clip.fps) == (NAMES, 50)
    np.testing.assert_allclose(clip.positions(), POINTS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", TEXTS)
def test_every_spelling_gives_the_same_points(tmp_path, name, encoding):
    assert_is_the_clip(read_text(tmp_path, name, TEXTS[name], encoding))


@pytest.mark.parametrize("ending", [".npz", ".trc", ".csv"])
def test_points_are_written_and_read_back(tmp_path, ending):
    write_motion(tmp_path / f"out{ending}", CLIP)
    assert_is_the_clip(read_motion(tmp_path / f"out{ending}"))
    write_motion(tmp_path / f"ntsc{ending}", CLIP.replace(fps=29.97, names=["=1+1", "a,b", "a,b"]))
    again = read_motion(tmp_path / f"ntsc{ending}")
    assert again.fps == pytest.approx(29.97) and again.names == ("=1+1", "a,b", "a,b")
    assert ending != ".csv" or (tmp_path / "ntsc.csv").read_text().startswith("time,'=1+1_x")


def test_an_npy_file_needs_its_rate(tmp_path):
    write_motion(tmp_path / "OUT.NPY", CLIP)
    with pytest.raises(NoRate):
        read_motion(tmp_path / "OUT.NPY")
    clip = read_motion(tmp_path / "OUT.NPY", fps=50, up="-Y")
    assert clip.up == clip.up_axis() == "-y"
    np.testing.assert_array_equal(clip.positions(), POINTS)


def test_a_flat_array_is_read_only_if_it_shows_a_body(tmp_path):
    points = test_keypoints.waving()
    np.save(tmp_path / "body.npy", points.reshape(40, -1))
    np.testing.assert_array_equal(read_motion(tmp_path / "body.npy", fps=30).positions(), points)
    for width in (66, 99):
        np.save(tmp_path / "angles.npy", np.random.default_rng(0).normal(size=(40, width)))
        with pytest.raises(SplError, match=r"expected one person's points.*from_smpl"):
            read_motion(tmp_path / "angles.npy", fps=30)


def test_an_npz_file_keeps_its_key_and_its_other_arrays(tmp_path):
    scores = np.isfinite(POINTS[None, ..., 0])
    arrays = {"keypoints3d": np.nan_to_num(POINTS, nan=7)[None], "scores": scores, "names": NAMES, "K": np.eye(3)}
    np.savez(tmp_path / "in.npz", **arrays, timestamps=np.arange(4) * 20_000_000 + 17 * 10**17)
    assert_is_the_clip(read_motion(tmp_path / "in.npz"))
    write_motion(tmp_path / "out.npz", read_motion(tmp_path / "in.npz"))
    assert {"keypoints3d", "K"} <= set(np.load(tmp_path / "out.npz"))


def test_skipped_frame_numbers_and_empty_rows_are_lost_frames(tmp_path):
    skipping = table(f"frame,{FLAT}", before=lambda frame: [str([0, 1, 2, 9][frame])])
    assert read_text(tmp_path, "a.csv", skipping, fps=50).seen()[:, 0].tolist() == [True] * 3 + [False] * 6 + [True]
    rows = table(FLAT).splitlines()
    blank = "\n".join([*rows[:2], "," * 8, *rows[2:], "," * 8])
    assert read_text(tmp_path, "a.csv", blank, fps=50).seen()[:, 0].tolist() == [True, False, True, True, True]


def test_mediapipes_lists(tmp_path):
    points = np.random.default_rng(0).uniform(size=(33, 3))
    frame = [{**dict(zip("xyz", point)), "visibility": float(k != 5)} for k, point in enumerate(points.tolist())]
    clip = read_text(tmp_path, "a.json", json.dumps([frame, [], None, {"landmarks": [frame]}]), fps=30)
    assert (clip.layout, clip.up, clip.seen().sum(axis=1).tolist()) == ("mediapipe33", "-y", [32, 0, 0, 32])
    np.testing.assert_array_equal(clip.positions()[3, :5], points[:5])


@pytest.fixture(scope="module")
def c3d_file(tmp_path_factory):
    """`POINTS` and a model's angles, as another library writes them."""
    content, path = ezc3d.c3d(), tmp_path_factory.mktemp("c3d") / "a.c3d"
    for key, value in {"RATE": [50], "LABELS": [*NAMES, "KneeAngles"], "UNITS": ["mm"]}.items():
        content["parameters"]["POINT"][key]["value"] = value
    content.add_parameter("POINT", "ANGLES", ["KneeAngles"])
    content["data"]["points"] = np.ones((4, 4, 4))
    content["data"]["points"][:3, :3] = POINTS.T
    content.write(str(path))
    return path


def test_c3d_gives_its_markers(c3d_file, tmp_path, monkeypatch):
    assert_is_the_clip(read_motion(c3d_file))
    assert read_motion(c3d_file).unit == "mm"
    (tmp_path / "cut.c3d").write_bytes(c3d_file.read_bytes()[:-400])
    with pytest.raises(SplError, match="the file ends after 1"):
        read_motion(tmp_path / "cut.c3d")
    monkeypatch.setitem(sys.modules, "c3d", None)
    with pytest.raises(SplError, match=r"spl_tf\[formats\]"):
        read_motion(c3d_file)


@pytest.mark.parametrize(("frames", "analogs"), [(20, 3), (2**16 + 5, 0)])
def test_c3d_at_an_ntsc_rate_with_force_plates_or_past_its_headers_count(tmp_path, frames, analogs):
    content = ezc3d.c3d()
    for group, rate, count in [("POINT", 59.94, 1), ("ANALOG", 599.4, analogs)][: 1 + bool(analogs)]:
        content["parameters"][group]["RATE"]["value"] = [rate]
        content["parameters"][group]["LABELS"]["value"] = list("abc"[:count])
    content["data"]["points"] = np.ones((4, 1, frames))
    content["data"]["points"][0] = np.arange(frames)
    if analogs:
        content["data"]["analogs"] = np.full((1, analogs, 10 * frames), 7.0)
    content.write(str(tmp_path / "a.c3d"))
    np.testing.assert_array_equal(read_motion(tmp_path / "a.c3d").positions()[:, 0, 0], np.arange(frames))


WIDE = ",".join(f"p{point}_{axis}" for point in range(limits.MAX_JOINTS + 1) for axis in "xyz")
FAULTS = [
    ("a.csv", table(columns("{name}_{axis}", "xy")), "2D"),
    ("a.csv", table(), "no row names the points' columns"),
    ("a.csv", FLAT, "no rows of numbers"),
    ("a.csv", table(FLAT).replace("252.25", "#REF!", 1), "line 2: `left knee z` is '#REF!'"),
    ("a.csv", table(FLAT, number=german), "line 2: .* decimal commas"),
    ("a.csv", table(f"frame,{FLAT}", before=lambda frame: [str(frame // 2)]), "one row for each frame"),
    ("a.csv", table(f"time,{FLAT}", before=lambda frame: [str(frame % 3 / 50)]), "must rise"),
    ("a.csv", WIDE, f"1 to {limits.MAX_JOINTS} joints"),
    ("a.csv", "x" * limits.MAX_LINE_CHARS, "longer than the limit"),
    ("a.trc", table(FLAT), "starts with DataRate"),
    ("a.trc", TEXTS["a.trc"].replace("\t\t\tFuß", ""), "line 7: the header's markers take 8 cells"),
    ("a.json", '[[{"x": 1, "y": 2}]]', "frame 0: .* 2D"),
    ("a.json", "[[[1, 2, 3]], [[1, 2, 3], [4, 5, 6]]]", "frame 1: its 2 points"),
    ("a.json", "[[[[1, 2, 3]], [[4, 5, 6]]]]", "2 people"),
    ("a.json", '{"name": "settings"}', "no list of frames"),
    ("a.json", "[" * 100_000, "not valid JSON"),
    ("a.npy", "text", "cannot be read"),
    ("a.c3d", "text", "not a readable C3D"),
    ("a.pkl", "", r"(?s)never opens.*Motion\.from_smpl"),
    ("a.pt", "", "torch.load"),
]


@pytest.mark.parametrize(("name", "text", "message"), FAULTS, ids=[message for *_, message in FAULTS])
def test_a_fault_is_named(tmp_path, name, text, message):
    with pytest.raises(SplError, match=message):
        read_text(tmp_path, name, text, fps=30)


@pytest.mark.parametrize("name", ["timed.csv", "a.trc", "timed.json"])
def test_too_many_frames_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_JOINT_FRAMES", 9)
    with pytest.raises(SplError, match="3 frames"):
        read_text(tmp_path, name, TEXTS[name])


def test_keypoints_are_refused_by_formats_for_rotations(tmp_path):
    with pytest.raises(SplError, match=r"keypoints have none.*\.csv"):
        write_motion(tmp_path / "out.bvh", CLIP)


def test_no_format_needs_tensorflow(tmp_path):
    script = f"""
import sys, numpy as np, spl_tf
poses = np.full((9, 72), 0.1)
poses[4] = np.nan
motion = spl_tf.Motion.from_smpl(poses[:, :3], poses[:, 3:], fps=30)
for ending in {[ending for ending in WRITABLE if ending != ".vrma"]}:
    spl_tf.write_motion("clip" + ending, motion)
    spl_tf.read_motion("clip" + ending, fps=30).up_axis()
assert not {{"tensorflow", "keras"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["timed.csv", "motive.csv", "a.trc", "named.json", "timed.json", "a.npy", "a.c3d"])
@fuzzing.SETTINGS
@given(edits=fuzzing.EDITS)
def test_a_damaged_file_gives_a_clip_or_our_error(c3d_file, name, edits):
    np.save(array := io.BytesIO(), POINTS)
    data = {"a.npy": array.getvalue(), "a.c3d": c3d_file.read_bytes()}.get(name) or TEXTS[name].encode()
    fuzzing.read_damaged(c3d_file.with_name(f"fuzzed_{name}"), data, edits)
