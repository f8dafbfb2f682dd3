"""`otel-diag run`."""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING, Any

from .._doctor.misspellings import misspellings
from .._journal.folders import streams_of
from .._journal.reader import tally
from .._report.summary import summarise
from .._report.summary_page import Detail, render
from .._report.verifications import verifications_in
from .._settings import grammar
from .._settings.local_jaeger import trace_link
from .._settings.table import Settings
from .options import add_settings, given_in, jaeger_holding, print_journal_warnings, run_name, typed, with_local_jaeger
from .terminal import CommandError, has_colour, print_message, print_to_stderr, width_of

if TYPE_CHECKING:
    from .._supervisor.root_span import RootSpan
    from .._supervisor.supervise import Supervision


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
        help="compare each torch.onnx.export with its source, node by node (overrides OTEL_DIAG_VERIFY)",
    )
    add_settings(parser, "tolerance")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        arguments.parser.error("give a command, as in: otel-diag run -- python export.py")
    if os.name != "posix":
        raise CommandError(
            "run needs Linux or macOS; elsewhere, set OTEL_DIAG_ENABLED=true and start the program itself"
        )
    from .._supervisor.child import Child
    from .._supervisor.root_span import with_outer_settings
    from .._supervisor.supervise import cannot_report, supervise

    for problem in misspellings():
        print_message(f"warning: {problem.cause}; {problem.cure}")
    flags = with_local_jaeger(with_outer_settings(given_in(arguments)))
    flags |= _integrations_by_absolute_path(flags)
    child = Child()
    try:
        supervision = supervise(child, command, flags, arguments.name, arguments.timeout, print_message)
        if supervision.root is not None:
            try:
                _report(supervision, supervision.root)
            except Exception as error:  # Even with no memory left for a report, the command's exit code must stand.
                print_message(cannot_report(error))
    finally:
        child.pass_interrupt_on()
    return supervision.exit_code


def _report(supervision: Supervision, root: RootSpan) -> None:
    """Prints a short summary if something went wrong, and else one line that names the run."""
    streams = streams_of(root.run)
    if not streams:
        return
    settings = root.config.settings
    run_id = os.path.basename(root.run)
    has_traced_process = len(streams) > 1  # One stream is our own.
    if alive := [str(stream.pid) for stream in streams if stream.is_alive()]:
        print_message(f"process {', '.join(alive)} of this run is still going")
        if root.config.destinations:
            print_message(f"once it has ended, `otel-diag send {run_id}` delivers what it has not sent itself")

    if scan := supervision.scan:
        print_journal_warnings(scan.run)
    if settings.verify and not (scan and (scan.has_failed or verifications_in(scan.run.notes))):
        print_message("nothing was verified: no call of torch.onnx.export was traced")
    if scan and (scan.has_failed or (root.has_warnings and scan.warnings) or verifications_in(scan.run.notes)):
        summary = summarise(scan, jaeger_holding(scan.run.sent_to, settings))
        page = render(summary, Detail.SHORT, run_name(root.run, settings))
        print_to_stderr(["", *page.text(has_colour(sys.stderr), width_of(sys.stderr))])
    elif has_traced_process:
        destinations = {each.key for each in root.config.destinations}
        jaeger = jaeger_holding(destinations, settings)
        has_unsent = any(tally(stream).unsent(stream) for stream in streams)
        if jaeger and destinations and root.span.is_sampled and not has_unsent:
            print_message(f"recorded run {run_id}: {trace_link(jaeger, root.span.trace_id)}")
        else:
            print_message(f"recorded run {run_id}")
    elif not supervision.has_untraced_python:
        print_message(
            "nothing was recorded: no Python process called a traced function or a tool that has an integration "
            "(try --instrument MODULE; Python's -E, -I and -S turn the bootstrap off)"
        )


def _integrations_by_absolute_path(flags: dict[str, Any]) -> dict[str, str]:
    """The command may change its folder before it starts a Python."""
    names = Settings(flags).integrations or ()
    if not any(".py:" in name for name in names):
        return {}
    from ..integrations import Unsupported
    from ..integrations._named_classes import with_absolute_path

    try:
        return {"integrations": ",".join(map(with_absolute_path, names))}
    except Unsupported as problem:
        raise CommandError(f"--integrations: {problem}", 2) from None
