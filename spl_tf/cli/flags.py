"""The flags, and which command takes which."""

import dataclasses
from typing import Any

from absl import flags

from spl_tf.datasets.sources import SOURCES
from spl_tf.errors import SplError
from spl_tf.evaluation import PROTOCOLS
from spl_tf.models.own import names_code
from spl_tf.serving import FORMATS
from spl_tf.training.config import CHOICES, Config, parse_setting


@dataclasses.dataclass(frozen=True)
class Command:
    """What a command does, the flags that it needs, whether it always uses Keras, and any arguments."""

    summary: str
    needs: tuple[str, ...] = ()
    needs_keras: bool = True
    arguments: str = ""


@dataclasses.dataclass(frozen=True)
class Flag:
    """A flag's kind, as one of absl's functions or a tuple of choices; the commands that take it; and its help."""

    kind: Any
    commands: tuple[str, ...]
    help: str


COMMANDS = {
    "train": Command("Train and score a model. The same command again resumes."),
    "evaluate": Command(
        "Score a model beside zero-velocity. A run folder is scored on its own data by default.", ("model",)
    ),
    "compare": Command(
        "Score several models on the same windows, by default on the data of the first run folder.",
        arguments="Run folders, .keras files, pretrained names or baselines. NAME=MODEL names a row.",
    ),
    "predict": Command("Forecast what follows a clip.", ("input", "output"), needs_keras=False),
    "export": Command("Write a model for serving.", ("model", "output")),
    "prepare": Command("Read a dataset's files now, and say what was found.", ("dataset",)),
    "models": Command("List the models and the pretrained weights.", needs_keras=False),
}

_TEXT, _NUMBER, _WHOLE, _SWITCH = flags.DEFINE_string, flags.DEFINE_float, flags.DEFINE_integer, flags.DEFINE_bool
_LIST, _REPEATED = flags.DEFINE_list, flags.DEFINE_multi_string
_TRAIN, _EVALUATE, _COMPARE, _PREDICT, _EXPORT = ("train",), ("evaluate",), ("compare",), ("predict",), ("export",)
_SCORING = _TRAIN + _EVALUATE + _COMPARE
_DATA = (*_SCORING, "prepare")
_READING = _DATA + _PREDICT + _EXPORT

FLAGS = {
    "model": Flag(
        _TEXT,
        _TRAIN + _EVALUATE + _PREDICT + _EXPORT,
        "A name from `spl-tf models`, a run folder, a .keras file, or your own MODULE:FUNCTION to train "
        "(any_spl_human to predict, and to fine-tune on a folder without --set; else fast_spl).",
    ),
    "code": Flag(_REPEATED, _SCORING + _PREDICT + _EXPORT, "Import this module, for a model with classes of your own."),
    "input": Flag(_TEXT, _PREDICT, "A clip: BVH, glTF, SMPL parameters or 3D keypoints."),
    "output": Flag(
        _TEXT,
        _PREDICT + _EXPORT + _COMPARE,
        "What to write. `predict` takes a motion file or a .gif; `compare`, a .md, .csv, .tex or .png.",
    ),
    "workdir": Flag(_TEXT, _TRAIN, "The run folder (runs/MODEL_DATASET)."),
    "init_from": Flag(_TEXT, _TRAIN, "Fine-tune this pretrained name, run folder or .keras file."),
    "set": Flag(_REPEATED, _TRAIN, "A model option, such as --set=units=256. May be repeated."),
    "mix": Flag(_REPEATED, _TRAIN, "any_spl: one of several datasets, as FOLDER[,weight=W][,dataset=amass]."),
    "steps": Flag(_WHOLE, _TRAIN, "Optimizer steps (the model's own number)."),
    "batch_size": Flag(_WHOLE, _SCORING, "Windows at a time (64 in training, 256 in scoring)."),
    "samples": Flag(_WHOLE, _PREDICT, "Draw this many futures, into numbered files or one .gif."),
    "seed": Flag(_WHOLE, _TRAIN + _PREDICT, "The random seed (0)."),
    "train_split": Flag(_TEXT, _TRAIN, "Such as train+validation (train)."),
    "score_splits": Flag(_LIST, _TRAIN, "Splits to score after training (validation,test)."),
    "protocol": Flag(_LIST, _SCORING, f"How to score: {', '.join(PROTOCOLS)} (the dataset's own)."),
    "mirror": Flag(_SWITCH, _TRAIN, "Swap left and right in half of the training windows."),
    "reverse": Flag(_NUMBER, _TRAIN, "The share of training windows played backwards."),
    "speed": Flag(_NUMBER, _TRAIN, "Play training windows at between 1/speed and speed times their rate."),
    "validations": Flag(_WHOLE, _TRAIN, "How many times to validate (10)."),
    "keep": Flag(CHOICES["keep"], _TRAIN, "Which weights to keep (best)."),
    "precision": Flag(CHOICES["precision"], _TRAIN, "Of the network in training (float32)."),
    "xla": Flag(_SWITCH, _TRAIN, "Compile the training step with XLA (where that is faster)."),
    "strategy": Flag(CHOICES["strategy"], _TRAIN, "How to use several devices (single)."),
    "split": Flag(_TEXT, _EVALUATE + _COMPARE, "train, validation, test or all (test)."),
    "json": Flag(_TEXT, _EVALUATE, "Also write the report to this file."),
    "metric": Flag(_TEXT, _COMPARE, "Show this metric alone."),
    "versus": Flag(_TEXT, _COMPARE, "Give each score as its difference from this row's."),
    "quoted": Flag(_TEXT, _COMPARE, "A JSON file with rows from papers."),
    "format": Flag(FORMATS, _EXPORT, "What to export (saved_model)."),
    "like": Flag(_TEXT, _EXPORT, "For a model without a rig: a clip on the rig to export it for."),
    "root_motion": Flag(_SWITCH, _EXPORT, "onnx, litert: also take and return root positions."),
    "sampling": Flag(_SWITCH, _EXPORT, "onnx, litert, engine: also take noise, and return a sampled future."),
    "int8": Flag(_SWITCH, _EXPORT, "litert: keep large matrices in 8 bits, for a smaller and quicker file."),
    "dataset": Flag(_TEXT, _DATA, f"One of {', '.join(SOURCES)} (walkers)."),
    "source": Flag(_TEXT, _DATA, "The folder with the dataset's files."),
    "data_dir": Flag(_TEXT, _DATA, "Where prepared data goes (TFDS_DATA_DIR, else ~/tensorflow_datasets)."),
    "split_dir": Flag(_TEXT, _DATA, "A folder with train.txt, validation.txt and test.txt."),
    "splits": Flag(_TEXT, _DATA, "amass: split by hash of the name, or by subset (hash)."),
    "rates": Flag(_LIST, _DATA, "amass, folder: the true rate of some subfolders or files, such as TotalCapture=60."),
    "skip_bad": Flag(_SWITCH, _DATA, "Leave out files that cannot be used, and list them."),
    "fps": Flag(_NUMBER, _READING, "The frame rate of files that state none. For a folder, also the model's rate."),
    "up": Flag(_TEXT, _READING, "The up axis, such as y or -z (found from the body)."),
    "animation": Flag(_TEXT, _READING, "The name or number of an animation, for a glTF file with several."),
    "seed_ms": Flag(_NUMBER, _DATA, "folder: how much the model reads."),
    "horizon_ms": Flag(_NUMBER, _DATA + _PREDICT, "How much to predict (400 for a folder, else the model's own)."),
    "exclude_joints": Flag(_LIST, _DATA, "folder: joints not to model."),
}


