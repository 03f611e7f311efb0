"""Opens a dataset, and prepares it first if its source is new or has changed."""

import logging
import shutil
from pathlib import Path
from typing import Any

import filelock

from spl_tf import files
from spl_tf.datasets import store
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.sources import SOURCES
from spl_tf.datasets.sources.base import VERSION, Source
from spl_tf.errors import SplError, choose


def load_dataset(
    name: str,
    source: files.PathLike | None = None,
    *,
    data_dir: files.PathLike | None = None,
    split_dir: files.PathLike | None = None,
    **options: Any,
) -> Dataset:
    """Opens a dataset. TFDS prepares it on first use, and again after any change to its files, lists or options.

    Args:
        name: "walkers", "h36m", "amass" or "folder".
        source: The folder below which its files are; "walkers" has none.
        data_dir: Where prepared data goes. The default is `TFDS_DATA_DIR`, or else "~/tensorflow_datasets".
        split_dir: For "amass" and "folder": holds train.txt, validation.txt and test.txt, with paths relative to
            `source`.
        **options: For "amass", `splits` and `skip_bad`. For "folder", `fps`, `seed_ms`, `horizon_ms`, `up`,
            `exclude_joints` and `skip_bad`. None means the default. The dataset cards describe them.
    """
    origin = choose(SOURCES, name, "dataset").create(source=source, split_dir=split_dir, **options)
    root = store.data_root(data_dir)
    try:
        packed = origin.packed(root)
        if not packed.is_dir():
            _prepare(origin, root, packed)
    except OSError as error:
        raise SplError(f"Could not prepare the {name} dataset in {root}: {error}") from error
    return Dataset(packed)


def _prepare(origin: Source, root: Path, packed: Path) -> None:
    """Packs the clips and writes their records. Each of the two appears whole or not at all."""
    config, home = packed.parent, packed.parent.parent
    options_hash = origin.config.partition("_")[0]
    home.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(home / f".{options_hash}.lock"):
        if packed.is_dir():  # Another process prepared it while this one waited.
            return
        for leftover in config.glob("*"):  # From a killed run.
            if leftover.name != VERSION:
                shutil.rmtree(leftover)
        _build(origin, root)
        for stale in sorted(set(home.glob(f"{options_hash}_*")) - {config}, reverse=True):
            shutil.rmtree(stale.rename(stale.with_suffix(".old")))  # Renamed first, so that no half of it is found.


def _build(origin: Source, root: Path) -> None:
    import tensorflow as tf

    from spl_tf.datasets.builders import BUILDERS

    logger = logging.getLogger("absl")  # TFDS warns of every config that is not a fixed one.
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        origin.pack(root)
        BUILDERS[origin.name](data_dir=root, origin=origin).download_and_prepare()
    except tf.errors.OpError as error:  # How TensorFlow reports a full disk.
        raise OSError(error.message) from error
    finally:
        logger.setLevel(level)
