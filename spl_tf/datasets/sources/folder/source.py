"""The folder dataset's options, and the decisions that make a spec of its files."""

import dataclasses
import fnmatch
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np

from spl_tf import fields, io, limits
from spl_tf.datasets.sources import splits
from spl_tf.datasets.sources.base import Plan, Shelf, SplitSource, resampled_frames
from spl_tf.datasets.sources.folder import glitches, timing
from spl_tf.datasets.sources.folder.clips import stored_arrays
from spl_tf.datasets.sources.folder.rig import Rig, common_rig, strangers
from spl_tf.datasets.sources.folder.takes import Take, look
from spl_tf.datasets.store import Description, Recording, between
from spl_tf.errors import SplError, listing
from spl_tf.fingerprints import twins
from spl_tf.geometry.interpolation import frame_step
from spl_tf.io.clip import checked_up
from spl_tf.specs import Spec

_SAMPLED_POSES = 3000  # From the whole folder, to find the up axis and to check the mirror.
_LARGEST = {"fps": limits.MAX_FPS, "model_fps": limits.MAX_FPS, "seed_ms": 1e7, "horizon_ms": 1e7}
_SAMPLES = (4, 32)  # From each file, at least and at most.


@dataclasses.dataclass(frozen=True)
class FolderSource(SplitSource):
    """Every file below `source` that `read_motion` opens.

    Attributes:
        fps: The models' frame rate, and that of the files that state none.
        model_fps: The models' frame rate alone, in place of `fps`.
        seed_ms: How much past they read.
        horizon_ms: How far they predict.
        up: The world's up axis, such as "y" or "-z".
        animation: Which animation to read from files that hold several.
        exclude_joints: Names, or patterns with "*", of joints that keep their last pose.
    """

    name = "folder"
    summary = "clips on one rig, or of one set of keypoints."
    suffixes = io.READABLE
    pose = None

    fps: float | None = None
    model_fps: float | None = None
    seed_ms: float | None = None
    horizon_ms: float | None = None
    up: str | None = None
    animation: str | int | None = None
    exclude_joints: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, most in _LARGEST.items():
            if (value := getattr(self, option)) is not None and not 0 < value <= most:
                raise SplError(f"`{option}` must be above 0 and at most {most:g}, but is {value}.")
        if isinstance(self.exclude_joints, str):
            raise SplError(f"`exclude_joints` must be a list of names, such as [{self.exclude_joints!r}].")
        object.__setattr__(self, "exclude_joints", tuple(self.exclude_joints))
        object.__setattr__(self, "up", checked_up(self.up))

    def plan(self, shelf: Shelf) -> Plan:
        takes, listed, left_out = self._usable_takes(shelf)
        fps, phases = timing.rates(((t.sample.fps, t.frames) for t in takes.values()), self.model_fps or self.fps)
        stored = {name: self._resampled(name, take, fps * phases) for name, take in takes.items()}
        groups = twins({name: take.fingerprint for name, take in takes.items()})
        listed, moves = splits.join_twins(listed, groups) if listed else ({}, [])
        stretches = {name: _stretches(take, phases) for name, take in stored.items()}
        layout = timing.lay_out(stretches, groups, listed, fps, self.seed_ms, self.horizon_ms)
        copies = (name for name in takes if name not in layout.spans)
        left_out |= dict.fromkeys(copies, "another file holds the same recording, and that one is split by time")
        rig = common_rig(takes, self.up)
        spec = self._spec(rig, next(iter(takes.values())).pose, fps, layout)

        clips = (
            clip
            for name, spans in layout.spans.items()
            for clip in _clips(name, shelf[name], stored[name], spans, rig, fps, phases)
        )
        notes = (*self._notes(takes, rig, spec), *_findings(takes.values(), groups), layout.note, *moves)
        return Description(self.name, spec, fps * phases, "default", rig.mirror, notes, left_out), clips

    def _usable_takes(self, shelf: Shelf) -> tuple[dict[str, Take], dict[str, str], dict[str, str]]:
        """The files on the commonest rig that move, their splits if lists give them, and why others are left out."""
        known = {name: name for name in self.paths}
        listed, missing = splits.by_lists(self.split_dir, known) if self.split_dir else ({}, {})
        names = listed if self.split_dir else known
        samples = int(np.clip(_SAMPLED_POSES // max(len(names), 1), *_SAMPLES))
        reader = functools.partial(
            look, rates=self.stated_rates, fps=self.fps, animation=self.animation, samples=samples
        )
        takes, faults = self.survey(names, reader, shelf, required=bool(self.split_dir))
        left_out = dict.fromkeys((name for name in known if name not in names), splits.UNLISTED)
        left_out |= {name: "it holds no motion, only poses" for name, take in takes.items() if not take.frames}
        takes = {name: take for name, take in takes.items() if take.frames}
        faults |= {name: f"{self.paths[name]}: {how}" for name, how in strangers(takes).items()}
        takes = {name: take for name, take in takes.items() if name not in faults}
        if takes and not self.split_dir:  # Labels, meshes and the like lie beside clips, in formats of their own.
            formats = set(map(_ending, takes))
            others = [name for name in faults if _ending(name) not in formats]
            left_out |= self.leave_out({name: faults.pop(name) for name in others}, skip_bad=True)
        left_out |= self.leave_out(faults | missing, self.skip_bad)
        self.require_clips(takes, left_out)
        return takes, listed, left_out

    def _resampled(self, name: str, take: Take, fps: float) -> Take:
        """The take with its frames and glitches counted at `fps`."""
        frames = resampled_frames(self.paths[name], take.sample.skeleton, take.frames, take.sample.fps, fps)
        found = glitches.resampled(take.glitches, frame_step(take.sample.fps, fps), frames)
        return dataclasses.replace(take, frames=frames, glitches=found)

    def _spec(self, rig: Rig, pose: str, fps: float, layout: timing.Layout) -> Spec:
        modelled = set(np.flatnonzero(rig.moves).tolist()) - self._excluded(rig.skeleton.names)
        if not modelled:
            raise SplError(f"No joint is left to model below {self.source}: each is excluded or never turns.")
        return Spec(rig.skeleton, rig.up, tuple(modelled), fps, layout.seed_frames, layout.horizon, rig.root, pose=pose)

    def _excluded(self, names: tuple[str, ...]) -> set[int]:
        excluded: set[int] = set()
        for wanted in self.exclude_joints:
            found = {joint for joint, name in enumerate(names) if name == wanted or fnmatch.fnmatchcase(name, wanted)}
            if not found:
                raise SplError(f"`exclude_joints` names {wanted!r}, but the joints are: {', '.join(names)}.")
            excluded |= found
        return excluded

    def _notes(self, takes: Mapping[str, Take], rig: Rig, spec: Spec) -> Iterator[str]:
        names, excluded = spec.skeleton.names, self._excluded(spec.skeleton.names)
        counted = (
            f"rig has {spec.joints} joints" if spec.pose == fields.ROTATIONS else f"clips have {spec.joints} keypoints"
        )
        yield f"The {counted}; {len(spec.modelled)} are modelled. The root is {names[spec.root]}."
        if still := [name for joint, name in enumerate(names) if joint not in (*spec.modelled, *excluded)]:
            yield f"Not modelled, as they never turn or lie above the root: {listing(still, most=12)}."
        if excluded:
            yield f"Not modelled, as asked: {listing([names[joint] for joint in sorted(excluded)], most=12)}."
        yield f"Up is {spec.up}." if self.up else f"Up is {spec.up}, judging by the files. --up overrides that."
        rates = [f"{rate:g}" for rate in sorted({timing.nominal_rate(take.sample.fps) for take in takes.values()})]
        yield f"The rate is {spec.fps:g} Hz, from files at {listing(rates, most=12)} Hz."
        yield (
            f"The seed is {spec.seed_frames} frames ({1000 * spec.seed_frames / spec.fps:.0f} ms), "
            f"and the horizon {spec.horizon} ({1000 * spec.horizon / spec.fps:.0f} ms)."
        )
        if scaled := [f"{name} by {scale:.3g}" for name, scale in rig.scales.items() if scale != 1]:
            yield f"Scaled to the others' size, as they seem to be in another unit: {listing(scaled, most=12)}."
        if rig.mirror:
            yield f"The mirror is along {'xyz'[rig.mirror.axis]}."
        elif spec.pose == fields.ROTATIONS:
            yield "No left-right mirror holds on these poses."


def _findings(takes: Collection[Take], groups: Mapping[str, str]) -> Iterator[str]:
    """Notes on held poses, glitches and copies, where there are any."""
    if dropped := sum(take.dropped for take in takes):
        yield f"Frames dropped from the ends of clips, as T-poses or other held poses: {dropped}."
    if counts := [len(take.glitches) for take in takes if len(take.glitches)]:
        yield f"Glitches: {sum(counts)}, in {len(counts)} of the clips. Windows that hold one are left out."
    if copies := [f"{name} of {first}" for name, first in groups.items() if name != first]:
        yield f"Copies, which never go to different splits: {listing(copies)}."


def _stretches(take: Take, phases: int) -> list[range]:
    """A take's frames between its glitches, counted at every `phases`-th one."""
    parts = between(take.glitches.tolist(), take.frames)
    return [range(math.ceil(part.start / phases), math.ceil(part.stop / phases)) for part in parts]


def _clips(
    name: str, clip: io.Clip, take: Take, spans: timing.Spans, rig: Rig, fps: float, phases: int
) -> Iterator[Recording]:
    """A file's clips. Where it is split by time, their names are numbered."""
    poses, path = stored_arrays(clip, fps * phases, take.frames, rig.root, rig.scales[name])
    for number, (split, frames) in enumerate(spans, 1):
        first, stop = frames.start * phases, min(frames.stop * phases, take.frames)
        yield Recording(
            name=f"{name}#{number}" if len(spans) > 1 else name,
            split=split,
            poses=poses[first:stop],
            root_positions=path[first:stop],
            source_fps=clip.fps,
            glitches=tuple(step - first for step in take.glitches.tolist() if first <= step < stop - 1),
            offsets=rig.offsets.get(name),
            fingerprint=b"" if len(spans) > 1 else take.fingerprint,
        )


def _ending(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
