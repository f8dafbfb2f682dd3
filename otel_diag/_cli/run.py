"""`otel-diag run`.

Write the command after `--`, as in `otel-diag run -- python export.py`. Its Python does not need otel-diag
installed. After a failure, or a warning about the model, a short summary follows on stderr.

- The command keeps stdin, stdout and the terminal, and gets each signal once.
- `run` exits with the command's code, with 128 plus the signal, or with 127 if the command is not found. If
  Ctrl-C has ended the command, `run` dies of SIGINT too, so that a shell's loop stops.
- At `--timeout`, `run` records where each thread is. It then sends SIGTERM to the command and its
  descendants, and SIGKILL 3 s later.
- `run` sends the spans of all its processes. With no endpoint set, it sends to the Jaeger of `otel-diag up`.
  If none is running, it only records.
- The command runs even if it cannot be traced. If the home folder cannot be written, the run goes to a
  temporary folder, which `run` names. Without a writable temporary folder, a crash or a hang gets no stacks.
- A `run` inside another inherits its settings, and records a run of its own.
"""

from __future__ import annotations

import argparse
import gc
import os
import tempfile
from typing import Any

from .._doctor.misspellings import misspellings
from .._settings import grammar, handover
from .._settings.table import NO_HOME, Settings, runs_folder
from .options import add_settings, given_in, typed, with_local_jaeger
from .terminal import CommandError, print_message

_TRIAL_TIME_FOR_A_FIX = "10m"


def _parse_name(text: str) -> str:
    if not text.strip():
        raise grammar.BadValue("expected a name, such as resnet50")
    return text.strip()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT...]"
    parser.add_argument(
        "--timeout", type=typed(grammar.duration), help="end the command after this long, as 90s or 10m, and exit 124"
    )
    parser.add_argument(
        "--name", type=typed(_parse_name), help="the name of the run's conversion; with several, their prefix"
    )
    add_settings(
        parser, "endpoint", "protocol", "dir", "service_name", "capture", "log_level", "instrument", "integrations"
    )
    parser.add_argument(
        "--verify",
        dest="setting_verify",
        action="store_const",
        const="true",
        help="compare each converted model with the original (overrides OTEL_DIAG_VERIFY)",
    )
    parser.add_argument(
        "--fix", action="store_true", help="verify, search for changes that make the conversion work, and write fix.py"
    )
    parser.add_argument("-o", "--output", metavar="FOLDER", help="where --fix writes fix.py (default: this folder)")
    add_settings(parser, "tolerance", "trial_time")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        arguments.parser.error("give a command, as in: otel-diag run -- python export.py")
    gc.disable()  # The imports ahead leave no garbage. `supervise` turns it on again.
    from .._supervisor.run_plan import with_outer_settings
    from .._supervisor.supervise import cannot_report, new_child, supervise

    for problem in misspellings():
        print_message(f"warning: {problem.cause}; {problem.cure}")
    flags = with_local_jaeger(with_outer_settings(given_in(arguments)))
    flags |= _integrations_by_absolute_path(flags)
    flags |= _folder_if_home_is_unwritable(flags)
    fix_folder = _prepare_fix(arguments, flags)
    child = new_child(forks=Settings(flags).forks)
    try:
        supervision = supervise(child, command, flags, arguments.name, arguments.timeout, print_message, fix_folder)
        if supervision.root is not None:
            try:
                from .run_report import print_report

                print_report(supervision, supervision.root, given_in(arguments))
            except Exception as error:  # Even with no memory left for a report, the command's exit code must stand.
                print_message(cannot_report(error))
    finally:
        child.pass_interrupt_on()
    return supervision.exit_code


def _prepare_fix(arguments: argparse.Namespace, flags: dict[str, Any]) -> str | None:
    """Adds the settings that `--fix` implies, and returns the folder for `fix.py`."""
    os.environ.pop(handover.FIX_VARIABLE, None)
    if not arguments.fix:
        if arguments.output is not None:
            arguments.parser.error("-o says where --fix writes fix.py, so it needs --fix")
        return None
    folder = existing = os.path.abspath(arguments.output or ".")
    while not os.path.lexists(existing) and existing != os.path.dirname(existing):
        existing = os.path.dirname(existing)
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK)):
        raise CommandError(
            f"--fix cannot write to {folder}, since {existing} is not a writable folder; choose one with -o", 2
        )
    flags["verify"] = "true"
    if "trial_time" not in Settings(flags).sources:
        flags["trial_time"] = _TRIAL_TIME_FOR_A_FIX
    if not Settings(flags).trial_time:
        raise CommandError("--fix needs trials, and --trial-time or OTEL_DIAG_TRIAL_TIME is 0", 2)
    os.environ[handover.FIX_VARIABLE] = "1"
    return folder


def _folder_if_home_is_unwritable(flags: dict[str, Any]) -> dict[str, str]:
    """Containers and CI jobs often have such a home. The folder stays, so that later commands can read the run."""
    settings = Settings(flags)
    if settings.dir is not None or settings.sdk_disabled or settings.enabled is False:
        return {}
    try:
        os.makedirs(settings.folder, 0o700, exist_ok=True)
        os.makedirs(runs_folder(settings.folder), 0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=runs_folder(settings.folder)).close()
        return {}
    except OSError as error:
        problem = "no home folder" if settings.folder == NO_HOME else f"{error.filename}: {error.strerror}"
    try:
        folder = tempfile.mkdtemp(prefix="otel-diag-runs-")
    except OSError:
        return {}  # The journal warns of this, and goes on in memory.
    print_message(f"{problem}; set OTEL_DIAG_DIR to choose where runs are kept. This one goes to {folder}")
    return {"dir": folder}


def _integrations_by_absolute_path(flags: dict[str, Any]) -> dict[str, str]:
    """The command may change its folder before it starts a Python."""
    names = Settings(flags).integrations or ()
    if not any(".py:" in name for name in names):
        return {}
    from ..integrations import Unsupported
    from ..integrations._loading.named_classes import with_absolute_path

    try:
        return {"integrations": ",".join(map(with_absolute_path, names))}
    except Unsupported as problem:
        raise CommandError(f"--integrations: {problem}", 2) from None