def define() -> flags.FlagValues:
    """A new set of flags. Defaults are None, so that a flag that was not given leaves the choice to the library."""
    values = flags.FlagValues()
    values.set_gnu_getopt()
    for name, flag in FLAGS.items():
        if isinstance(flag.kind, tuple):
            flags.DEFINE_enum(name, None, flag.kind, flag.help, flag_values=values)
        else:
            flag.kind(name, None, flag.help, flag_values=values)
    return values


def parse(command: str, arguments: list[str]) -> dict[str, Any]:
    """The flags that were given, on the command line or in a --flagfile."""
    values = define()
    try:
        extra = values(["spl-tf", *arguments])[1:]
    except flags.Error as error:
        raise SplError(f"{str(error).removeprefix('ERROR:: ')}\nSee `spl-tf {command} --help`.") from None
    given: dict[str, Any] = {name: values[name].value for name in values if values[name].present}
    if (wanted := COMMANDS[command].arguments) and not extra:
        raise SplError(f"`spl-tf {command}` needs arguments. {wanted}")
    unexpected = [f"--{name}" for name in given if command not in FLAGS[name].commands]
    if unexpected := unexpected if wanted else extra + unexpected:
        raise SplError(f"`spl-tf {command}` does not take {unexpected[0]}. See `spl-tf {command} --help`.")
    if missing := [f"--{name}" for name in COMMANDS[command].needs if not given.get(name)]:
        raise SplError(f"`spl-tf {command}` needs {' and '.join(missing)}.")
    for code in [*given.get("code", []), *filter(names_code, [given.get("model", "")])]:
        if not any(code in (argument, argument.partition("=")[2]) for argument in arguments):
            raise SplError(f"A flagfile cannot make spl-tf run {code}. If you trust it, give it on the command line.")
    return given | {"arguments": extra} if wanted else given


def usage(command: str | None) -> str:
    """The help for one command, or the list of commands."""
    if command is None:
        rows = [f"  {name:<9} {entry.summary}" for name, entry in COMMANDS.items()]
        return "\n".join(
            ["Usage: spl-tf COMMAND [--flag=VALUE ...]", "", *rows, "", "`spl-tf COMMAND --help` lists flags."]
        )
    rows = [
        f"  --{name:<15} {flag.help}" + (f" One of {', '.join(flag.kind)}." if isinstance(flag.kind, tuple) else "")
        for name, flag in FLAGS.items()
        if command in flag.commands
    ]
    if COMMANDS[command].arguments:
        rows.insert(0, f"  {'ARGUMENT ...':<17} {COMMANDS[command].arguments}")
    flagfile = f"  --{'flagfile':<15} Read flags from this file, one a line."
    return "\n".join([f"spl-tf {command}: {COMMANDS[command].summary} Defaults are in brackets.", "", *rows, flagfile])


def to_config(given: dict[str, Any], base: Config | None = None) -> Config:
    """`base`, or the default configuration, changed by the flags."""
    base = base or Config()
    fields = {field.name for field in dataclasses.fields(Config)}
    changes: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in given.items() if name in fields
    }
    if "protocol" in given:
        changes["protocols"] = tuple(given["protocol"])
    changes["options"] = dict(map(parse_setting, given.get("set", [])))
    options = {field.name for source in SOURCES.values() for field in dataclasses.fields(source)} - fields
    changes["dataset_options"] = base.dataset_options | {name: given[name] for name in given if name in options}
    return dataclasses.replace(base, **changes)
