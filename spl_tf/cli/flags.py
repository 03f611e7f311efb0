"""The flags, and which command takes which."""

import dataclasses
from typing import Any

from absl import flags

from spl_tf.errors import SplError
from spl_tf.models.own import names_code
from spl_tf.training.config import CHOICES, Config, parse_setting

_MODEL = ("model", "code")
_READING = ("fps", "up", "animation")
_DATASET_OPTIONS = ("splits", "rates", "skip_bad", *_READING, "seed_ms", "horizon_ms", "exclude_joints")
_DATA = ("dataset", "source", "data_dir", "split_dir", *_DATASET_OPTIONS)
_TRAINING = (
    *("workdir", "init_from", "mix", "set", "steps", "batch_size", "seed", "train_split", "score_splits", "protocol"),
    *("mirror", "reverse", "speed", "validations", "keep", "precision", "xla", "strategy"),
)


@dataclasses.dataclass(frozen=True)
class Command:
    """What a command does, the flags that it takes and needs, whether it always uses Keras, and any arguments."""

    summary: str
    takes: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    needs_keras: bool = True
    arguments: str = ""


COMMANDS = {
    "train": Command("Train and score a model. The same command again resumes.", (*_MODEL, *_TRAINING, *_DATA)),
    "evaluate": Command(
        "Score a model beside zero-velocity. A run folder is scored on its own data by default.",
        (*_MODEL, "protocol", "split", "batch_size", "json", *_DATA),
        ("model",),
    ),
    "compare": Command(
        "Score several models on the same windows, by default on the data of the first run folder.",
        ("code", "protocol", "split", "metric", "versus", "quoted", "output", "batch_size", *_DATA),
        arguments="Run folders, .keras files, pretrained names or baselines. NAME=MODEL names a row.",
    ),
    "predict": Command(
        "Forecast what follows a clip.",
        (*_MODEL, "input", "output", "horizon_ms", *_READING, "samples", "seed"),
        ("input", "output"),
        needs_keras=False,
    ),
    "export": Command(
        "Write a model for serving.",
        (*_MODEL, "output", "format", "root_motion", "sampling", "like", *_READING),
        ("model", "output"),
    ),
    "prepare": Command("Read a dataset's files now, and say what was found.", _DATA, ("dataset",)),
    "models": Command("List the models and the pretrained weights.", needs_keras=False),
}


def define() -> flags.FlagValues:
    """A new set of flags. Defaults are None, so that a flag that was not given leaves the choice to the library."""
    values = flags.FlagValues()
    values.set_gnu_getopt()

    def add(definer: Any, name: str, text: str, *choices: Any) -> None:
        definer(name, None, *choices, text, flag_values=values)

    text, number, whole, switch = flags.DEFINE_string, flags.DEFINE_float, flags.DEFINE_integer, flags.DEFINE_bool
    add(
        text,
        "model",
        "A name from `spl-tf models`, a run folder, a .keras file, or your own MODULE:FUNCTION to train "
        "(fast_spl to train, any_spl_human to predict).",
    )
    add(flags.DEFINE_multi_string, "code", "Import this module, for a stored model with classes of your own.")
    add(text, "workdir", "The run folder (runs/MODEL_DATASET).")
    add(text, "init_from", "Fine-tune this pretrained name, run folder or .keras file.")
    add(flags.DEFINE_multi_string, "set", "A model option, such as --set=units=256. May be repeated.")
    add(flags.DEFINE_multi_string, "mix", "any_spl: one of several datasets, as FOLDER[,weight=W][,dataset=amass].")
    add(whole, "steps", "Optimizer steps (the model's own number).")
    add(whole, "batch_size", "Windows at a time (64 in training, 256 in scoring).")
    add(whole, "seed", "The random seed (0).")
    add(text, "train_split", "Such as train+validation (train).")
    add(flags.DEFINE_list, "score_splits", "Splits to score after training (validation,test).")
    add(flags.DEFINE_list, "protocol", "default, world, h36m_euler, h36m_mpjpe, h36m_stochastic, amass or amass_mpjpe.")
    add(switch, "mirror", "Swap left and right in half of the training windows.")
    add(number, "reverse", "The share of training windows played backwards.")
    add(number, "speed", "Play training windows at between 1/speed and speed times their rate.")
    add(whole, "validations", "How many times to validate (10).")
    add(flags.DEFINE_enum, "keep", "Which weights to keep (best).", CHOICES["keep"])
    add(flags.DEFINE_enum, "precision", "Of the network in training (float32).", CHOICES["precision"])
    add(switch, "xla", "Compile the training step with XLA (where that is faster).")
    add(flags.DEFINE_enum, "strategy", "How to use several devices (single).", CHOICES["strategy"])
    add(text, "dataset", "walkers, h36m, amass or folder (walkers).")
    add(text, "source", "The folder with the dataset's files.")
    add(text, "data_dir", "Where prepared data goes (TFDS_DATA_DIR, else ~/tensorflow_datasets).")
    add(text, "split_dir", "A folder with train.txt, validation.txt and test.txt.")
    add(text, "splits", "amass: split by hash of the name, or by subset (hash).")
    add(switch, "skip_bad", "Leave out files that cannot be used, and list them.")
    add(number, "fps", "The frame rate of files that state none. For a folder, also the model's rate.")
    add(number, "seed_ms", "folder: how much the model reads.")
    add(number, "horizon_ms", "How much to predict (400 for a folder; in `predict`, the model's own).")
    add(text, "up", "The up axis, such as y or -z (found from the body).")
    add(text, "animation", "The name or number of an animation, for a glTF file with several.")
    add(flags.DEFINE_list, "rates", "amass: the true rate of subsets that misstate it, such as TotalCapture=60.")
    add(flags.DEFINE_list, "exclude_joints", "folder: joints not to model.")
    add(text, "split", "train, validation, test or all (test).")
    add(text, "json", "Also write the report to this file.")
    add(text, "metric", "Show this metric alone.")
    add(text, "versus", "Give each score as its difference from this row's.")
    add(text, "quoted", "A JSON file with rows from papers.")
    add(text, "input", "A clip: BVH, glTF, SMPL parameters or 3D keypoints.")
    add(whole, "samples", "Draw this many futures, into numbered files or one .gif.")
    add(text, "like", "For a model without a rig: a clip on the rig to export it for.")
    add(
        text,
        "output",
        "What to write. `predict` takes a motion file or a .gif; `compare`, a .md, .csv, .tex or .png.",
    )
    add(flags.DEFINE_enum, "format", "What to export (saved_model).", ["saved_model", "onnx", "litert", "engine"])
    add(switch, "root_motion", "onnx, litert: also take and return root positions.")
    add(switch, "sampling", "onnx, litert, engine: also take noise, and return a sampled future.")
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
    unexpected = [f"--{name}" for name in given if name not in COMMANDS[command].takes]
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
    values = define()
    rows = [f"  --{name:<15} {values[name].help}" for name in COMMANDS[command].takes]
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
    changes["dataset_options"] = base.dataset_options | {
        name: given[name] for name in _DATASET_OPTIONS if name in given
    }
    return dataclasses.replace(base, **changes)
