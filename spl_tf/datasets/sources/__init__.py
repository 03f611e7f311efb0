"""The four sources. Each turns its files and options into a description and clips."""

from spl_tf.datasets.sources.amass import AmassSource
from spl_tf.datasets.sources.base import Source
from spl_tf.datasets.sources.folder import FolderSource
from spl_tf.datasets.sources.h36m import H36mSource
from spl_tf.datasets.sources.walkers import WalkersSource

SOURCES: dict[str, type[Source]] = {kind.name: kind for kind in (WalkersSource, H36mSource, AmassSource, FolderSource)}
