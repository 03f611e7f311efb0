"""Which windows each protocol scores, and how. docs/protocols.md has the definitions."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from spl_tf import specs
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.windows import Arrays, Windows, fixed_windows, frames_at
from spl_tf.errors import SplError, choose
from spl_tf.evaluation import metrics
from spl_tf.geometry import angle_between_rotvecs
from spl_tf.geometry.arrays import norm
from spl_tf.specs import Spec

_MPJPE_FRAMES = (2, 4, 8, 10, 14, 18, 22, 25)


@dataclasses.dataclass(frozen=True)
class Protocol:
    """A way to score forecasts.

    Attributes:
        spec: The skeleton, frame rate and window that it is defined on.
        frames: The future frames that it reports, counted from 1.
        windows: From a dataset, a split and `spec` to the windows.
        score: From this protocol, the truth and the forecast to each metric's values `(windows, frames)`.
        by_action: Report each action, and take "mean" over actions.
        label_fps: The rate by which its horizons are labelled, where that is not the spec's.
        takes_positions: Whether it can score joint positions in place of rotations.
    """

    spec: Spec
    frames: tuple[int, ...]
    windows: Callable[[Dataset, str, Spec], Windows]
    score: Callable[["Protocol", Arrays, Arrays], Arrays]
    by_action: bool = False
    label_fps: float | None = None
    takes_positions: bool = False

    @property
    def horizons_ms(self) -> list[int]:
        """When each of `frames` falls."""
        return [round(1000 * frame / (self.label_fps or self.spec.fps)) for frame in self.frames]

    def pick(self, values: np.ndarray) -> np.ndarray:
        """The reported frames of `(windows, horizon, ...)`."""
        return values[:, np.array(self.frames) - 1]


def _h36m_windows(draws: int) -> Callable[[Dataset, str, Spec], Windows]:
    def windows(data: Dataset, split: str, spec: Spec) -> Windows:
        if data.name != "h36m":
            raise SplError(f"The Human3.6M protocols need the h36m dataset, not {data.name}.")
        stride, clips = data.stride(spec), {entry.name: entry for entry in data.clips(split)}
        picks = []
        for subject in sorted({name.partition("/")[0] for name in clips}):
            for action in spec.actions:
                random = np.random.RandomState(1234567890)
                for draw in range(draws):
                    name = f"{subject}/{action}_{draw % 2 + 1}"
                    length = frames_at(clips[name], stride) if name in clips else 0
                    if length <= 166:
                        raise SplError(f"The protocol needs 167 frames of {name} at 25 Hz, but there are {length}.")
                    picks.append((clips[name].start + stride * random.randint(16, length - 150), clips[name].action))
        if not picks:
            raise SplError(f"The {split!r} split has no windows: it has no clips.")
        starts, actions = map(np.array, zip(*picks))
        return Windows(data.frames, spec, starts, np.full(len(picks), stride), actions)

    return windows


def _amass_mpjpe_windows(data: Dataset, split: str, spec: Spec) -> Windows:
    data.stride(spec)
    clips, stored = data.clips(split), data.description.stored_fps
    strides = [stored / clip.source_fps * max(math.floor(clip.source_fps / 25), 1) for clip in clips]
    return fixed_windows(data.frames, clips, spec, strides, 5, spec.seed_frames + spec.horizon, split)


def _distances(protocol: Protocol, true: Arrays, predicted: Arrays) -> np.ndarray:
    """Each joint's distance in the body's frame: in mm, or in the skeleton's own unit if that is not known."""

    def positions(frames: Arrays) -> np.ndarray:
        if "positions" in frames:
            return protocol.pick(frames["positions"])
        return metrics.body_positions(protocol.pick(frames["rotations"]), protocol.spec)

    return _length_scale(protocol.spec) * norm(positions(predicted) - positions(true))


def _length_scale(spec: Spec) -> float:
    return 1000 if spec.skeleton.unit == "m" else 1


def _mpjpe(joints: Sequence[int]) -> Callable[[Protocol, Arrays, Arrays], Arrays]:
    return lambda protocol, true, predicted: {"mpjpe": _distances(protocol, true, predicted)[..., joints].mean(axis=-1)}


def _default_score(protocol: Protocol, true: Arrays, predicted: Arrays) -> Arrays:
    spec = protocol.spec
    scores = {"position": _distances(protocol, true, predicted).mean(axis=-1)}
    if "rotations" in predicted:
        angles = np.degrees(angle_between_rotvecs(*(protocol.pick(side["rotations"]) for side in (true, predicted))))
        body = [joint for joint in spec.modelled if joint != spec.root] or [spec.root]
        scores |= {"angle": angles[..., body].mean(axis=-1), "root_angle": angles[..., spec.root]}
    if "root_positions" in predicted:
        misses = protocol.pick(predicted["root_positions"] - true["root_positions"])
        scores["root_position"] = _length_scale(spec) * norm(misses)
    return scores


def _default(spec: Spec) -> Protocol:
    marks = {round(ms * spec.fps / 1000) for ms in (100, 200, 300, 400, 600, 800, 1000, 1500, 2000)}
    frames = tuple(sorted({spec.horizon, *(frame for frame in marks if 0 < frame < spec.horizon)}))
    return Protocol(
        spec, frames, lambda data, split, _: data.fixed(split, spec, spec.horizon), _default_score, takes_positions=True
    )


PROTOCOLS: dict[str, Callable[[Spec], Protocol]] = {
    "h36m_euler": lambda _: Protocol(
        specs.H36M,
        (2, 4, 8, 10),
        _h36m_windows(8),
        lambda protocol, true, ours: {"euler": protocol.pick(metrics.h36m_euler(true["rotations"], ours["rotations"]))},
        by_action=True,
    ),
    "h36m_mpjpe": lambda _: Protocol(
        specs.H36M.replace(horizon=25),
        _MPJPE_FRAMES,
        _h36m_windows(256),
        _mpjpe(range(32)),
        by_action=True,
        takes_positions=True,
    ),
    "amass": lambda _: Protocol(
        specs.AMASS,
        metrics.AMASS_FRAMES,
        lambda data, split, spec: data.fixed(split, spec, hop=120, piece=180),
        lambda _, true, ours: metrics.amass_metrics(true["rotations"], ours["rotations"]),
    ),
    "amass_mpjpe": lambda _: Protocol(
        specs.AMASS_MPJPE, _MPJPE_FRAMES, _amass_mpjpe_windows, _mpjpe(range(4, 22)), label_fps=25, takes_positions=True
    ),
    "default": _default,
}


def get_protocol(data: Dataset, name: str | None = None) -> Protocol:
    """A protocol by name; by default the dataset's own."""
    return choose(PROTOCOLS, name or data.description.protocol, "protocol")(data.spec)


def protocol_windows(data: Dataset, protocol: str | None = None, split: str = "test") -> Windows:
    """The windows that a protocol scores. Their `cut()` gives `(seed, future)` as dicts of NumPy arrays."""
    rules = get_protocol(data, protocol)
    return rules.windows(data, split, rules.spec)
