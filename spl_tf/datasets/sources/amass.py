"""AMASS: SMPL+H and SMPL-X npz files, and the pickles of the release that came with DIP."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path

from spl_tf import specs
from spl_tf.datasets.sources import splits
from spl_tf.datasets.sources.base import Plan, Shelf, SplitSource, resampled_frames
from spl_tf.datasets.sources.rates import read
from spl_tf.datasets.store import Description, Recording
from spl_tf.errors import SplError, choose
from spl_tf.fingerprints import fingerprint, twins
from spl_tf.geometry import humans
from spl_tf.io import Motion
from spl_tf.io.dip import read_dip

SUBSETS = {
    **dict.fromkeys(("CMU", "KIT", "EKUT", "ACCAD", "TotalCapture", "MPI_Limits", "PosePrior"), "train"),
    **dict.fromkeys(("Eyes_Japan_Dataset", "EyesJapanDataset", "TCD_handMocap", "TCDHands"), "train"),
    **dict.fromkeys(("HumanEva", "SFU", "MPI_HDM05", "HDM05", "MPI_mosh", "MoSh"), "validation"),
    **dict.fromkeys(("BioMotionLab_NTroje", "BMLrub"), "test"),
    **{"Eyes": "train", "JointLimit": "train", "HEva": "validation", "BioMotion": "test"},  # As DIP names them.
}
_FPS = specs.AMASS.fps
_SHAPE_FILE = re.compile(r"(\bshape|_stagei)\.npz$")


@dataclasses.dataclass(frozen=True)
class AmassSource(SplitSource):
    """Every such file below `source`, resampled to 60 Hz.

    Attributes:
        splits: Without lists, "hash", for 90/5/5 by a clip's name, or "subset", for the usual split by subset.
    """

    name = "amass"
    summary = "SMPL body poses in AMASS's format, in files such as CMU/01/01_01_poses.npz."
    homepage = "https://amass.is.tue.mpg.de/"
    joints = specs.AMASS.joints
    suffixes = (".npz", ".pkl")

    splits: str = "hash"

    def __post_init__(self) -> None:
        choose(dict.fromkeys(("hash", "subset")), self.splits, "kind of splits")
        if self.split_dir and self.splits == "subset":
            raise SplError("Give either `split_dir` or `splits='subset'`, not both.")
        super().__post_init__()

    def plan(self, shelf: Shelf) -> Plan:
        assigned, missing, how, why_not = self._assign()
        look = functools.partial(_look, self.stated_rates)
        seen, errors = self.survey(assigned, look, shelf, required=bool(self.split_dir))
        left_out = {name: why_not for name in self.paths if name not in assigned and not _SHAPE_FILE.search(name)}
        left_out |= self.leave_out({**errors, **missing}, self.skip_bad)
        self.require_clips(seen, left_out)
        assigned, moves = splits.join_twins(assigned, twins(seen))
        clips = (dataclasses.replace(shelf[name], split=split) for name, split in assigned.items())
        notes = (f"Split {how}.", *moves)
        return Description(self.name, specs.AMASS, _FPS, "amass", humans.SMPL_MIRROR, notes, left_out), clips

    def _assign(self) -> tuple[dict[str, str], dict[str, str], str, str]:
        """Each file's split, the faults of the lists, how it was split, and why a file may have no split."""
        if self.split_dir:
            known = {f"{_dip_subset(path)}/{path.name}": name for name, path in self.paths.items() if _is_dip(path)}
            known |= {name: name for name in self.paths}
            return *splits.by_lists(self.split_dir, known), "by the list files", splits.UNLISTED
        if self.splits == "subset":
            assigned = {name: split for name, path in self.paths.items() if (split := _subset_split(name, path))}
            return assigned, {}, "by subset", "in none of the subsets of the usual split"
        assigned = {name: splits.by_hash(_recording(name)) for name in self.paths}
        return assigned, {}, "90/5/5 by a hash of each clip's name", ""


def _look(rates: Mapping[str, float], name: str, path: Path) -> tuple[bytes, Recording]:
    """A file's fingerprint, and its clip, whose split is still open."""
    motion = read_dip(path).replace(fps=rates.get(name, _FPS)) if _is_dip(path) else read(path, rates.get(name))
    if not isinstance(motion, Motion) or motion.skeleton != humans.SMPL:
        raise SplError(f"{path}: it holds {motion}; expected SMPL's rotations. Others need the folder dataset.")
    resampled_frames(path, motion.skeleton, len(motion), motion.fps, _FPS)
    stored = motion.resample(_FPS)
    known = fingerprint(stored.rotations, _FPS)
    return known, Recording(name, "", stored.rotations, stored.root_positions, motion.fps, fingerprint=known)


def _recording(name: str) -> str:
    """SUBJECT/NAME, which is the same in both flavours, and whether the source is one subset or all."""
    key = "/".join(name.replace(" ", "_").split("/")[-2:])
    return re.sub(r"(_poses|_stageii)?\.\w+$", "", key)


def _is_dip(path: Path) -> bool:
    return path.suffix.lower() == ".pkl"


def _dip_subset(path: Path) -> str:
    """What the paper's lists call the folder of a DIP file."""
    before, _, after = path.parent.name.partition("_")
    return after if "AMASS" in path.parent.name else before


def _subset_split(name: str, path: Path) -> str | None:
    """The split of the file's subset: a folder below the source, or the source if it is a subset or a subject."""
    folders = [*name.split("/")[:-1], *path.parent.parts[-2:], *([_dip_subset(path)] if _is_dip(path) else [])]
    return next((SUBSETS[folder] for folder in folders if folder in SUBSETS), None)
