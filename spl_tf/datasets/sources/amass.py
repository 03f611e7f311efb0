"""AMASS: SMPL+H and SMPL-X npz files, and the pickles of the release that came with DIP."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spl_tf import specs
from spl_tf.datasets.sources import splits
from spl_tf.datasets.sources.base import Plan, Shelf, SplitSource, read, resampled_frames
from spl_tf.datasets.store import Clip, Description
from spl_tf.errors import SplError, choose
from spl_tf.fingerprints import fingerprint, twins
from spl_tf.geometry import humans
from spl_tf.io import Motion
from spl_tf.io.clip import check_fps
from spl_tf.io.dip import read_dip
from spl_tf.io.numpy_files.npz import DOUBTFUL_FPS, DOUBTFUL_RATES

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
        rates: The true frame rate of the files in a folder, such as {"TotalCapture": 60} or ["CMU/62=60"].
    """

    name = "amass"
    summary = "SMPL body poses in AMASS's format, in files such as CMU/01/01_01_poses.npz."
    homepage = "https://amass.is.tue.mpg.de/"
    joints = specs.AMASS.joints
    suffixes = (".npz", ".pkl")

    splits: str = "hash"
    rates: Any = ()

    def __post_init__(self) -> None:
        choose(dict.fromkeys(("hash", "subset")), self.splits, "kind of splits")
        if self.split_dir and self.splits == "subset":
            raise SplError("Give either `split_dir` or `splits='subset'`, not both.")
        object.__setattr__(self, "rates", _checked_rates(self.rates))

    def plan(self, shelf: Shelf) -> Plan:
        assigned, missing, how, why_not = self._assign()
        look = functools.partial(_look, self._stated_rates())
        seen, errors = self.survey(assigned, look, shelf, required=bool(self.split_dir))
        doubted = {name: subset for name, (_, subset) in seen.items() if subset}
        left_out = {name: why_not for name in self.paths if name not in assigned and not _SHAPE_FILE.search(name)}
        left_out |= self.leave_out({**errors, **missing}, self.skip_bad)
        left_out |= _doubts(list(doubted.values()))
        groups = twins({name: known for name, (known, _) in seen.items() if name not in doubted})
        self.require_clips(groups, left_out)
        assigned, moves = splits.join_twins(assigned, groups)
        clips = (dataclasses.replace(shelf[name], split=split) for name, split in assigned.items())
        notes = (f"Split {how}.", *moves)
        return Description(self.name, specs.AMASS, _FPS, "amass", humans.SMPL_MIRROR, notes, left_out), clips

    def _stated_rates(self) -> dict[str, float]:
        """The rate of each file that `rates` covers. A longer path counts before a shorter one."""
        stated: dict[str, float] = {}
        above = "/".join(self.source.parts[-2:])  # The source may be a subset or a subject.
        for folder, fps in sorted(self.rates, key=lambda pair: pair[0].count("/")):
            covered = [name for name in self.paths if f"/{folder}/" in f"/{above}/{name}/"]
            if not covered:
                raise SplError(f"`rates` names {folder!r}, but there is no such folder or file below {self.source}.")
            stated |= dict.fromkeys(covered, fps)
        return stated

    def _assign(self) -> tuple[dict[str, str], dict[str, str], str, str]:
        """Each file's split, the faults of the lists, how it was split, and why a file may have no split."""
        if self.split_dir:
            known = {f"{_dip_subset(path)}/{path.name}": name for name, path in self.paths.items() if _is_dip(path)}
            known |= {name: name for name in self.paths}
            return *splits.by_lists(self.split_dir, known), "by the list files", splits.UNLISTED
        if self.splits == "subset":
            assigned = {name: SUBSETS[subset] for name, path in self.paths.items() if (subset := _subset(name, path))}
            return assigned, {}, "by subset", "in none of the subsets of the usual split"
        assigned = {name: splits.by_hash(_recording(name)) for name in self.paths}
        return assigned, {}, "90/5/5 by a hash of each clip's name", ""


def _checked_rates(rates: Any) -> tuple[tuple[str, float], ...]:
    """Pairs of a folder and its rate, from a mapping or from a list of "FOLDER=HZ"."""
    try:
        pairs = rates.items() if isinstance(rates, Mapping) else (text.rsplit("=", 1) for text in rates)
        checked = tuple(sorted((folder.strip("/ "), float(fps)) for folder, fps in pairs))
    except (ValueError, TypeError, AttributeError):
        raise SplError(f"`rates` must give folders their rates, as in --rates=CMU=120, but is {rates!r}.") from None
    for _, fps in checked:
        check_fps(fps, "rates")
    return checked


def _look(rates: Mapping[str, float], name: str, path: Path) -> tuple[tuple[bytes, str | None], Clip]:
    """A file's fingerprint and, if its rate is in doubt, its subset. Then its clip, whose split is still open."""
    motion = read_dip(path) if _is_dip(path) else read(path, rates.get(name))
    if not isinstance(motion, Motion) or motion.skeleton != humans.SMPL:
        raise SplError(f"{path}: it holds {motion}; expected SMPL's rotations. Others need the folder dataset.")
    smpl_x = path.stem.endswith("_stageii") or "mocap_frame_rate" in motion.extras
    doubtful = smpl_x and name not in rates and math.isclose(motion.fps, DOUBTFUL_FPS, rel_tol=1e-3)
    subset = _subset(name, path)
    motion = motion.replace(fps=rates.get(name, motion.fps), tracks={})
    resampled_frames(path, motion.skeleton, len(motion), motion.fps, _FPS)
    stored = motion.resample(_FPS)
    known = fingerprint(stored.rotations, _FPS)
    clip = Clip(name, "", stored.rotations, stored.root_positions, motion.fps, fingerprint=known)
    return (known, subset if doubtful and subset in DOUBTFUL_RATES else None), clip


def _doubts(subsets: list[str]) -> dict[str, str]:
    """Why files are left out, from the subset of each whose rate is in doubt."""
    return {
        f"{subset} ({count} SMPL-X {'file' if count == 1 else 'files'})": (
            f"the release says {DOUBTFUL_FPS} Hz, but the rate is reported to be {DOUBTFUL_RATES[subset]}. "
            f"State it with --rates={subset}=HZ, or use the SMPL+H release."
        )
        for subset, count in collections.Counter(subsets).items()
    }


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


def _subset(name: str, path: Path) -> str | None:
    """The file's subset, if it is a usual one. The source itself may be a subset or a subject."""
    folders = [*name.split("/")[:-1], *path.parent.parts[-2:], *([_dip_subset(path)] if _is_dip(path) else [])]
    return next((folder for folder in folders if folder in SUBSETS), None)
