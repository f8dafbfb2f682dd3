"""`otel-diag zoo`.

For each conversion's name, `zoo` compares the latest outcome with the one before. It then ranks the causes by
the number of conversions that they block. "Would unblock" counts the conversions that have no other known
cause. With `--since`, the earlier run of a conversion may be older than that time.

- A cause is a kind of failure with its op. Without an op, it is the message less its quoted names, paths and
  numbers, unless the name is the cause, as for a missing module. Each tool's own code for an unsupported op
  counts as `UNSUPPORTED_OPERATOR`.
- A script that fails outside any conversion is listed under its `--name` or its command. A script that only
  reports its failed conversions, by an exit code or an error, is not listed.
- Files of one name in different folders are different models. Dates and temporary names in a path do not
  count. Two models of one class that write no file need a `--name` each.
- The exit code is 2 if a file cannot be read, if a run is damaged and its readable part shows no failure, or if
  `--fail-on` finds no conversion. Such a file or run is named and left out.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

from .. import _schema as schema
from .._base.progress import status_line
from .._journal import NewerFormat
from .._report.analysis.scan import scan_run
from .._report.reading.catalog import NoSuchRun, every_run
from .._report.zoo.data import NEWLY_FAILING, NO_LONGER_VERIFIED, ZooCollector, ZooConversion
from .._report.zoo.page import render
from .._settings import grammar
from .options import add_formats, add_settings, settings_from, typed
from .terminal import CommandError, print_message, print_page, to_json

_BAD_INPUT = 2
_MAX_NAMED = 5
_GATES: dict[str, Callable[[ZooConversion], bool]] = {
    "regression": lambda each: each.change in (NEWLY_FAILING, NO_LONGER_VERIFIED),
    "error": lambda each: each.outcome != schema.OUTCOME_OK,
    "warning": lambda each: each.outcome != schema.OUTCOME_OK or each.warnings > 0,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", metavar="RUN", help="a run, a bundle, or a folder of either (default: all recorded runs)"
    )
    parser.add_argument(
        "--since", type=typed(grammar.duration), metavar="TIME", help="only what has been converted since, as 24h or 7d"
    )
    parser.add_argument(
        "--fail-on",
        type=typed(grammar.choice(*_GATES)),
        metavar="|".join(_GATES),
        help="exit 1 if a conversion newly fails or no longer matches; if any fails; or if any fails or warns",
    )
    add_settings(parser, "dir")
    add_formats(parser, markdown=True)


def main(arguments: argparse.Namespace) -> int:
    collector, unreadable = _read(arguments.runs, settings_from(arguments).folder)
    for problem in unreadable:
        print_message(f"left out: {problem}")
    since = 0 if arguments.since is None else time.time_ns() - int(arguments.since * 1e9)
    zoo = collector.zoo(since)
    if arguments.json:
        print(to_json(zoo))
    elif zoo.conversions:
        print_page(render(zoo), markdown=arguments.markdown)
    if shared := collector.names_of_several_commands():
        names = ", ".join(shared[:_MAX_NAMED])
        print_message(f"different commands converted {names}; if those are different models, use: run --name")
    if not zoo.conversions:
        print_message("these runs have no conversions" + (" in that time" if since else ""))
    # A gate must not pass for want of anything to judge.
    if unreadable or (arguments.fail_on and not zoo.conversions):
        return _BAD_INPUT
    return 1 if arguments.fail_on and any(map(_GATES[arguments.fail_on], zoo.conversions)) else 0


def _read(named: list[str], folder: str) -> tuple[ZooCollector, list[str]]:
    """One bad file among many does not hide the others. It is returned among the problems."""
    collector = ZooCollector()
    unreadable: list[str] = []
    warnings: list[str] = []
    with status_line() as show:
        try:
            for number, choice in enumerate(every_run(named, folder, unreadable.append), 1):
                show(f"otel-diag: reading run {number:,}")
                try:
                    scan = scan_run(choice)
                except (NewerFormat, OSError) as error:
                    unreadable.append(f"{choice.shown_path}: {error}")
                    continue
                if scan.run.is_damaged and not scan.has_failed:
                    # Its failure may be in the part that is lost.
                    unreadable.append(scan.run.journal_warnings[0])
                    continue
                warnings += [f"{choice.shown_path}: {each}" for each in scan.run.journal_warnings[:1]]
                collector.take(scan)
        except NoSuchRun as error:
            raise CommandError(error, _BAD_INPUT) from None
    for warning in warnings:
        print_message(f"warning: {warning}")
    return collector, unreadable
