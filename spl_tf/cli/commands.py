"""What each command does with its flags. Heavy imports wait until a command needs them."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import spl_tf
from spl_tf import files
from spl_tf.cli.compare import read_quoted, rows_of
from spl_tf.cli.flags import to_config
from spl_tf.cli.predict import PRETRAINED, predict, read_clip
from spl_tf.comparison.entrants import open_entrant
from spl_tf.comparison.result import check_output
from spl_tf.datasets import Dataset
from spl_tf.datasets.places import is_url
from spl_tf.errors import SplError
from spl_tf.evaluation.protocols import get_protocol
from spl_tf.models.loading import pretrained_names
from spl_tf.models.own import names_code
from spl_tf.training import Config, folder

__all__ = ["compare", "evaluate", "export", "models", "predict", "prepare", "train"]

Flags = dict[str, Any]


def _describe(data: Dataset) -> None:
    spec = data.spec
    print(f"{data}; {spec.joints} joints, {len(spec.modelled)} modelled; {spec.fps:g} Hz; {spec.up} up")
    for note in data.description.notes:
        print(f"  {note}")
    for name, why in data.description.left_out.items():
        print(f"  Left out {name}: {why}")


def _absolute(config: Config) -> Config:
    """With full paths, so that the run folder finds its data from anywhere."""
    paths = {name: getattr(config, name) for name in ("source", "data_dir", "split_dir")}
    local = {name: path for name, path in paths.items() if path and not is_url(path)}
    full: dict[str, Any] = {name: str(Path(path).expanduser().absolute()) for name, path in local.items()}
    return dataclasses.replace(config, **full)


def prepare(given: Flags) -> None:
    _describe(to_config(given).load_dataset())


def _fine_tunes_by_default(given: Flags, config: Config) -> bool:
    """On a user's own clips of a body, unless the flags are for another model or resume a run of one."""
    from spl_tf.training.mixed.pool import has_enough

    if given.get("dataset") != "folder" or given.keys() & {"model", "init_from", "set", "mix"}:
        return False
    if given.get("workdir") and (earlier := folder.read_config(given["workdir"])):
        return earlier.init_from == PRETRAINED
    return has_enough(config.load_dataset(), config.train_split)


def train(given: Flags) -> None:
    from spl_tf.training import devices

    print(f"Training with {devices.describe_hardware()}.", flush=True)
    if warning := devices.unused_gpu_warning():
        print(warning, file=sys.stderr)
    config = _absolute(to_config(given))
    if _fine_tunes_by_default(given, config):
        config = dataclasses.replace(config, init_from=PRETRAINED)
        print(f"No model is named, so this fine-tunes {PRETRAINED}. --model=fast_spl trains a new, smaller one.")
    start = Path(config.init_from).stem if config.init_from else config.model.replace(":", "_")
    workdir = given.get("workdir") or f"runs/{start}_{config.dataset}"
    unit, noted = "", 0

    def on_start(task: Any) -> None:
        nonlocal unit, noted
        unit, noted = task.unit, len(task.notes)
        for data in task.datasets:
            _describe(data)
        for note in task.notes:
            print(note, flush=True)

    console, shown = Console(stderr=True), 0
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bar:
        task = bar.add_task("Training", total=None)

        def on_step(steps: int, progress: folder.Progress) -> None:
            nonlocal shown
            bar.update(task, total=steps, completed=progress.step)
            for row in progress.history[shown:]:
                error = f", validation error {row['validation']:.4f} {unit}" if "validation" in row else ""
                print(
                    f"step {row['step']} of {steps}, {row['seconds']:.0f} s: loss {row['loss']:.4f}{error}",
                    file=sys.stderr,
                )
            shown = len(progress.history)

        try:
            result = spl_tf.training.train(config, workdir, None, on_step, on_start)
        except KeyboardInterrupt:
            print(f"Stopped. The same command resumes the run in {workdir}.", file=sys.stderr)
            raise
    if result.model is not None:
        print(*result.reports, *result.notes[noted:], f"The model is in {workdir}.", sep="\n\n")


