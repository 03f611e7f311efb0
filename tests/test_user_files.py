"""Files as users bring them, against the values that independent readers found in them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from spl_tf import Keypoints, Motion, geometry, read_motion, write_motion
from spl_tf.io import WRITABLE, NoRate

FOLDER = Path(os.environ.get("SPL_TF_USER_FILES", "missing"))
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8")) if FOLDER.is_dir() else {}


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.endswith(".dat")])
def test_a_users_file_gives_its_values_and_is_written_back(tmp_path, name):
    expected = EXPECTED[name]
    (expected,) = expected["animations"].values() if "animations" in expected else [expected]
    fps = None if expected.get("fps_in_file", True) else expected["fps"]
    if fps:
        with pytest.raises(NoRate, match="--fps"):
            read_motion(FOLDER / name)
    clip = read_motion(FOLDER / name, fps=fps)
    assert (len(clip), len(clip.names)) == (expected["frames"], expected["joints"])
    assert clip.fps == pytest.approx(expected["fps"], abs=1e-3)
    assert expected["up"] in (None, clip.up_axis())
    assert list(clip.names) == expected.get("names", list(clip.names))
    for joint, place in expected["last_frame"].items():
        np.testing.assert_allclose(clip.positions()[-1, clip.names.index(joint)], place, atol=1e-3)
    for joint, rotvec in expected.get("last_rotvec", {}).items() if isinstance(clip, Motion) else ():
        assert geometry.angle_between_rotvecs(clip.rotations[-1, clip.names.index(joint)], np.array(rotvec)) < 1e-3

    copy = tmp_path / (name if name.endswith(WRITABLE) else "copy.npz")
    write_motion(copy, clip[-5:])
    again = read_motion(copy, fps=fps)
    assert again.names == clip.names and again.fps == pytest.approx(clip.fps, rel=1e-5)
    np.testing.assert_allclose(again.positions(), clip.positions()[-5:], atol=1e-4)


@pytest.mark.skipif(not EXPECTED, reason="needs SPL_TF_USER_FILES")
def test_a_plain_table_goes_by_way_of_an_array():
    name = "mediapipe_stereo_dropouts.dat"
    clip = Keypoints(np.loadtxt(FOLDER / name).reshape(-1, 12, 3), fps=30)
    assert (~clip.seen()).sum() == EXPECTED[name]["lost_points"]
