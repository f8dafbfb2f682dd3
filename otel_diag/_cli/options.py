"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .._platform import system
from .._settings.grammar import BadValue
from .._settings.local_jaeger import read_state
from .._settings.table import TABLE, Settings, spell
from .terminal import CommandError, print_message

# `run` starts its command before it imports the reports, so this module imports them late.
if TYPE_CHECKING:
    from .._jaeger.local import Local
    from .._report.analysis.scan import Scan
    from .._report.reading.catalog import Choice
    from .._report.reading.run import Run

T = TypeVar("T")

_MAX_WARNINGS = 10
_HELP = {
    "dir": "the journal folder",
    "endpoint": "the OTLP endpoint",
    "protocol": "grpc or http/protobuf",
    "service_name": "the service name in Jaeger",
    "capture": "values, types or none",
    "log_level": "the least level that becomes an event",
    "instrument": "modules and classes to trace, as module or module:Class",
    "integrations": "a list of names, script.py:Class or module:Class; or auto or none",
    "tolerance": "the error that an output may have, as 1e-3 or float16=5%%,quantised=30%%",
    "trial_time": "the time allowed for one failure's trials; 60s, or 10m for a fix; 0 turns them off",
    "jaeger_url": "the address of Jaeger's UI",
}


def typed(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Makes a parser of the settings into a `type` for argparse."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except BadValue as problem:
            raise argparse.ArgumentTypeError(f"{text!r} is not valid: {problem}") from None

    return convert


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Adds a flag for each of these settings."""
    for name in names:

        def check(text: str, name: str = name) -> object:
            typed(TABLE[name].parse)(text)
            return spell(name, text)

        help_text = f"{_HELP[name]} (overrides {TABLE[name].variables[-1]})"
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            dest=f"setting_{name}",
            metavar=name.split("_")[-1].upper(),
            type=check,
            help=help_text,
        )


def given_in(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given as flags."""
    flags = {name: getattr(arguments, f"setting_{name}", None) for name in TABLE}
    return {name: value for name, value in flags.items() if value is not None}


def settings_from(arguments: argparse.Namespace) -> Settings:
    settings = Settings(given_in(arguments))
    for problem in settings.problems:
        print_message(f"{problem.text}; {problem.outcome}")
    return settings


def _local_jaeger() -> Local | None:
    if not read_state():
        return None  # Importing what looks for its processes would take a tenth of a short run.
    from .._jaeger.local import running

    return running()


def with_local_jaeger(given: dict[str, Any]) -> dict[str, Any]:
    """Where no destination is set, the Jaeger that `up` started is one."""
    settings = Settings(given)
    local = None if settings.endpoint or set(settings.exporter) - set(settings.otlp_exporters) else _local_jaeger()
    if local is None:
        return given
    return given | {"endpoint": local.endpoint, "protocol": "http/protobuf", "headers": ","}


def jaeger_holding(sent_to: set[str], settings: Settings) -> str | None:
    """The address of the Jaeger UI that shows a run which has just been sent to the destinations with these keys."""
    if settings.jaeger_url:
        return settings.jaeger_url
    local = _local_jaeger() if sent_to else None
    if local is None:
        return None
    from .._settings.destination import TRACES_PATH, Destination

    endpoints = (Destination("http/protobuf", local.endpoint + TRACES_PATH), Destination("grpc", local.grpc_endpoint))
    return local.ui if sent_to & {each.key for each in endpoints} else None


def jaeger_still_holding(scan: Scan, settings: Settings) -> str | None:
    """The same for an earlier run. The local Jaeger is asked, since it may have moved or lost its data since."""
    span = (scan.answer and scan.first_problem) or scan.first_root
    # A zip does not say where its run has been sent.
    if settings.jaeger_url or span is None or not (scan.run.sent_to or scan.run.choice.archive):
        return settings.jaeger_url
    from .._jaeger import api

    local = _local_jaeger()
    return local.ui if local and api.has_trace(local.ui, span.start.trace) else None


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        nargs="?",
        metavar="RUN",
        help="a prefix of a run's or a trace's id, a path, or a bundle (default: the latest run)",
    )
    add_settings(parser, "dir")


def add_formats(parser: argparse.ArgumentParser, *, markdown: bool = False) -> argparse._MutuallyExclusiveGroup:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    if markdown:
        formats.add_argument("--markdown", action="store_true", help="print Markdown, for a bug report or a CI summary")
    return formats


def chosen(argument: str | None, settings: Settings) -> Choice:
    from .._report.reading.catalog import NoSuchRun, choose

    try:
        choice = choose(argument, settings.folder)
    except NoSuchRun as error:
        raise CommandError(error, 2) from None
    if choice.runs_in_archive > 1:
        latest = os.path.basename(choice.path)
        print_message(
            f"{argument} holds {choice.runs_in_archive:,} runs, and this is the latest, {latest}; "
            "read them all with: otel-diag zoo"
        )
    return choice


def run_name(path: str, settings: Settings) -> str:
    """The shortest RUN by which a later command finds this run."""
    is_in_usual_folder = settings.dir is None and path.startswith(settings.folder)
    return os.path.basename(path) if is_in_usual_folder else system.quote(path)


def print_journal_warnings(run: Run) -> None:
    for warning in run.journal_warnings[:_MAX_WARNINGS]:
        print_message(f"warning: {warning}")


def scan_and_warn(choice: Choice) -> Scan:
    from .._report.analysis.scan import scan_run

    scan = scan_run(choice)
    print_journal_warnings(scan.run)
    return scan
