"""Human3.6M, from the exponential-map text files."""

import dataclasses
import itertools
from pathlib import Path

from spl_tf import specs
from spl_tf.datasets.sources.base import FileSource, Plan, Shelf
from spl_tf.datasets.store import Description, Recording
from spl_tf.errors import SplError
from spl_tf.fingerprints import fingerprint, twins
from spl_tf.geometry import humans
from spl_tf.io import Motion, h36m

SUBJECTS = {**dict.fromkeys(("S1", "S6", "S7", "S8", "S9"), "train"), "S11": "validation", "S5": "test"}
_RECORDINGS = {
    f"{subject}/{action}_{take}": (split, label)
    for subject, split in SUBJECTS.items()
    for label, action in enumerate(specs.H36M.actions)
    for take in (1, 2)
}


@dataclasses.dataclass(frozen=True)
class H36mSource(FileSource):
    """The subject folders, wherever they are below `source`."""

    name = "h36m"
    summary = "Human3.6M as exponential maps, in files such as S5/walking_1.txt."
    homepage = "http://vision.imar.ro/human3.6m/"
    joints = specs.H36M.joints
    suffixes = (".txt",)

    def plan(self, shelf: Shelf) -> Plan:
        located = self._locate()
        seen, errors = self.survey(located.values(), _look, shelf, required=True)
        missing = {
            name: f"{name}.txt is missing; expected both takes of all 15 actions by each subject."
            for name in _RECORDINGS
            if name not in located
        }
        self.leave_out({**errors, **missing})
        self._refuse_copies(twins({name: seen[file] for name, file in located.items()}), located)
        clips = (_clip(name, shelf[file], seen[file]) for name, file in located.items())
        return Description(self.name, specs.H36M, h36m.FPS, "h36m_euler", humans.H36M_MIRROR), clips

    def _locate(self) -> dict[str, str]:
        """The file of each recording that is there. Raises if one is there twice, or a whole subject is not."""
        located: dict[str, str] = {}
        for file, path in self.paths.items():
            name = f"{path.parent.name.upper()}/{path.stem.lower()}"
            if name in _RECORDINGS and located.setdefault(name, file) != file:
                raise SplError(f"Both {self.paths[located[name]]} and {path} are {name}. Name a folder with one copy.")
        present = {name.partition("/")[0] for name in located}
        if absent := [subject for subject in SUBJECTS if subject not in present]:
            raise SplError(
                f"Found no recordings of {', '.join(absent)} below {self.source}; expected the folders "
                f"{', '.join(SUBJECTS)}, with files such as {absent[0]}/walking_1.txt."
            )
        return located

    def _refuse_copies(self, groups: dict[str, str], located: dict[str, str]) -> None:
        pairs = [
            f"\n  {self.paths[located[one]]} and {self.paths[located[other]]}"
            for one, other in itertools.combinations(groups, 2)
            if groups[one] == groups[other] and _RECORDINGS[one][0] != _RECORDINGS[other][0]
        ]
        if pairs:
            raise SplError(
                "The same recording is in two splits, so a model would be scored on what it was trained on. "
                f"Some mirrors of Human3.6M have this fault; get another copy. It is in:{''.join(pairs)}"
            )


def _look(name: str, path: Path) -> tuple[bytes, Motion]:
    motion = h36m.read_h36m(path)
    return fingerprint(motion.rotations, motion.fps), motion


def _clip(name: str, motion: Motion, known: bytes) -> Recording:
    split, action = _RECORDINGS[name]
    return Recording(name, split, motion.rotations, motion.root_positions, motion.fps, action, fingerprint=known)
