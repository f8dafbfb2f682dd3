"""`otel-diag runs`."""

from __future__ import annotations

import argparse

from .._report.catalog import all_runs, describe
from .._report.page import Page
from .._settings import grammar
from .options import add_formats, add_settings, settings_from, typed
from .terminal import print_message, print_page, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=typed(grammar.count), help="list only the newest N runs", metavar="N")
    add_settings(parser, "dir")
    add_formats(parser)


def main(arguments: argparse.Namespace) -> int:
    folder = settings_from(arguments).folder
    runs = [describe(path) for path in all_runs(folder)[: arguments.limit]]
    if arguments.json:
        print(to_json(runs))
    elif runs:
        page = Page()
        rows = [
            (
                run["id"],
                run["started"][:19].replace("T", " "),
                run["outcome"],
                run["errors"],
                f"{run['unsent']} (+{run['rejected']} rejected)" if run["rejected"] else run["unsent"],
                run["command"],
            )
            for run in runs
        ]
        page.table(("run", "started", "outcome", "errors", "unsent", "command"), rows, depth=0)
        print_page(page)
    elif arguments.limit != 0:
        print_message(f"there are no runs in {folder}")
    return 0
