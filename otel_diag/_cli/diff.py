"""`otel-diag diff`."""

from __future__ import annotations

import argparse

from .._report.diff import compare, render
from .options import add_formats, add_settings, chosen, load, settings_from
from .terminal import print_message, print_page, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A", help="the earlier run: a prefix of its id or a trace's, or a path")
    parser.add_argument(
        "after", metavar="B", nargs="?", help="the later run (default: the latest); exit 1 if it has new failures"
    )
    add_settings(parser, "dir")
    add_formats(parser, markdown=True)


def main(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    choices = chosen(arguments.before, settings), chosen(arguments.after, settings)
    if choices[0] == choices[1]:
        print_message(
            "warning: A and B are the same run" + ("" if arguments.after else ", since B defaults to the latest")
        )
    diff = compare(*map(load, choices))
    if arguments.json:
        print(to_json(diff))
    else:
        print_page(render(diff), markdown=arguments.markdown)
    return 1 if diff["worse"] else 0
