"""Opens a dataset, and prepares it first if its source is new or has changed."""

import json
import logging
import shutil
from typing import Any

import filelock

from spl_tf import files
from spl_tf.datasets.dataset import Dataset
from spl_tf.datasets.places import Places, places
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
            A URL such as "gs://bucket/folder" gets the TFDS records, while the packed clips stay on this machine.
        split_dir: For "amass" and "folder": holds train.txt, validation.txt and test.txt, with paths relative to
            `source`.
        **options: For both "amass" and "folder", `rates` and `skip_bad`. For "amass", `splits`. For "folder", `fps`,
            `model_fps`, `seed_ms`, `horizon_ms`, `up`, `animation` and `exclude_joints`. None means the default. The
            dataset cards describe them.
    """
    origin = choose(SOURCES, name, "dataset").create(source=source, split_dir=split_dir, **options)
    where = places(data_dir)
    try:
        if not origin.packed(where.packed).is_dir():
            _prepare(origin, where)
        elif where.remote:  # The clips may have been packed for another data folder.
            _build(origin, where)
    except OSError as error:
        raise SplError(f"Could not prepare the {name} dataset in {where.records}: {error}") from error
    return Dataset(origin.packed(where.packed))


def find_prepared(name: str, fingerprint: str, data_dir: files.PathLike | None = None) -> Dataset | None:
    """The data with this fingerprint that the first release prepared, if it is still in `data_dir`.

    Today the same AMASS files or folder give other clips, so a run from that release needs these to go on.
    """
    for path in sorted((places(data_dir).packed / name).glob("*/packed/index.json")):
        index = json.loads(path.read_bytes())
        if (index["format_version"], index["description"]["fingerprint"]) == (1, fingerprint):
            return Dataset(path.parent)
    return None


def _prepare(origin: Source, where: Places) -> None:
    """Packs the clips and writes their records. Each of the two appears whole or not at all."""
    packed = origin.packed(where.packed)
    config, home = packed.parent, packed.parent.parent
    options_hash = origin.config.partition("_")[0]
    home.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(home / f".{options_hash}.lock"):
        if packed.is_dir():  # Another process prepared it while this one waited.
            return
        for leftover in config.glob("*"):  # From a killed run.
            if leftover.name != VERSION:
                shutil.rmtree(leftover)
        origin.pack(where.packed)
        _build(origin, where)
        for stale in sorted(set(home.glob(f"{options_hash}_*")) - {config}, reverse=True):
            shutil.rmtree(stale.rename(stale.with_suffix(".old")))  # Renamed first, so that no half of it is found.


def _build(origin: Source, where: Places) -> None:
    """Writes the records, unless they are there."""
    import tensorflow as tf

    from spl_tf.datasets.builders import BUILDERS

    logger = logging.getLogger("absl")  # TFDS warns of every config that is not a fixed one.
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        BUILDERS[origin.name](data_dir=where.records, origin=origin).download_and_prepare()
    except tf.errors.OpError as error:  # How TensorFlow reports a full disk or a bucket that it cannot reach.
        raise OSError(error.message) from error
    finally:
        logger.setLevel(level)
