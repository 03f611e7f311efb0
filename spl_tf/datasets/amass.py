"""AMASS: SMPL+H and SMPL-X npz files, and the pickles of the release that came with DIP."""

import dataclasses
import functools
import re
from pathlib import Path

from spl_tf import specs
from spl_tf.datasets import splits
from spl_tf.datasets.source import FileSource, Part, Plan, digest, resampled_frames
from spl_tf.datasets.store import Clip, Description
from spl_tf.errors import SplError, choose
from spl_tf.geometry import humans
from spl_tf.io import Motion, NoMotion, read_motion
from spl_tf.io.dip import read_dip

SUBSETS = {
    **dict.fromkeys(("CMU", "KIT", "EKUT", "ACCAD", "TotalCapture", "MPI_Limits", "PosePrior"), "train"),
    **dict.fromkeys(("Eyes_Japan_Dataset", "EyesJapanDataset", "TCD_handMocap", "TCDHands"), "train"),
    **dict.fromkeys(("HumanEva", "SFU", "MPI_HDM05", "HDM05", "MPI_mosh", "MoSh"), "validation"),
    **dict.fromkeys(("BioMotionLab_NTroje", "BMLrub"), "test"),
}
_FPS = specs.AMASS.fps


@dataclasses.dataclass(frozen=True)
class AmassSource(FileSource):
    """Every such file below `source`, resampled to 60 Hz.

    Attributes:
        split_dir: Holds the list files, if the splits come from lists.
        splits: Otherwise "hash", for 90/5/5 by a clip's name, or "subset", for the usual split by subset.
        skip_bad: Leave out files that cannot be read, and do not stop at them.
    """

    name = "amass"
    summary = "SMPL body poses in AMASS's format, in files such as CMU/01/01_01_poses.npz."
    homepage = "https://amass.is.tue.mpg.de/"
    joints = specs.AMASS.joints
    suffixes = (".npz", ".pkl")

    split_dir: Path | None = None
    splits: str = "hash"
    skip_bad: bool = False

    def __post_init__(self) -> None:
        choose(dict.fromkeys(("hash", "subset")), self.splits, "kind of splits")
        if self.split_dir and self.splits == "subset":
            raise SplError("Give either `split_dir` or `splits='subset'`, not both.")

    def state(self) -> object:
        return super().state(), self.split_dir and splits.read_lists(self.split_dir)

    def plan(self) -> Plan:
        assigned, missing, how, why_not = self._assign()
        seen, errors = self.survey(self.paths, _look)
        wanted = {name: found for name, found in seen.items() if name in assigned}
        # Shape files hold no motion and are passed over, unless a list asks for one.
        errors = {
            name: error
            for name, error in errors.items()
            if (self.split_dir and name in assigned) or not isinstance(error, NoMotion)
        }
        left_out = dict.fromkeys((name for name in (*seen, *errors) if name not in assigned), why_not)
        left_out |= self.leave_out(
            {**{name: errors[name] for name in errors if name in assigned}, **missing}, self.skip_bad
        )
        assigned, moves = splits.join_copies(assigned, {name: poses for name, (_, poses) in wanted.items()})
        parts = [
            Part(split, wanted[name][0], functools.partial(_clips, name, split, self.paths[name]))
            for name, split in assigned.items()
        ]
        notes = (f"Split {how}.", *moves)
        return Description(self.name, specs.AMASS, _FPS, "amass", humans.SMPL_MIRROR, notes, left_out), parts

    def _assign(self) -> tuple[dict[str, str], dict[str, str], str, str]:
        """Each file's split, the faults of the lists, how it was split, and why a file may have no split."""
        if self.split_dir:
            known = {f"{_dip_subset(path)}/{path.name}": name for name, path in self.paths.items() if _is_dip(path)}
            known |= {name: name for name in self.paths}
            return *splits.by_lists(self.split_dir, known), "by the list files", "in none of the list files"
        if self.splits == "subset":
            assigned = {name: split for name, path in self.paths.items() if (split := _subset_split(path))}
            return assigned, {}, "by subset", "in none of the subsets of the usual split"
        assigned = {name: splits.by_hash(_recording(name)) for name in self.paths}
        return assigned, {}, "90/5/5 by a hash of each clip's name", ""


def _recording(name: str) -> str:
    """ "SUBJECT/NAME", which is the same in both flavours, and whether the source is one subset or all."""
    key = "/".join(name.replace(" ", "_").split("/")[-2:])
    return re.sub(r"(_poses|_stageii)?\.\w+$", "", key)


def _is_dip(path: Path) -> bool:
    return path.suffix.lower() == ".pkl"


def _dip_subset(path: Path) -> str:
    """What the paper's lists call the folder of a DIP file."""
    before, _, after = path.parent.name.partition("_")
    return after if "AMASS" in path.parent.name else before


def _subset_split(path: Path) -> str | None:
    """The split of the subset, which is the file's folder or the one above, as AMASS lays them out."""
    folders = [*path.parent.parts[-2:], *([_dip_subset(path)] if _is_dip(path) else [])]
    return next((SUBSETS[folder] for folder in folders if folder in SUBSETS), None)


def _read(path: Path) -> Motion:
    return read_dip(path) if _is_dip(path) else read_motion(path)


def _look(path: Path) -> tuple[int, str]:
    motion = _read(path)
    if motion.skeleton != humans.SMPL:
        raise SplError(f"{path}: it holds {motion.skeleton}; expected SMPL's. Use the folder dataset for other rigs.")
    return resampled_frames(path, motion, _FPS), digest(motion.rotations)


def _clips(name: str, split: str, path: Path) -> list[Clip]:
    motion = _read(path)
    stored = motion.resample(_FPS)
    return [Clip(name, split, stored.rotations, stored.root_positions, motion.fps)]
