"""`otel-diag runs`.

A run is one `otel-diag run`, or else one traced process with its children.
"""

from __future__ import annotations

import argparse
from collections import Counter

from .._report.analysis.listing import ListedRun, list_run
from .._report.reading.catalog import all_runs
from .._report.text.page import Page
from .._report.text.wording import outcome_words
from .._settings import grammar
from .options import add_formats, add_settings, settings_from, typed
from .terminal import print_message, print_page, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=typed(grammar.count), help="list only the newest N runs", metavar="N")
    add_settings(parser, "dir")
    add_formats(parser)


def main(arguments: argparse.Namespace) -> int:
    folder = settings_from(arguments).folder
    runs = [list_run(path) for path in all_runs(folder)[: arguments.limit]]
    if arguments.json:
        print(to_json(runs))
    elif runs:
        page = Page()
        header = ("run", "started", "outcome", "errors", "unsent", "conversion", "command")
        page.table(header, list(map(_row, runs)), depth=0)
        print_page(page)
    elif arguments.limit != 0:
        print_message(f"there are no runs in {folder}")
    return 0


def _row(run: ListedRun) -> tuple[object, ...]:
    date_and_time = run.started[: len("2000-01-01T00:00:00")].replace("T", " ")
    unsent = f"{run.unsent} (+{run.rejected} rejected)" if run.rejected else run.unsent
    return run.id, date_and_time, run.outcome, run.errors, unsent, _conversions(run), run.command


def _conversions(run: ListedRun) -> str:
    if len(run.conversions) == 1:
        (only,) = run.conversions
        return f"{only.name} ({outcome_words(only.outcome)})"
    outcomes = Counter(each.outcome for each in run.conversions)
    return ", ".join(f"{count:,} {outcome_words(outcome)}" for outcome, count in sorted(outcomes.items()))
