import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spl_tf import Keypoints, Motion, SplError, read_motion, write_motion
from spl_tf.geometry import angle_between_rotvecs, humans
from spl_tf.io import NoMotion, NoRate
from spl_tf.io.units import clock_unit, in_degrees

FRAMES = 30


def lunging():
    """24 rotation vectors a frame, z up, and a translation that keeps the left foot planted."""
    phases = np.random.default_rng(0).uniform(0, 6, (24, 3))
    rotations = 0.15 * np.sin(np.arange(FRAMES)[:, None, None] / 5 + phases)
    rotations[:, [0, 4, 5], 0] += [np.pi / 2, 0.6, 0.6]
    foot = Motion(humans.SMPL, rotations[:, :22], np.zeros((FRAMES, 3)), 30).positions()[:, 10]
    return rotations, -foot


ROTATIONS, TRANS = lunging()
TRUTH = Motion(humans.SMPL, ROTATIONS[:, :22], TRANS, 30).positions()
TURNS = Rotation.from_rotvec(ROTATIONS.reshape(-1, 3))
MATRICES = TURNS.as_matrix().reshape(FRAMES, 24, 3, 3)
POSES = ROTATIONS.reshape(FRAMES, 72)
FILES = {
    "degrees": {"poses": np.degrees(POSES)},
    "matrices": {"poses": MATRICES},
    "flat matrices": {"poses": MATRICES.reshape(FRAMES, -1)},
    "6D rows": {"poses": MATRICES[:, :, :2].reshape(FRAMES, -1)},
    "6D columns": {"poses": MATRICES[..., :2].swapaxes(2, 3).reshape(FRAMES, 24, 6)},
    "6D interleaved": {"poses": MATRICES[..., :2].reshape(FRAMES, -1)},
    "xyzw": {"poses": TURNS.as_quat().reshape(FRAMES, -1)},
    "wxyz": {"poses": TURNS.as_quat(scalar_first=True).reshape(FRAMES, 24, 4)},
    "cm": {"poses": POSES, "trans": 100 * TRANS},
    "mm": {"poses": POSES, "trans": 1000 * TRANS},
    "AIST++": {"smpl_poses": POSES, "smpl_trans": 87 * TRANS, "smpl_scaling": np.array([87.0])},
    "root apart": {"poses": POSES[:, 3:], "root_orient": POSES[:, :3]},
    "smplx": {"global_orient": POSES[:, :3], "body_pose": POSES[:, 3:66], "transl": TRANS},
    "4D-Humans": {"global_orient": MATRICES[:, :1], "body_pose": MATRICES[:, 1:], "transl": TRANS},
    "batch": {"global_orient": POSES[None, :, :3], "body_pose": POSES[None, :, 3:], "transl": TRANS[None]},
    "both": {"poses": POSES, "global_orient": MATRICES[:, 0], "body_pose": MATRICES[:, 1:]},
}


def saved(folder, **arrays):
    moved = {} if {"trans", "transl", "smpl_trans"} & set(arrays) else {"trans": TRANS}
    arrays = {"fps": 30, **moved, **arrays}
    np.savez(folder / "clip.npz", **{key: value for key, value in arrays.items() if value is not None})
    return folder / "clip.npz"


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_motion_and_is_written_back_in_that_form(tmp_path, name):
    motion = read_motion(saved(tmp_path, **FILES[name]))
    np.testing.assert_allclose(motion.positions(), TRUTH, atol=1e-6)
    write_motion(tmp_path / "out.npz", motion)
    with np.load(tmp_path / "out.npz") as written:
        for key, array in FILES[name].items():
            np.testing.assert_allclose(written[key], array, atol=1e-6, strict=True)
    write_motion(tmp_path / "one.npz", motion[-1:])
    np.testing.assert_allclose(read_motion(tmp_path / "one.npz").positions(), TRUTH[-1:], atol=1e-6)


@pytest.mark.parametrize("name", ["smplx", "4D-Humans", "batch"])
def test_from_smpl_takes_a_trackers_arrays(name):
    root, body, transl = FILES[name].values()
    np.testing.assert_allclose(Motion.from_smpl(root, body.tolist(), transl, fps=30).positions(), TRUTH, atol=1e-6)
    pinned = Motion.from_smpl(root, body, None, fps=30)
    np.testing.assert_allclose(pinned.positions(), TRUTH - TRANS[:, None], atol=1e-6)
    with pytest.raises(SplError, match="`fps`"):
        Motion.from_smpl(root, body)


@pytest.mark.parametrize("poses", [TRUTH, TRUTH.reshape(FRAMES, -1), TRUTH - TRUTH[:, :1]])
def test_positions_saved_as_poses_are_keypoints(tmp_path, poses):
    clip = read_motion(saved(tmp_path, poses=poses))
    assert isinstance(clip, Keypoints) and clip.names == humans.SMPL.names
    np.testing.assert_allclose(clip.positions(), TRUTH, atol=1e-12)


