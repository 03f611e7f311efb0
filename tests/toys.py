"""A five-joint creature, small models and a small packed dataset for it."""

import numpy as np

import spl_tf
from spl_tf.datasets import Dataset, store
from spl_tf.geometry import Mirror
from spl_tf.geometry.sequences import continue_points

SKELETON = spl_tf.Skeleton(
    ("hips", "left", "right", "spine", "tail"),
    (-1, 0, 0, 0, 3),
    [(0, 0, 0), (0.2, -0.4, 0), (-0.2, -0.4, 0), (0, 0.3, 0), (0, 0.3, 0.1)],
)
SPEC = spl_tf.Spec(SKELETON, "y", (0, 1, 2, 3), fps=20, seed_frames=5, horizon=2, actions=("walk", "run"))
MIRROR = Mirror((0, 2, 1, 3, 4))


def small(name):
    """The options that make a model of this name tiny."""
    if name.endswith("velocity"):
        return {}
    if name == "spl_sampler":
        return {"units": 8, "blocks": 1, "width": 16, "depth": 1, "draws": 8}
    if name == "simlpe":
        return {"blocks": 1, "head_units": 8}
    has_blocks = name in ("fast_spl", "ltd", "hisrep", "st_transformer")
    return {"units": 8, "head_units": 8} | ({"blocks": 1} if has_blocks else {})


def model(name, spec=SPEC, **options):
    """A tiny model. It would spend its time compiling, so the recurrent ones run without XLA unless a test asks."""
    made = spl_tf.create_model(name, spec, **small(name) | options)
    made.jit_compile = name == "fast_spl"
    return made


def swings(count, frames, seed=0, joints=5):
    """Smooth rotation vectors `(count, frames, joints, 3)`."""
    rest, phase = np.random.default_rng(seed).uniform(-1, 1, (2, count, 1, joints, 3))
    return (0.5 * rest + 0.4 * np.sin(0.4 * np.arange(frames)[:, None, None] + 3 * phase)).astype(np.float32)


def windows(count=8, seed=0, spec=SPEC):
    whole = swings(count, spec.seed_frames + spec.horizon, seed, spec.joints)
    return whole[:, : spec.seed_frames], whole[:, spec.seed_frames :]


def dataset(folder, clips=None, fingerprint="toy"):
    """Stored at 40 Hz, twice the spec's rate."""
    splits = ["train"] * 4 + ["validation", "test"]
    clips = clips or [
        store.Recording(f"clip{k}", split, rotations, np.arange(180.0).reshape(60, 3) / 100, 40, k % 2)
        for k, (split, rotations) in enumerate(zip(splits, swings(6, 60)))
    ]
    description = store.Description("toy", SPEC, 40, mirror=MIRROR, fingerprint=fingerprint)
    store.pack(description, clips, folder)
    return Dataset(folder)


class RigFree:
    """Stands in for a model without a rig: it holds the pose, and continues the root's last step. NumPy only.

    Its radius is 0.1, 0.2 and 0.4 for each second of lead. A sample moves joint 1 by a hundredth of the noise.
    """

    name, levels, noise_size = "rig_free", (0.5, 0.9, 0.99), 3

    def __init__(self, spec=None, seeds=None):
        self.spec, self.seeds = spec, [] if seeds is None else seeds
        if spec:
            pose = ("rotations", "root_positions") if spec.pose == "rotations" else ("positions",)
            self.reads, self.writes = (*pose, "noise"), (*pose, "radius")

    def predictor(self, spec):
        return RigFree(spec, self.seeds)

    def forecast(self, seed, horizon, batch_size=256):
        spec, leads = self.spec, np.arange(1, horizon + 1, dtype=np.float32)[:, None]
        self.seeds.append((spec, seed))
        pose = seed[spec.pose]
        assert pose.shape[1:] == (spec.seed_frames, spec.joints, 3)
        if spec.pose == "positions":
            points = np.where(seed["seen"][..., None], pose, np.nan)
            future = {"positions": continue_points(points, spec.root, spec.fps, horizon)}
        else:
            future = {"rotations": pose[:, -1:].repeat(horizon, axis=1)}
            if (path := seed.get("root_positions")) is not None:
                future["root_positions"] = path[:, -1:] + leads * (path[:, -1:] - path[:, -2:-1])
        if "noise" in seed:
            future = {name: values.repeat(len(seed["noise"]), axis=0) for name, values in future.items()}
            future[spec.pose][:, :, 1] += seed["noise"][:, None] / 100
        shape = (*future[spec.pose].shape[:3], 3)
        return future | {"radius": np.broadcast_to(leads[..., None] / spec.fps * [0.1, 0.2, 0.4], shape)}
