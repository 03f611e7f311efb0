"""Draws the README's animation, of real walks on three rigs that `any_spl_human` never saw, and the fan of futures.

python experiments/any_spl/picture.py DATA
"""

import sys
from pathlib import Path

import spl_tf
from spl_tf import plotting
from spl_tf.geometry import humans, tree
from spl_tf.io.h36m import read_h36m

IMAGES = Path(__file__).parents[2] / "docs/images"
FPS, SEED_FRAMES, HORIZON_FRAMES = 30, 60, 30


def walks(data: Path) -> dict[str, spl_tf.io.Clip]:
    h36m = read_h36m(next(data.glob("h36m/**/S11/walking_1.txt"))).resample(FPS)[300:]
    kept = list(humans.H36M_17)
    parents = tree.subtree_parents(h36m.skeleton.parents, kept)
    game = spl_tf.read_motion(min(data.glob("unseen/tune/bandai/*_walk_*.bvh")))
    studio = spl_tf.read_motion(min(data.glob("unseen/tune/sfu/*Walking*.bvh"))).resample(FPS)[120:]
    return {
        "A game rig": game,
        "A studio's rig": studio,
        "17 bare points": spl_tf.Keypoints(h36m.positions()[:, kept], FPS, parents=parents),
    }


def main(data: Path) -> None:
    model, panels = spl_tf.load_model("any_spl_human"), []
    for title, clip in walks(data).items():
        seed, truth = clip[:SEED_FRAMES], clip[SEED_FRAMES : SEED_FRAMES + HORIZON_FRAMES]
        future = spl_tf.forecast(model, seed, 1000 * HORIZON_FRAMES / FPS)
        panels.append(plotting.animate(seed, {title: future}, truth))
    plotting.side_by_side(*panels).save(IMAGES / "forecast.gif")
    seed = spl_tf.datasets.walker("walk")[:SEED_FRAMES]
    futures = spl_tf.forecast_samples(model, seed, n=10, horizon_ms=1600)
    plotting.pose_strip(seed, futures, poses=4).savefig(IMAGES / "fan.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
