"""Writes made-up motion in the layouts of the real datasets."""

import pickle
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from spl_tf import specs

SUBJECTS = ("S1", "S5", "S6", "S7", "S8", "S9", "S11")


def waves(seed: int, frames: int, joints: int, fps: float) -> np.ndarray:
    """Smooth rotation vectors `(frames, joints, 3)`. A seed gives the same motion at every rate."""
    hertz, phase, size = np.random.default_rng(seed).uniform(0.2, 1, (3, joints, 3))
    return 0.4 * size * np.sin(2 * np.pi * (hertz * np.arange(frames)[:, None, None] / fps + phase))


def h36m_rows(seed: int, frames: int) -> np.ndarray:
    """The 99 columns of one Human3.6M file."""
    rows = waves(seed, frames, 33, 50)
    rows[:, :2] *= [[20], [0.02]]
    rows[0, :2] = 0
    return rows.reshape(frames, 99)


def write_h36m(folder: Path, frames: int = 6, test_frames: int | None = None) -> Path:
    """All 210 recordings. The protocols need `test_frames`, the length of S5's, to be at least 334."""
    names = [(subject, action, take) for subject in SUBJECTS for action in specs.H36M.actions for take in (1, 2)]
    for seed, (subject, action, take) in enumerate(names):
        path = folder / "h3.6m" / "dataset" / subject / f"{action}_{take}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, h36m_rows(seed, test_frames or frames if subject == "S5" else frames), "%.5f", ",")
    return folder


def write_amass(path: Path, seed: int = 0, frames: int = 200, fps: float = 60.0) -> np.ndarray:
    """One clip, in the SMPL-X flavour if its name says so and otherwise SMPL+H. Returns its body's rotations."""
    smplx = path.stem.endswith("stageii")
    poses = waves(seed, frames, 55 if smplx else 52, fps)
    others = {"mocap_frame_rate": fps, "markers_latent_vids": np.array({})} if smplx else {"mocap_framerate": fps}
    path.parent.mkdir(parents=True, exist_ok=True)
    trans = np.outer(np.arange(frames) / fps, [1, 0, 0])
    np.savez(path, poses=poses.reshape(frames, -1), trans=trans, gender="male", betas=np.zeros(16), **others)
    return poses[:, :22]


def write_dip(path: Path, seed: int = 0, frames: int = 200, protocol: int = 2) -> np.ndarray:
    """One clip as in the DIP release. Returns the rotations of its 15 joints."""
    rotations = waves(seed, frames, 15, 60)
    matrices = Rotation.from_rotvec(rotations.reshape(-1, 3)).as_matrix().reshape(frames, 135)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps({"poses": list(matrices), "rate": np.float64(60)}, protocol))
    return rotations


def write_lists(folder: Path, train: list[str], validation: list[str], test: list[str]) -> Path:
    """The three files of a `split_dir`."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, names in {"train": train, "validation": validation, "test": test}.items():
        (folder / f"{split}.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
    return folder
