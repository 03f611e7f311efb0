"""Times the four `amass` metrics on 3,304 windows against vectorised NumPy and SciPy versions, in float32."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from cases import CASES, timed_warm
from scipy.spatial.transform import Rotation

from spl_tf import files
from spl_tf.evaluation.metrics import amass_metrics
from spl_tf.specs import AMASS


def with_scipy(rotvecs: np.ndarray) -> np.ndarray:
    """SciPy has only float64 for this one step."""
    return Rotation.from_rotvec(rotvecs).as_matrix().astype(np.float32)


def with_numpy(rotvecs: np.ndarray) -> np.ndarray:
    """Rodrigues's formula."""
    angles = np.linalg.norm(rotvecs, axis=-1)[:, None, None] + 1e-12
    cross = np.cross(np.eye(3, dtype=np.float32), rotvecs[:, None]) / angles
    return np.eye(3, dtype=np.float32) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross


def baseline(to_matrices: Callable[[np.ndarray], np.ndarray], true: np.ndarray, predicted: np.ndarray) -> dict:
    joints, parents = list(AMASS.modelled), AMASS.modelled_parents
    offsets = np.array(AMASS.skeleton.offsets, np.float32)[joints] / 0.365559
    shape = (*true.shape[:2], len(joints))

    def views(rotvec: np.ndarray) -> tuple[np.ndarray, ...]:
        turns = to_matrices(rotvec[:, :, joints].reshape(-1, 3)).reshape(*shape, 3, 3)
        rows = turns[..., 1, 2], turns[..., 2, 2], turns[..., 0, 2].clip(-1, 1), turns[..., 0, 1], turns[..., 0, 0]
        euler = np.stack([np.arctan2(*rows[:2]), -np.arcsin(rows[2]), np.arctan2(*rows[3:])], axis=-1)
        places = np.broadcast_to(offsets, (*shape, 3)).copy()
        for joint, parent in enumerate(parents):
            if parent >= 0:
                places[:, :, joint] = places[:, :, parent] + turns[:, :, parent] @ offsets[joint]
                turns[:, :, joint] = turns[:, :, parent] @ turns[:, :, joint]
        return euler, turns, places

    (euler, turns, places), (our_euler, our_turns, our_places) = views(true), views(predicted)
    distances = np.linalg.norm(our_places - places, axis=-1)
    per_frame = {
        "euler": np.linalg.norm((our_euler - euler).reshape(*shape[:2], -1), axis=-1),
        "joint_angle": np.arccos(((np.einsum("...ij,...ij", our_turns, turns) - 1) / 2).clip(-1, 1)).mean(axis=-1),
        "positional": distances.mean(axis=-1),
    }
    scores = {name: values.mean(axis=0).cumsum()[5::6] for name, values in per_frame.items()}
    limits = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3], np.float32)
    pck = np.stack([(distances <= limit).mean(axis=(0, 2)) for limit in limits], axis=-1)
    cuts = zip((6, 12, 18, 24), (7, 8, 9, 9))
    areas = [np.trapezoid(pck[:frames, :n].mean(axis=0), limits[:n]) / np.ptp(limits[:n]) for frames, n in cuts]
    return {**scores, "pck_auc": np.array(areas)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json")
    args = parser.parse_args()
    windows = CASES["rnn_spl/amass/1024"].random(3304, AMASS.joints, 3)
    true, predicted = windows[:, -24:].copy(), np.repeat(windows[:, -25:-24], 24, axis=1)
    ours, times = amass_metrics(true, predicted), {"spl_tf": timed_warm(partial(amass_metrics, true, predicted))}
    for to_matrices in (with_scipy, with_numpy):
        for name, values in baseline(to_matrices, true, predicted).items():
            np.testing.assert_allclose(ours[name].mean(axis=0), values, rtol=1e-3)
        times[to_matrices.__name__] = timed_warm(partial(baseline, to_matrices, true, predicted))
    print(*times.items(), sep="\n")
    if args.json:
        files.write_json(args.json, times)


if __name__ == "__main__":
    main()
