"""The folder dataset's options, and the decisions that make a spec of its files."""

import dataclasses
import fnmatch
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from spl_tf import limits, rigs
from spl_tf.datasets.sources import splits
from spl_tf.datasets.sources.base import Plan, Shelf, SplitSource, resampled_frames
from spl_tf.datasets.sources.folder import timing
from spl_tf.datasets.sources.folder.takes import Take, look, other_rigs, repairs, unit_scales
from spl_tf.datasets.store import Clip, Description
from spl_tf.errors import SplError
from spl_tf.geometry import forward_kinematics, rotvec_to_rotmat
from spl_tf.io import Motion
from spl_tf.specs import Spec

_SAMPLED_POSES = 3000  # From the whole folder, to find the up axis and to check the mirror.


@dataclasses.dataclass(frozen=True)
class FolderSource(SplitSource):
    """Every BVH and npz file below `source`.

    Attributes:
        fps: The models' frame rate.
        seed_ms: How much past they read.
        horizon_ms: How far they predict.
        up: The world's up axis, such as "y" or "-z".
        exclude_joints: Names, or patterns with "*", of joints that keep their last pose.
    """

    name = "folder"
    summary = "BVH or npz clips on one rig."
    suffixes = (".bvh", ".npz")

    fps: float | None = None
    seed_ms: float | None = None
    horizon_ms: float | None = None
    up: str | None = None
    exclude_joints: Sequence[str] = ()

    def __post_init__(self) -> None:
        for option, most in {"fps": limits.MAX_FPS, "seed_ms": 1e7, "horizon_ms": 1e7}.items():
            if (value := getattr(self, option)) is not None and not 0 < value <= most:
                raise SplError(f"`{option}` must be above 0 and at most {most:g}, but is {value}.")
        if isinstance(self.exclude_joints, str):
            raise SplError(f"`exclude_joints` must be a list of names, such as [{self.exclude_joints!r}].")
        object.__setattr__(self, "exclude_joints", tuple(self.exclude_joints))

    def plan(self, shelf: Shelf) -> Plan:
        takes, listed, left_out = self._usable_takes(shelf)
        fps, phases = timing.rates(((take.fps, sum(take.pieces)) for take in takes.values()), self.fps)
        lengths = {name: self._lengths(name, take, fps, phases) for name, take in takes.items()}
        digests = {name: take.digest for name, take in takes.items()}
        listed, moves = splits.join_copies(listed, digests) if listed else ({}, [])
        layout = timing.lay_out(lengths, digests, listed, fps, self.seed_ms, self.horizon_ms)
        scales = unit_scales(takes)
        spec = self._spec(takes, scales, fps, layout)
        mirror = rigs.find_mirror(spec.skeleton, spec.root, spec.up, np.concatenate([t.poses for t in takes.values()]))

        clips = (
            clip
            for name, spans in layout.spans.items()
            for clip in self._clips(name, shelf[name], spans, spec, phases, scales[name])
        )
        notes = (
            *self._notes(takes, scales, spec),
            f"The mirror is along {'xyz'[mirror.axis]}." if mirror else "No left-right mirror holds on these poses.",
            *repairs(takes.values()),
            layout.note,
            *moves,
        )
        return Description(self.name, spec, fps * phases, "default", mirror, notes, left_out), clips

    def _usable_takes(self, shelf: Shelf) -> tuple[dict[str, Take], dict[str, str], dict[str, str]]:
        """The files on the commonest rig that move, their splits if lists give them, and why others are left out."""
        known = {name: name for name in self.paths}
        listed, missing = splits.by_lists(self.split_dir, known) if self.split_dir else ({}, {})
        names = listed if self.split_dir else known
        samples = 1 + _SAMPLED_POSES // (len(names) + 10)
        takes, errors = self.survey(
            names,
            lambda name: look(self.paths[name], samples, functools.partial(shelf.__setitem__, name)),
            required=bool(self.split_dir),
        )
        strangers = {name: f"{self.paths[name]}: {how}" for name, how in other_rigs(takes).items()}
        left_out = dict.fromkeys((name for name in known if name not in names), splits.UNLISTED)
        left_out |= {name: "it holds no motion, only poses" for name, take in takes.items() if not take.pieces}
        left_out |= self.leave_out({**errors, **missing, **strangers}, self.skip_bad)
        takes = {name: take for name, take in takes.items() if name not in left_out}
        self.require_clips(takes, left_out)
        return takes, listed, left_out

    def _lengths(self, name: str, take: Take, fps: float, phases: int) -> list[int]:
        """The frames in each of a take's pieces, at the spec's rate."""
        rows = (resampled_frames(self.paths[name], take.skeleton, n, take.fps, fps * phases) for n in take.pieces)
        return [(count - 1) // phases + 1 for count in rows]

    def _spec(self, takes: dict[str, Take], scales: dict[str, float], fps: float, layout: timing.Layout) -> Spec:
        first = next(iter(takes.values())).skeleton
        turns = np.any([take.turns for take in takes.values()], axis=0)
        modelled = set(np.flatnonzero(turns).tolist()) - self._excluded(first.names)
        if not modelled:
            raise SplError(f"No joint is left to model below {self.source}: each is excluded or never turns.")

        poses = np.concatenate([take.poses for take in takes.values()])
        offsets = np.concatenate([take.offsets * scales[name] for name, take in takes.items()])
        positions = forward_kinematics(rotvec_to_rotmat(poses), first.parents, offsets)[1]
        root = rigs.find_root(first.parents, positions)
        body = rigs.subtrees(first.parents)[root].copy()
        up = self.up or rigs.find_up(first.parents, positions)

        # Position channels replace the offsets that a file states, but a model knows its rig by the stated directions.
        stated = np.median([np.multiply(take.skeleton.offsets, scales[name]) for name, take in takes.items()], axis=0)
        skeleton, real = dataclasses.replace(first, offsets=stated), np.median(offsets, axis=0)
        body[[root, *rigs.turned_bones(skeleton, root, real)]] = False
        skeleton = dataclasses.replace(first, offsets=np.where(body[:, None], real, stated))
        return Spec(skeleton, up, tuple(modelled), fps, layout.seed_frames, layout.horizon, root)

    def _excluded(self, names: tuple[str, ...]) -> set[int]:
        excluded: set[int] = set()
        for wanted in self.exclude_joints:
            found = {joint for joint, name in enumerate(names) if name == wanted or fnmatch.fnmatchcase(name, wanted)}
            if not found:
                raise SplError(f"`exclude_joints` names {wanted!r}, but the joints are: {', '.join(names)}.")
            excluded |= found
        return excluded

    def _notes(self, takes: dict[str, Take], scales: dict[str, float], spec: Spec) -> Iterator[str]:
        names, excluded = spec.skeleton.names, self._excluded(spec.skeleton.names)
        yield f"The rig has {spec.joints} joints; {len(spec.modelled)} are modelled. Its root is {names[spec.root]}."
        if still := [name for joint, name in enumerate(names) if joint not in (*spec.modelled, *excluded)]:
            yield f"Not modelled, as they never turn: {_listing(still)}."
        if excluded:
            yield f"Not modelled, as asked: {_listing([names[joint] for joint in sorted(excluded)])}."
        yield f"Up is {spec.up}." if self.up else f"Up is {spec.up}, judging by the motion. --up overrides that."
        rates = [f"{rate:g}" for rate in sorted({timing.nominal_rate(take.fps) for take in takes.values()})]
        yield f"The rate is {spec.fps:g} Hz, from files at {_listing(rates)} Hz."
        yield (
            f"The seed is {spec.seed_frames} frames ({1000 * spec.seed_frames / spec.fps:.0f} ms), "
            f"and the horizon {spec.horizon} ({1000 * spec.horizon / spec.fps:.0f} ms)."
        )
        if scaled := [f"{name} by {scale:.3g}" for name, scale in scales.items() if scale != 1]:
            yield f"Scaled to the others' size, as they seem to be in another unit: {_listing(scaled)}."

    def _clips(
        self, name: str, pieces: list[Motion], spans: timing.Spans, spec: Spec, phases: int, scale: float
    ) -> Iterator[Clip]:
        """A file's clips. Where it has several, their names are numbered."""
        for number, (split, piece, frames) in enumerate(spans, 1):
            stored = pieces[piece].resample(spec.fps * phases)[frames.start * phases : frames.stop * phases]
            travel = stored.positions()[:, spec.root] if spec.root else stored.root_positions
            label = f"{name}#{number}" if len(spans) > 1 else name
            yield Clip(label, split, stored.rotations, scale * travel, pieces[piece].fps)


def _listing(words: Sequence[str], most: int = 12) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")
