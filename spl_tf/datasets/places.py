"""Where prepared data goes."""

import os
from pathlib import Path
from typing import NamedTuple

from spl_tf import files

_DEFAULT = "~/tensorflow_datasets"


class Places(NamedTuple):
    """The two folders for prepared data, which are the same one unless the records are remote.

    Attributes:
        records: For TFDS: a local path, or a URL such as "gs://bucket/folder".
        packed: For the packed clips. They are memory-mapped, so it is always on this machine.
    """

    records: str
    packed: Path

    @property
    def remote(self) -> bool:
        """Whether the records go to a URL."""
        return is_url(self.records)


def is_url(path: files.PathLike) -> bool:
    """Whether a path names a remote file system."""
    return "://" in os.fspath(path)


def places(data_dir: files.PathLike | None) -> Places:
    """The folders that `data_dir` names, by TFDS's rule but without importing it."""
    named = os.fspath(data_dir or os.environ.get("TFDS_DATA_DIR") or _DEFAULT)
    local = Path(_DEFAULT if is_url(named) else named).expanduser().resolve()
    return Places(named if is_url(named) else str(local), local)
