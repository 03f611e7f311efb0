"""Picks the command, and turns a user's mistake into one message and an exit status."""

import importlib
import logging
import sys

from spl_tf.cli import flags
from spl_tf.cli.quiet import quietly
from spl_tf.errors import SplError, choose
from spl_tf.models.own import import_code

_HELP = {"-h", "--help", "help"}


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
            with quietly():
                importlib.import_module("keras")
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
    sys.exit(main(sys.argv[1:]))
