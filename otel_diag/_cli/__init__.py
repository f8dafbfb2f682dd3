"""The `otel-diag` command, which parses arguments and prints.

Each subcommand is a module with `add_arguments` and `main`, and is imported only when it is used.
"""

from __future__ import annotations

import argparse
import atexit
import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

from .._base import unpatched
from .._jaeger import JaegerError
from .._journal import NewerFormat
from .._tracing.state import tracing
from .._version import __version__
from .terminal import CommandError, print_message

COMMANDS = {
    "run": "run a command, and trace every Python process that it starts",
    "runs": "list the recorded runs",
    "send": "deliver what a run has not sent yet",
    "summary": "say on one screen what failed, where it came from and where the time went",
    "show": "print a run as a tree",
    "diff": "compare two runs",
    "zoo": "say which of many conversions fail, and which causes block the most",
    "bundle": "pack a run into one zip, for a bug report or a CI artifact",
    "verify": "compare two ONNX models node by node",
    "repro": "write a standalone script for a failed node",
    "sarif": "write a run's failures and warnings as SARIF",
    "stubs": "write the .pyi file of a module or class",
    "up": "start a local Jaeger",
    "down": "stop the local Jaeger",
    "open": "show a run's first failure in Jaeger",
    "doctor": "check the settings and the connection to the collector",
}

# These are the exit codes that a shell gives for SIGINT and SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    _replace_closed_streams()
    if tracing.config is not None and not tracing.config.is_supervised:
        tracing.configure({"enabled": "false"})  # The variables that turned it on at import are for other programs.
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int = arguments.main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain of the pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except CommandError as error:
        print_message(str(error))
        return error.code
    except (JaegerError, NewerFormat) as error:
        print_message(str(error))
        return 1
    except OSError as error:
        print_message(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    return code


def script() -> NoReturn:
    """For a process that is only this command. Taking its modules apart at exit would be a twentieth of a short run."""
    code = main()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    unpatched.os._exit(code)


def _replace_closed_streams() -> None:
    """Lets us print to a stream that the caller has closed. A command below `run` still finds it closed."""
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: SIM115


def details_of(module: ModuleType) -> str:
    """What a command's module says of the command after its first line. It ends the help, and is in the manual."""
    return (module.__doc__ or "").partition("\n")[2].strip()


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="otel-diag", description="Traces model converters and compilers.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    chosen = words[0] if words and words[0] in COMMANDS else None
    # Only the help and the errors list all the commands, and a parser for each takes a while to make.
    for name in [chosen] if chosen else COMMANDS:
        purpose = COMMANDS[name]
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        command.set_defaults(parser=command)
        if chosen:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.epilog, command.formatter_class = details_of(module), argparse.RawDescriptionHelpFormatter
            command.set_defaults(main=module.main)
    # The subcommand's own parser reports unknown arguments, so that its usage is the one shown.
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments
