"""Times the four `amass` metrics on 3,304 windows against a vectorised NumPy and SciPy version."""

import argparse

import numpy as np
from cases import CASES, median_ms
from scipy.spatial.transform import Rotation

from spl_tf import files
from spl_tf.evaluation.metrics import amass_metrics
from spl_tf.specs import AMASS


def with_scipy(true: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    joints, parents = list(AMASS.modelled), AMASS.modelled_parents
    offsets = np.array(AMASS.skeleton.offsets)[joints] / 0.365559
    shape = (*true.shape[:2], len(joints))

    def views(rotvec: np.ndarray) -> tuple[np.ndarray, ...]:
        turns = Rotation.from_rotvec(rotvec[:, :, joints].reshape(-1, 3)).as_matrix().reshape(*shape, 3, 3)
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
    limits = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3])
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
    reference = with_scipy(true, predicted)
    for name, values in amass_metrics(true, predicted).items():
        np.testing.assert_allclose(values.mean(axis=0), reference[name], rtol=1e-3)
    times = {f.__name__: round(median_ms(lambda f=f: f(true, predicted)), 1) for f in (amass_metrics, with_scipy)}
    print(times, f"{times['with_scipy'] / times['amass_metrics']:.2f}x")
    if args.json:
        files.write_json(args.json, times)


if __name__ == "__main__":
    main()
