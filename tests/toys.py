"""A five-joint creature, small models and a small packed dataset for it."""

import numpy as np

import spl_tf
from spl_tf.datasets import Dataset, store
from spl_tf.geometry import Mirror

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
    return {"units": 8, "head_units": 8} | ({"blocks": 1} if name == "fast_spl" else {})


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
        store.Clip(f"clip{k}", split, rotations, np.arange(180.0).reshape(60, 3) / 100, 40, k % 2)
        for k, (split, rotations) in enumerate(zip(splits, swings(6, 60)))
    ]
    description = store.Description("toy", SPEC, 40, mirror=MIRROR, fingerprint=fingerprint)
    store.pack(description, clips, folder)
    return Dataset(folder)
