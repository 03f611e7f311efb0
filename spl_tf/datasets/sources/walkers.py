"""The embedded dataset: synthetic people who walk, run, turn and gesture. Nothing in it was recorded."""

import dataclasses

import numpy as np

from spl_tf import geometry, specs
from spl_tf.datasets.sources.base import Plan, Shelf, Source
from spl_tf.datasets.store import Description, Recording
from spl_tf.errors import choose
from spl_tf.geometry import humans
from spl_tf.io import Motion

SPEC = specs.AMASS.replace(
    modelled=(*range(10), 12, *range(15, 20)),
    fps=30,
    seed_frames=30,
    horizon=12,
    actions=("walk", "run", "turn", "wave", "reach", "squat"),
)
_TAKES = ("train",) * 20 + ("validation",) * 2 + ("test",) * 3  # The split of each take of an action.
_FRAMES = 360
_TIME = np.arange(_FRAMES) / SPEC.fps
# How hard each action strides, from 0 (standing) through 1 (a brisk walk) to 2 (a fast run).
_EFFORT = {"walk": (0.5, 1.1), "run": (1.3, 2.0), "turn": (0.4, 1.0), "wave": (0.0, 0.9)}
_JOINT = {name: joint for joint, name in enumerate(humans.SMPL.names)}
_FEET = [_JOINT["left_foot"], _JOINT["right_foot"]]
_ANKLES = [_JOINT["left_ankle"], _JOINT["right_ankle"]]


@dataclasses.dataclass(frozen=True)
class WalkersSource(Source):
    """The same clips every time, from fixed random seeds."""

    name = "walkers"
    summary = "Synthetic gaits, turns and gestures on the SMPL skeleton."
    joints = SPEC.joints

    def plan(self, shelf: Shelf) -> Plan:
        clips = (_clip(label, take) for label in range(len(SPEC.actions)) for take in range(len(_TAKES)))
        notes = ("The walkers data is synthetic: its scores say nothing about real motion.",)
        return Description(self.name, SPEC, SPEC.fps, mirror=humans.SMPL_MIRROR, notes=notes), clips


def walker(action: str = "walk", take: int = 0) -> Motion:
    """One of the clips, made on the spot. It is something to try a model on with no files at hand."""
    clip = _clip(choose({name: label for label, name in enumerate(SPEC.actions)}, action, "action"), take)
    return Motion(SPEC.skeleton, clip.poses, clip.root_positions, SPEC.fps)


def _drift(rng: np.random.RandomState, low: float, high: float, hertz: float = 0.15) -> np.ndarray:
    """A smooth random curve between `low` and `high`."""
    waves = np.sin(2 * np.pi * (hertz * rng.uniform(0.3, 1.5, (3, 1)) * _TIME + rng.uniform(size=(3, 1))))
    return low + (high - low) * (0.5 + 0.5 * np.tanh(waves.sum(axis=0) / 1.5))


def _cycle(rng: np.random.RandomState, hertz: np.ndarray) -> np.ndarray:
    """A phase that advances at a changing rate."""
    return 2 * np.pi * (np.cumsum(hertz) / SPEC.fps + rng.uniform())


def _bump(phase: np.ndarray, centre: float, sharpness: float) -> np.ndarray:
    """A smooth pulse of height 1, once a cycle."""
    return np.exp(sharpness * (np.cos(phase - centre) - 1))


def _angles(x: np.ndarray | float = 0.0, y: np.ndarray | float = 0.0, z: np.ndarray | float = 0.0) -> np.ndarray:
    """Turns about the body's z (forward), then x (left), then y (up), as `(frames, 3)` in that order."""
    return np.stack(np.broadcast_arrays(z, x, y, _TIME)[:3], axis=-1)