def test_unused_keys_are_written_back_and_follow_the_frames(tmp_path):
    others = {"betas": np.ones((1, FRAMES, 10)), "K": np.eye(3), "ids": np.arange(FRAMES), "file": "video.mp4"}
    write_motion(tmp_path / "in.npz", Motion.from_smpl(*FILES["batch"].values(), fps=30).replace(extras=others))
    write_motion(tmp_path / "out.npz", read_motion(tmp_path / "in.npz")[-4:])
    with np.load(tmp_path / "out.npz") as written:
        assert (written["betas"].shape, written["body_pose"].shape) == ((1, 4, 10), (1, 4, 69))
        assert (written["ids"].tolist(), written["file"], written["K"][2, 2]) == ([26, 27, 28, 29], "video.mp4", 1)


def test_lost_frames_are_bridged_or_left_off_the_end(tmp_path, caplog):
    poses, trans = POSES.copy(), TRANS.copy()
    poses[[0, 9, 10, -1]], trans[15] = np.nan, np.nan
    motion = read_motion(saved(tmp_path, poses=poses, trans=trans, ids=np.arange(FRAMES)))
    assert "4 frames are NaN" in caplog.text and "the last 1 frames" in caplog.text
    assert angle_between_rotvecs(motion.rotations, ROTATIONS[:-1, :22]).max() < 0.06
    poses[5:20] = np.nan
    with pytest.raises(SplError, match="frames 5 to 19 are NaN"):
        read_motion(saved(tmp_path, poses=poses, fps=10))


STRAIGHT = np.tile([1.0, 0, 0, 0, 1, 0], (FRAMES, 24))
REFUSED = {
    "without its root": {"poses": POSES[:, 3:]},
    "Add the root's rotation as `global_orient`": {"body_pose": POSES[:, 3:]},
    "that follow the root": {"body_pose": POSES, "global_orient": POSES[:, :3]},
    "rows from columns": {"poses": STRAIGHT},
    "not 6D rotations": {"poses": 3 * STRAIGHT},
    "reflections": {"poses": -MATRICES},
    "several people": {"poses": np.stack([POSES, POSES])},
    "hardly in metres": {"poses": POSES, "trans": 20 * TRANS + 500},
    "no key holds motion.* `thetas`": {"thetas": POSES, "betas": np.zeros(10)},
    "Motion.from_smpl": {"results": np.array({"poses": POSES})},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_the_values_do_not_settle_is_refused(tmp_path, message):
    with pytest.raises(SplError, match=f"(?s){message}") as caught:
        read_motion(saved(tmp_path, **REFUSED[message]))
    assert not isinstance(caught.value, NoMotion)


def test_a_key_settles_what_the_values_do_not(tmp_path):
    motion = read_motion(saved(tmp_path, poses=STRAIGHT, pose_form="6d_rows", trans=TRANS, trans_unit="mm"))
    np.testing.assert_allclose(motion.root_positions, TRANS / 1000)


def test_fps_supplies_a_missing_rate_and_leaves_a_stated_one(tmp_path, caplog):
    with pytest.raises(NoRate, match="--fps"):
        read_motion(saved(tmp_path, poses=POSES, fps=None))
    assert read_motion(tmp_path / "clip.npz", fps=25).fps == 25
    assert read_motion(saved(tmp_path, poses=POSES), fps=25).fps == 30 and "the file states" in caplog.text


@pytest.mark.parametrize("subset", ["TotalCapture", "CMU"])
def test_a_doubtful_smplx_rate_is_never_guessed_and_can_be_stated(tmp_path, caplog, subset):
    (tmp_path / subset).mkdir()
    path = saved(tmp_path / subset, poses=POSES, fps=None, mocap_frame_rate=120)
    assert read_motion(path, fps=60).fps == 60 and not caplog.text
    with pytest.raises(NoRate, match=r"reported to be 60.*--fps"):
        read_motion(path)


@pytest.mark.parametrize("ending", [".bvh", ".glb"])
@pytest.mark.parametrize(("up", "degrees"), [("z", 0), ("y", -90), ("-y", 90)])
def test_smpl_stands_upright_in_formats_with_y_up(tmp_path, ending, up, degrees):
    turn = Rotation.from_euler("x", degrees, degrees=True)
    root = (turn * Rotation.from_rotvec(POSES[:, :3])).as_rotvec()
    motion = Motion.from_smpl(root, POSES[:, 3:], turn.apply(TRANS), fps=30)
    assert motion.up_axis() == up
    write_motion(tmp_path / f"out{ending}", motion)
    again = read_motion(tmp_path / f"out{ending}")
    order = [again.names.index(name) for name in humans.SMPL.names]
    np.testing.assert_allclose(again.positions()[:, order], TRUTH[..., [0, 2, 1]] * [1, 1, -1], atol=1e-5)


def test_units_that_a_stream_can_check():
    unwrapped = ROTATIONS * (1 + 2 * np.pi / np.linalg.norm(ROTATIONS, axis=-1, keepdims=True))
    assert in_degrees(np.degrees(ROTATIONS[0])) and not in_degrees(ROTATIONS[0]) and not in_degrees(unwrapped)
    assert [clock_unit(step) for step in (1 / 30, 33.3, 33_333, 3.3e7, 1)] == ["s", "ms", "us", "ns", None]
