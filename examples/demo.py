"""`make demo`: forecasts one walk on three different rigs with no training, and draws the forecasts over the truth."""

import sys
from pathlib import Path

import numpy as np

import spl_tf
from spl_tf import geometry, plotting

SEED_FRAMES, HORIZON_MS = 60, 1000
TRACKED = ("pelvis", "head", "hip", "knee", "ankle", "shoulder", "elbow", "wrist")


def as_game_character(walk: spl_tf.Motion) -> spl_tf.Motion:
    """The walk on a rig with long arms and short legs, in centimetres, with y up and no meaningful names."""
    stretch = [1.3 if name.endswith(("elbow", "wrist")) else 0.8 for name in walk.names]
    offsets = 100 * np.array(walk.skeleton.offsets) * np.array(stretch)[:, None]
    rig = spl_tf.Skeleton([f"bone{joint}" for joint in range(len(offsets))], walk.skeleton.parents, offsets, unit="")
    y_up = geometry.rotvec_to_rotmat(np.array([-np.pi / 2, 0, 0]))
    rotations = walk.rotations.copy()
    rotations[:, 0] = geometry.rotmat_to_rotvec(y_up @ geometry.rotvec_to_rotmat(rotations[:, 0]))
    return spl_tf.Motion(rig, rotations, 80 * walk.root_positions @ y_up.T, walk.fps)


def as_tracked_points(walk: spl_tf.Motion) -> spl_tf.Keypoints:
    """The walk as 14 bare points. In the seed they shake by 5 mm, and a tenth of them are lost."""
    kept = [joint for joint, name in enumerate(walk.names) if name.endswith(TRACKED)]
    points, random = walk.positions()[:, kept], np.random.default_rng(0)
    seed = points[:SEED_FRAMES]
    seed += random.normal(0, 0.005, seed.shape)
    seed[random.random(seed.shape[:2]) < 0.1] = np.nan
    return spl_tf.Keypoints(points, walk.fps, parents=geometry.tree.subtree_parents(walk.skeleton.parents, kept))


def pose_error(forecast: np.ndarray, truth: np.ndarray) -> float:
    """The joints' mean distance from the truth, with the root taken out."""
    return float(np.nanmean(np.linalg.norm((forecast - forecast[0]) - (truth - truth[0]), axis=-1)))


def main(folder: Path) -> None:
    model, walk = spl_tf.load_model("any_spl_human"), spl_tf.datasets.walker("walk")
    clips = {"SMPL": walk, "Game character": as_game_character(walk), "Noisy keypoints": as_tracked_points(walk)}
    panels = []
    for title, clip in clips.items():
        seed = clip[:SEED_FRAMES]
        future = spl_tf.forecast(model, seed, HORIZON_MS)
        truth, at_400_ms = clip[SEED_FRAMES : SEED_FRAMES + len(future)], round(0.4 * clip.fps) - 1
        true_pose = truth.positions()[at_400_ms]
        share = pose_error(future.positions()[at_400_ms], true_pose) / pose_error(seed.positions()[-1], true_pose)
        print(f"{title}: after 400 ms the pose is off by {share:.0%} of what holding still would be.")
        panels.append(plotting.animate(seed, {title: future}, truth))
    folder.mkdir(parents=True, exist_ok=True)
    plotting.side_by_side(*panels).save(folder / "forecast.gif")
    spl_tf.write_motion(folder / "walk.bvh", walk[:SEED_FRAMES])
    print(f"Wrote {folder / 'forecast.gif'}. The walk is synthetic. Now try it, or a file of your own:")
    print(f"  .venv/bin/spl-tf predict --input={folder / 'walk.bvh'} --output={folder / 'next.bvh'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
