"""Everything that decides a training run."""

import ast
import dataclasses
from typing import Any

from spl_tf import datasets
from spl_tf.errors import SplError, choose

CHOICES = {
    "keep": ("best", "last"),
    "precision": ("float32", "mixed_bfloat16"),
    "strategy": ("single", "mirrored", "multi_worker"),
}


@dataclasses.dataclass(frozen=True)
class Config:
    """A training run. `spl-tf train` has a flag for each field; None means the model's or the dataset's default.

    Attributes:
        model: A name from `list_models`, or "my_package.module:build" for a function of your own.
        options: Keywords for `create_model`.
        init_from: A pretrained name, run folder or .keras file to fine-tune, in place of a new `model`.
        dataset: The name that `load_dataset` takes, with `source`, `data_dir`, `split_dir` and `dataset_options`.
        mix: For a model without a rig, several datasets to train on at once. Each is a folder, which may be relative to
            `source`, and then any settings of its own: "dance,weight=2,dataset=amass,skip_bad=true".
        train_split: Such as "train+validation".
        score_splits: The splits on which the kept model is scored.
        protocols: Those under which it is scored. The first decides the model's frame rate and window.
        steps: Optimizer steps.
        batch_size: Windows in a step, over all devices.
        seed: Decides the first weights, the batches and all noise.
        mirror: With `reverse` and `speed`, the fields of `datasets.Augment`.
        validations: How many times the validation error is taken, evenly over the run.
        keep: The weights with the "best" validation error, or the "last". Always the last without validation.
        precision: "float32" or "mixed_bfloat16". The saved model is float32 either way.
        xla: Compile the step with XLA. By default where that is faster.
        strategy: "single", "mirrored" or "multi_worker".
    """

    model: str = "fast_spl"
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    init_from: str | None = None
    dataset: str = "walkers"
    source: str | None = None
    data_dir: str | None = None
    split_dir: str | None = None
    dataset_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    mix: tuple[str, ...] = ()
    train_split: str = "train"
    score_splits: tuple[str, ...] = ("validation", "test")
    protocols: tuple[str, ...] = ()
    steps: int | None = None
    batch_size: int = 64
    seed: int = 0
    mirror: bool | None = None
    reverse: float | None = None
    speed: float | None = None
    validations: int = 10
    keep: str = "best"
    precision: str = "float32"
    xla: bool | None = None
    strategy: str = "single"

    def __post_init__(self) -> None:
        if not isinstance(self.model, str):
            raise SplError("`model` takes a name. Give a model object as `train(config, workdir, model=...)`.")
        for name, allowed in CHOICES.items():
            choose(dict.fromkeys(allowed), getattr(self, name), name)
        for name, least in {"steps": 1, "batch_size": 1, "seed": 0, "validations": 1}.items():
            if (value := getattr(self, name)) is not None and not least <= value < 2**31:
                raise SplError(f"`{name}` must be at least {least} and under 2**31, but is {value}.")

    def fitted_to(self, model: Any) -> "Config":
        """A copy that reads a folder of clips at a stored model's rate and window, unless its options say otherwise."""
        spec = getattr(model, "spec", None)
        if self.dataset != "folder" or spec is None:
            return self
        window = {
            "model_fps": spec.fps,
            "seed_ms": 1000 * spec.seed_frames / spec.fps,
            "horizon_ms": 1000 * spec.horizon / spec.fps,
        }
        return dataclasses.replace(self, dataset_options=window | self.dataset_options)

    def load_dataset(self) -> datasets.Dataset:
        """The data that this configuration names."""
        return datasets.load_dataset(
            self.dataset, self.source, data_dir=self.data_dir, split_dir=self.split_dir, **self.dataset_options
        )

    def with_defaults(self, **defaults: Any) -> "Config":
        """A copy in which each of these fields that is None has the given value."""
        return dataclasses.replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


def parse_setting(text: str) -> tuple[str, Any]:
    """Reads NAME=VALUE. The value is a Python literal, "true", "false" or else text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise SplError(f"--set takes NAME=VALUE, such as --set=units=256, but got {text!r}.")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value
