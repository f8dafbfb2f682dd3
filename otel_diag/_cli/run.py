"""`otel-diag run`: a root span around a command, whose processes only write while this one ships."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import tempfile
from typing import TYPE_CHECKING, Any

from .._journal.framing import NewerFormat
from .._record.entry import open_block
from .._record.runtime import runtime
from .._settings import grammar, handover
from .._settings.inherited import VARIABLE, Inherited, TraceParent
from .._settings.table import Settings
from .misspellings import misspellings
from .options import add_settings, given_in, typed, with_local_jaeger
from .run_ending import conclude
from .run_notes import PACKAGE, note_threads, note_untraced, warn_of_unmatched
from .terminal import Failure, say

if TYPE_CHECKING:
    from .._record.span import Span

_TIMED_OUT = 124


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT...]"
    parser.add_argument(
        "--timeout", type=typed(grammar.duration), help="end the command after this long, as 90s or 10m, and exit 124"
    )
    add_settings(
        parser, "endpoint", "protocol", "dir", "service_name", "capture", "log_level", "instrument", "integrations"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        arguments.parser.error("give a command, as in: otel-diag run -- python export.py")
    if os.name != "posix":
        raise Failure("run needs Linux or macOS; elsewhere, set OTEL_DIAG_ENABLED=true and start the program itself")
    from .child import Child

    child, given = Child(), with_local_jaeger(given_in(arguments))
    os.environ.pop(VARIABLE, None)
    for cause, cure in misspellings():
        say(f"warning: {cause}; {cure}")
    root = _open_root(command, given)
    with tempfile.TemporaryDirectory(prefix="otel-diag-") as reports:
        environment = _environment(root, given, reports, bool(arguments.timeout)) if root else dict(os.environ)
        try:
            child.start(command, environment)
        except OSError as error:
            code = 127 if isinstance(error, FileNotFoundError) else 126
            say(f"cannot run {command[0]}: {'command not found' if code == 127 else error.strerror}")
        else:
            code = child.wait(arguments.timeout, lambda: note_threads(reports))
        child.release_signals()
        if root is not None:
            note_untraced(reports)
            warn_of_unmatched(reports, Settings(given).instrument)
            try:
                conclude(root, child, code, arguments.timeout if child.killed else None)
            except (OSError, Failure, NewerFormat) as error:  # The command's exit code stands.
                say(f"cannot report on the run: {error}")
    return _TIMED_OUT if child.killed else code if code >= 0 else 128 - code


def _program_name(command: list[str]) -> str:
    """For Python, its script or module. Options after that are the program's own."""
    program, words = os.path.basename(command[0]), iter(command[1:])
    if not re.fullmatch(r"(python|pypy)[\d.]*t?", program):
        return program
    for word in words:
        if not word.startswith("-"):
            return os.path.basename(word.rstrip(os.sep))
        option = re.fullmatch(r"-[a-zA-Z]*?([cmWX])(.*)", word, re.DOTALL)
        value = (option[2] or next(words, "")) if option else ""
        if word == "-" or (option and option[1] == "c"):
            break
        if option and option[1] == "m" and value:
            return value
    return program


def _open_root(command: list[str], given: dict[str, Any]) -> Span | None:
    settings = Settings(given)
    named = settings.service_name or settings.resource_attributes.get("service.name")
    # This process traces nothing but the root.
    own = {"propagate": "false", "integrations": "none", "instrument": "[]", "formatter": lambda value: None}
    runtime.given = given | own | ({} if named else {"service_name": _program_name(command)})
    plan = runtime.load(again=True)
    if plan.disabled:
        say("tracing is off (OTEL_SDK_DISABLED or OTEL_DIAG_ENABLED), so nothing is recorded")
        return None
    outlet = plan.outlet()
    outlet.ship_to(plan.destinations, plan.settings, supervising=True)
    words = outlet.writer(plan.settings, plan.destinations, command).info.command
    return open_block(f"run {_program_name(words)}", "call", {"diag.command": shlex.join(words)})


def _environment(root: Span, given: dict[str, Any], reports: str, may_time_out: bool) -> dict[str, str]:
    from .child import DUMP_SIGNAL

    plan = root.session.plan
    inherited = Inherited(
        plan.outlet().run,
        given,
        asked=True,
        supervised=True,
        supervisor_sends=bool(plan.destinations),
        variables=plan.variables,
    )
    added = {
        VARIABLE: inherited.text(),
        "TRACEPARENT": TraceParent(root.trace_id, root.span_id, bool(root.flags & 1)).text(),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(PACKAGE / "_bootstrap"), os.environ.get("PYTHONPATH")))),
        handover.FOLDER_VARIABLE: reports,
    }
    if may_time_out:
        added[handover.DUMP_SIGNAL_VARIABLE] = str(DUMP_SIGNAL.value)
    return os.environ | added
