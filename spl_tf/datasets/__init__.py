"""Datasets: TFDS builders, packed clips and the windows cut from them."""

from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.loading import find_prepared, load_dataset
from spl_tf.datasets.sources.walkers import walker
from spl_tf.datasets.windows import Augment, Windows

__all__ = ["Augment", "Dataset", "Windows", "find_prepared", "load_dataset", "walker"]
