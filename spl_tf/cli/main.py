"""Picks the command, and turns a user's mistake into one message and an exit status."""

import gc
import importlib
import logging
import sys

from spl_tf.cli import flags
from spl_tf.cli.quiet import quietly
from spl_tf.errors import SplError, choose
from spl_tf.models.own import import_code

_HELP = {"-h", "--help", "help"}


def _start_keras() -> None:
    """Imports Keras. Its half a million objects last to the end, so the garbage collector need not visit them."""
    if "keras" in sys.modules:
        return
    gc.disable()
    try:
        with quietly():
            importlib.import_module("keras")
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: list[str]) -> int:
    """Runs one command, and returns its exit status."""
    try:
        if not arguments or arguments[0] in _HELP:
            print(flags.usage(None))
            return 0
        command, *rest = arguments
        choose(flags.COMMANDS, command, "command")
        if _HELP & set(rest):
            print(flags.usage(command))
            return 0
        given = flags.parse(command, rest)
        if flags.COMMANDS[command].needs_keras or "code" in given:
            _start_keras()
        for module in given.get("code", []):
            import_code(module)
        from spl_tf.cli import commands

        getattr(commands, command)(given)
    except (SplError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def run() -> None:
    """The entry point of `spl-tf`."""
    notes = logging.getLogger("spl_tf")  # What the readers say of a file is shown as it is, not as a log line.
    notes.addHandler(logging.StreamHandler())
    notes.propagate = False
    status = main(sys.argv[1:])
    gc.freeze()  # Else Python would spend a second on taking TensorFlow's graphs apart, only to end.
    sys.exit(status)