def _side(
    rng: np.random.RandomState, phase: np.ndarray, effort: np.ndarray, squat: np.ndarray, gesture: str
) -> np.ndarray:
    """The left limbs' angles `(frames, joints, 3)`. At phase 0 the heel strikes."""
    stride, run = np.minimum(effort, 0.6 + 0.4 * effort), np.clip(effort - 1, 0, 1)
    hip = -stride * (0.12 + 0.38 * np.cos(phase + 0.35)) - 0.15 * run - 1.5 * squat
    knee = 0.08 + stride * 1.05 * _bump(phase, 4.55, 2.4) + (0.25 * stride + 0.3 * run) * _bump(phase, 0.9, 4)
    knee += 0.3 * run + 1.9 * squat
    ankle = stride * (0.35 * _bump(phase, 3.9, 6) - 0.2 * _bump(phase, 2.6, 3)) - 0.45 * squat - 0.04
    swing = rng.uniform(0.25, 0.5) * stride * np.cos(phase) - 1.3 * squat
    shoulder = _angles(x=swing, y=-0.3 * run, z=_drift(rng, -1.4, -1.25))
    elbow = -_drift(rng, 0.2, 0.45) - 1.3 * run + 0.2 * stride * (np.cos(phase) - 1) / 2
    if gesture == "wave":
        raised = _drift(rng, 0, 1, 0.12) ** 0.5
        shoulder += raised[:, None] * (_angles(x=-1.4, y=-0.3, z=-0.15) - shoulder)
        elbow += raised * (-1.4 + 0.45 * np.sin(_cycle(rng, _drift(rng, 1.2, 2.0))) - elbow)
    elif gesture == "reach":
        out = _bump(_cycle(rng, _drift(rng, 0.35, 0.7)), 0, 1.5)
        target = _angles(x=_drift(rng, -2.3, -1.0), y=_drift(rng, -0.2, 0.8), z=-1.4)
        shoulder += out[:, None] * (target - shoulder)
        elbow -= 4 * out * (1 - out)
    angles = np.zeros((_FRAMES, SPEC.joints, 3))
    angles[:, _JOINT["left_hip"]] = _angles(x=hip, z=0.15 * squat - 0.04 * stride * np.sin(phase))
    angles[:, _JOINT["left_knee"]] = _angles(x=knee)
    angles[:, _JOINT["left_ankle"]] = _angles(x=ankle)
    angles[:, _JOINT["left_shoulder"]] = shoulder
    angles[:, _JOINT["left_elbow"]] = _angles(y=elbow)
    return angles


def _rotvecs(angles: np.ndarray) -> np.ndarray:
    return geometry.rotmat_to_rotvec(geometry.euler_to_rotmat(angles, "zxy"))


def _clip(label: int, take: int) -> Recording:
    rng = np.random.RandomState([label, take])  # Unlike a Generator's, its stream is fixed across NumPy versions.
    action, still = SPEC.actions[label], np.zeros(_FRAMES)
    effort = _drift(rng, *_EFFORT[action]) if action in _EFFORT else still
    phase = _cycle(rng, rng.uniform(0.9, 1.1) * (0.6 + 0.4 * effort))
    squat = _drift(rng, 0.5, 1) * _bump(_cycle(rng, _drift(rng, 0.3, 0.6)), 0, 1.5) if action == "squat" else still
    turning = _drift(rng, -1, 1, 0.2) * (1.8 if action == "turn" else 0.3) * np.minimum(2 * effort, 1)

    gestures = ["" if action == "wave" and side == take % 2 else action for side in (0, 1)]
    left, right = (_side(rng, phase + side * np.pi, effort, squat, gestures[side]) for side in (0, 1))
    twist = 0.08 * effort * np.cos(phase)
    left[:, 0] = _angles(x=0.05 * effort, y=-twist, z=0.03 * effort * (np.sin(phase) - turning))
    for name in ("spine1", "spine2", "spine3"):
        lean = _drift(rng, -0.03, 0.06) + 0.02 * effort + 0.22 * squat
        left[:, _JOINT[name]] = _angles(x=lean, y=0.6 * twist + 0.05 * turning + _drift(rng, -0.06, 0.06))
    for name in ("neck", "head"):
        look = 0.12 * turning + _drift(rng, -0.2, 0.2, 0.25)
        left[:, _JOINT[name]] = _angles(x=_drift(rng, -0.1, 0.1) - 0.2 * squat, y=look)
    left[:, 0, 2] += rng.uniform(0, 2 * np.pi) + np.cumsum(turning) / SPEC.fps

    rotations = _rotvecs(left) + humans.SMPL_MIRROR.rotations(_rotvecs(right))
    y_up_to_z_up = geometry.rotvec_to_rotmat(np.array([np.pi / 2, 0, 0]))
    rotations[:, 0] = geometry.rotmat_to_rotvec(y_up_to_z_up @ geometry.rotvec_to_rotmat(rotations[:, 0]))
    return Recording(f"{action}_{take:02d}", _TAKES[take], rotations, _travel(rotations, phase), SPEC.fps, label)


def _travel(rotations: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """Root positions that keep the lower foot on the floor, and the supporting one from sliding."""
    places = humans.SMPL.transforms(rotations)[1]
    on_left = (0.5 + 0.5 * np.tanh(4 * np.sin(phase + 0.2)))[:, None]
    slides = np.gradient(places[:, _ANKLES], axis=0)
    root = -np.cumsum(on_left * slides[:, 0] + (1 - on_left) * slides[:, 1], axis=0)
    soles = np.concatenate([places[:, _FEET, 2] - 0.02, places[:, _ANKLES, 2] - 0.07], axis=1)
    root[:, 2] = np.logaddexp.reduce(-soles / 0.01, axis=1) * 0.01  # A smooth minimum.
    return root
