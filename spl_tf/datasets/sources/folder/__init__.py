"""A folder of clips on any rig. Whatever the options leave open is decided from the files."""

from spl_tf.datasets.sources.folder.source import FolderSource

__all__ = ["FolderSource"]
