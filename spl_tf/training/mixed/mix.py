"""Opens the datasets that a run's `mix` names."""

import dataclasses
import math
import re
from pathlib import Path

from spl_tf.datasets import Dataset
from spl_tf.errors import SplError
from spl_tf.training.config import Config, parse_setting

Mix = list[tuple[Dataset, float | None]]  # Each dataset, and its weight if one was given.


def load_mix(config: Config) -> Mix:
    """The datasets of `config.mix`, or else the one dataset of `config`."""
    if not config.mix:
        return [(config.load_dataset(), None)]
    entries = [_parse(config, entry) for entry in config.mix]
    if len({weight is None for _, weight in entries}) > 1:
        raise SplError("Give a weight to every dataset of the mix, or to none: then each counts by its duration.")
    return [(own.load_dataset(), weight) for own, weight in entries]


def _parse(config: Config, entry: str) -> tuple[Config, float | None]:
    """The configuration that names one dataset of the mix, and its weight."""
    source, *texts = re.split(r",(?=\w+=)", entry)
    settings = dict(map(parse_setting, texts))
    weight = settings.pop("weight", None)
    if weight is not None and not (isinstance(weight, int | float) and 0 < weight < math.inf):
        raise SplError(f"The weight in {entry!r} must be a positive number.")
    base = Path(config.source or "")
    split_dir = settings.pop("split_dir", None)
    dataset = settings.pop("dataset", "folder")
    own = dataclasses.replace(
        config,
        dataset=dataset,
        dataset_options=config.dataset_options | settings,
        source=str(base / Path(source).expanduser()) if source else None,
        split_dir=split_dir and str(base / Path(split_dir).expanduser()),
    )
    return own, weight