def _check_report_path(path: str) -> None:
    """A report may replace an earlier report, and nothing else."""
    folder.check_spares_runs(path)
    target = Path(path).expanduser()
    if target.is_file() and target.stat().st_size:
        try:
            is_report = {"protocol", "metrics"} <= set(json.loads(target.read_bytes()))
        except (ValueError, TypeError):
            is_report = False
        if not is_report:
            raise SplError(f"{path} is not an earlier report, so it is left as it is. Choose another name.")


def _what_to_score(given: Flags, name: str, model: Any) -> tuple[Config, Dataset, str | None]:
    """The data and the protocol that the flags name, or else those of the run folder `name`."""
    if len(given.get("protocol", [])) > 1:
        raise SplError("Scoring takes one --protocol at a time.")
    run = folder.read_config(name) if "dataset" not in given else None
    if run and run.mix:
        raise SplError(f"{name} was trained on several datasets. Name the one to score with --dataset and --source.")
    config = to_config(given, run)
    if run is None:
        config = config.fitted_to(model)
    earlier = run and config.dataset_options == run.dataset_options and folder.earlier_data(name, config)
    data, protocol = earlier or config.load_dataset(), next(iter(config.protocols), None)
    if run and not given.keys() & {"source", "split_dir"}:
        folder.check_data(name, data.description.fingerprint)
    return config, data, protocol


def evaluate(given: Flags) -> None:
    name = given["model"]
    if "json" in given:
        _check_report_path(given["json"])
    is_new = (name in spl_tf.list_models() or names_code(name)) and not Path(name).exists()
    model = None if is_new else open_entrant(name)
    config, data, protocol = _what_to_score(given, name, model)
    if model is None and (model := spl_tf.create_model(name, get_protocol(data, protocol).spec)).trainable_weights:
        raise SplError(f"{name} is an architecture, not a trained model. Give a run folder or a pretrained name.")
    report = spl_tf.evaluate(model, data, protocol, given.get("split", "test"), given.get("batch_size", 256))
    print(report)
    if "json" in given:
        fields = ("dataset", "source", "split_dir", "dataset_options")
        repeat = {"model": name, **{field: getattr(config, field) for field in fields}}
        extras = {"arguments": repeat, "data_fingerprint": data.description.fingerprint, "versions": folder.versions()}
        files.write_json(given["json"], report.to_dict() | extras)


def compare(given: Flags) -> None:
    if "output" in given:
        check_output(given["output"])
    rows = rows_of(given["arguments"])
    names = [name for seeds in rows.values() for name in seeds]
    opened = {name: open_entrant(name) for name in names}
    first = next(filter(folder.read_config, names), names[0])
    with_rig = next((model for model in opened.values() if getattr(model, "spec", None)), None)
    _, data, protocol = _what_to_score(given, first, with_rig)
    options: Flags = {name: given[name] for name in ("split", "metric", "versus", "batch_size") if name in given}
    if "quoted" in given:
        options["quoted"] = read_quoted(given["quoted"], get_protocol(data, protocol).name)
    models = {row: [opened[name] for name in seeds] for row, seeds in rows.items()}
    comparison = spl_tf.compare(models, data, protocol, **options)
    print(comparison, end="")
    if "output" in given:
        comparison.save(given["output"])


def export(given: Flags) -> None:
    kind = given.get("format", "saved_model")
    folder.check_spares_runs(given["output"])
    model = spl_tf.load_model(given["model"])
    like = read_clip(given["like"], given) if "like" in given else None
    switches = {name: given.get(name, False) for name in ("root_motion", "sampling", "int8")}
    difference = spl_tf.serving.export(model, given["output"], kind, like=like, **switches)
    print(f"Wrote {given['output']} ({kind}). On a trial motion it is within {difference:.1g} rad of the model.")


def models(given: Flags) -> None:
    print("Models:", *spl_tf.list_models(), sep="\n  ")
    print("Pretrained:", *pretrained_names(), sep="\n  ")
