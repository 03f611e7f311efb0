"""Writes made-up motion in the layouts of the real datasets, and reads prepared clips back."""

import os
import pickle
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spl_tf import specs
from spl_tf.datasets import Dataset
from spl_tf.geometry import Skeleton
from spl_tf.io import Motion, write_motion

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


# Hips, a spine with a head and two arms, and two legs. The toes never turn. Centimetres, y up, x to the left.
BIPED = Skeleton(
    ("Hips", "Spine", "Head", "LArm", "LHand", "RArm", "RHand", "LLeg", "LFoot", "LToe", "RLeg", "RFoot", "RToe"),
    (-1, 0, 1, 1, 3, 1, 5, 0, 7, 8, 0, 10, 11),
    [
        *([0, 0, 0], [0, 30, 0], [0, 40, 0], [20, 25, 0], [50, 0, 0], [-20, 25, 0], [-50, 0, 0]),
        *([10, -5, 0], [0, -85, 0], [0, 0, 15], [-10, -5, 0], [0, -85, 0], [0, 0, 15]),
    ],
    unit="",
)


def biped(seed: int = 0, seconds: float = 6, fps: float = 60) -> Motion:
    """`BIPED` walking along an arc."""
    frames = round(seconds * fps)
    rotations = waves(seed, frames, len(BIPED), fps)
    rotations[:, [9, 12]] = 0
    heading = seed + 0.3 * np.arange(frames) / fps
    sway = Rotation.from_rotvec(0.1 * rotations[:, 0])
    rotations[:, 0] = (Rotation.from_rotvec(np.outer(heading, [0, 1, 0])) * sway).as_rotvec()
    return Motion(BIPED, rotations, np.stack([-300 * np.cos(heading), 90 + 0 * heading, 300 * np.sin(heading)], 1), fps)


def write_folder(folder: Path, motions: Iterable[Motion]) -> Path:
    """Writes clip_0.bvh, clip_1.bvh and so on."""
    for number, motion in enumerate(motions):
        write_motion(folder / f"clip_{number}.bvh", motion)
    return folder


def stored(data: Dataset, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A prepared clip's rotations and root positions."""
    entry = next(entry for entry in data.clips("all") if entry.name == name)
    rows = data.frames[entry.start : entry.start + entry.frames].astype(np.float64)
    return rows[:, :-1], rows[:, -1]


def splits_of(data: Dataset) -> dict[str, str]:
    """Each prepared clip's split."""
    return {entry.name: entry.split for entry in data.clips("all")}


def angles_between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The angles between rotation vectors of one shape `(..., 3)`, by SciPy."""
    first, second = (Rotation.from_rotvec(rotvecs.reshape(-1, 3)) for rotvecs in (one, other))
    return (first.inv() * second).magnitude().reshape(one.shape[:-1])


def real(name: str) -> Path:
    """A folder of real recordings below `SPL_TF_DATA`. Skips the test without one."""
    if "SPL_TF_DATA" not in os.environ:
        pytest.skip("SPL_TF_DATA is not set")
    return Path(os.environ["SPL_TF_DATA"], name)
