"""The `otel-diag` command. Each subcommand is a module with `add_arguments` and `main`, imported when used."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from .._version import __version__
from .terminal import CommandError, print_message

COMMANDS = {
    "run": "run a command with tracing on in the Python processes below it",
    "runs": "list the recorded runs",
    "send": "deliver what a run has not sent yet",
    "summary": "say on one screen what failed, where it came from and where the time went",
    "show": "print a run as a tree",
    "diff": "compare two runs",
    "sarif": "write a run's failures and warnings as SARIF",
    "stubs": "write the .pyi file of a module or class",
    "up": "start a local Jaeger",
    "down": "stop the local Jaeger",
    "open": "show a run's first failure in Jaeger",
    "doctor": "check the settings and the way to the collector",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # Closed by the caller. Not inherited, so a command below finds it closed too.
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: SIM115
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="otel-diag", description="Traces model converters and compilers.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        command.set_defaults(parser=command)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int = arguments.main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit would complain too.
        return 141
    except KeyboardInterrupt:
        return 130
    except CommandError as failure:
        print_message(str(failure))
        return failure.code
    except OSError as error:
        print_message(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    return code
