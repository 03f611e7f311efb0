import io
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import rigs
from hypothesis import given, settings
from hypothesis import strategies as st

from spl_tf import SplError, limits
from spl_tf.geometry import humans
from spl_tf.io import NoMotion, read_motion, write_motion

POSES = np.random.default_rng(0).uniform(-3, 3, (5, 165))
TRANS = np.arange(15.0).reshape(5, 3)
SMPLH = {"poses": POSES[:, :156], "trans": TRANS, "mocap_framerate": 120.0}
FLAVOURS = {
    "SMPL+H": {**SMPLH, "gender": b"female", "betas": np.arange(16.0), "dmpls": POSES[:, :8]},
    "SMPL-X": {"poses": POSES, "trans": TRANS, "mocap_frame_rate": 120, "pose_body": POSES[:, 3:66], "gender": "male"},
    "float32": {**SMPLH, "poses": POSES[:, :72].astype(np.float32), "mocap_framerate": np.float32(120)},
}


class MakesFolder:
    """Leaves a trace if it is ever unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def saved(folder, **arrays):
    np.savez(folder / "clip.npz", **{key: value for key, value in arrays.items() if value is not None})
    return folder / "clip.npz"


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_each_flavour_is_read_and_written_back(tmp_path, flavour):
    arrays = FLAVOURS[flavour]
    motion = read_motion(saved(tmp_path, **arrays))
    assert (motion.skeleton, motion.fps) == (humans.SMPL, 120)
    np.testing.assert_array_equal(motion.rotations[:, 21], arrays["poses"][:, 63:66])
    pelvis = (-0.0018, -0.2233, 0.0282) if flavour == "SMPL+H" else (0, 0, 0)  # Only that one is whole AMASS.
    np.testing.assert_allclose(motion.root_positions, TRANS + pelvis)
    write_motion(tmp_path / "OUT.NPZ", motion)
    with np.load(tmp_path / "OUT.NPZ") as written:
        for key, value in arrays.items():
            assert written[key] == value if key == "gender" else np.allclose(written[key], value, rtol=0, atol=1e-12)


def test_any_rig_survives_npz(tmp_path):
    take = rigs.take(rigs.ODD)
    motion = read_motion(take.write(tmp_path / "in.bvh"))
    write_motion(tmp_path / "out.npz", motion)
    again = read_motion(tmp_path / "out.npz")
    assert (again.skeleton, again.end_sites) == (motion.skeleton, motion.end_sites)
    np.testing.assert_allclose(again.positions(), take.positions(), atol=1e-4)


def test_a_file_without_poses_has_its_own_error(tmp_path):
    with pytest.raises(NoMotion, match=r"clip.npz.*`poses`"):
        read_motion(saved(tmp_path, betas=np.zeros(16)))


def test_pickles_are_never_opened(tmp_path):
    trap = np.array([MakesFolder(tmp_path / "opened")])
    assert len(read_motion(saved(tmp_path, **SMPLH, markers_latent_vids=trap, gender=trap))) == 5
    with pytest.raises(SplError, match="`poses` is pickled"):
        read_motion(saved(tmp_path, **{**SMPLH, "poses": trap}))
    (tmp_path / "clip.npz").write_bytes(pickle.dumps(trap))
    with pytest.raises(SplError, match="not an npz archive"):
        read_motion(tmp_path / "clip.npz")
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"poses": POSES[:, :63]}, r"`poses`.*\(5, 63\)"),
        ({"poses": POSES[:0]}, "`poses`.* has 0"),
        ({"poses": 1.0}, "`poses`"),
        ({"poses": POSES.astype(str)}, "`poses` must be numbers"),
        ({"poses": np.where(POSES[3, 7] == POSES, np.nan, POSES)}, r"`poses` holds nan at index \[3, 7\]"),
        ({"trans": TRANS[:4]}, r"`trans`.*\(5, 3\).*\(4, 3\)"),
        ({"mocap_framerate": None}, "`mocap_framerate` is missing"),
        ({"mocap_framerate": 0}, "`mocap_framerate` must be"),
        ({"parents": [-1, 2, 1], "joint_names": list("abc"), "offsets": np.eye(3)}, "`parents` has a cycle"),
    ],
)
def test_a_fault_gives_the_file_and_the_key(tmp_path, changes, message):
    with pytest.raises(SplError, match=f"clip.npz: .*{message}"):
        read_motion(saved(tmp_path, **{**SMPLH, **changes}))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    with zipfile.ZipFile(tmp_path / "inflates.npz", "w") as archive, archive.open("poses.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 156)})
    with (tmp_path / "large.bvh").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    script = """
import resource, sys, spl_tf
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2)
for path in sys.argv[1:]:
    try:
        spl_tf.read_motion(path)
    except spl_tf.SplError as error:
        print(error)
assert "tensorflow" not in sys.modules
"""
    command = [sys.executable, "-c", script, *tmp_path.iterdir()]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=60).stdout
    assert output.count(str(limits.MAX_FILE_BYTES)) == 2


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    save=st.sampled_from([np.savez, np.savez_compressed]),
    edits=st.lists(st.tuples(st.integers(-400, 400), st.binary(max_size=2)), min_size=1, max_size=3),
)
def test_a_damaged_file_gives_a_motion_or_our_error(tmp_path_factory, save, edits):
    buffer = io.BytesIO()
    save(buffer, poses=np.zeros((1, 66)), trans=TRANS[:1], mocap_framerate=60)
    data = bytearray(buffer.getvalue())
    for place, patch in edits:
        data[place : place + len(patch)] = patch
    path = tmp_path_factory.getbasetemp() / "fuzzed.npz"
    path.write_bytes(data)
    try:
        assert np.isfinite(read_motion(path).positions()).all()
    except SplError as error:
        assert "fuzzed.npz: " in str(error)
