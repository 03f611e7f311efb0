"""Picks the command, and turns a user's mistake into one message and an exit status."""

import importlib
import os
import sys

from spl_tf.cli import flags
from spl_tf.errors import SplError, choose

_HELP = {"-h", "--help", "help"}


def _load_keras_quietly() -> None:
    """TensorFlow's libraries announce themselves on stderr as they load, whatever the log level."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("keras")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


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
        _load_keras_quietly()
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
    sys.exit(main(sys.argv[1:]))
