"""`otel-diag summary`."""

from __future__ import annotations

import argparse

from .._report.summary import render, summarise
from .._settings import grammar
from .._settings.local_jaeger import jaeger_url
from .options import add_formats, add_run, add_settings, chosen, load, settings_from, typed
from .terminal import print_page, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--fail-on",
        type=typed(grammar.choice("error", "warning")),
        metavar="error|warning",
        help="exit 1 if the run has a failure, or a failure or a warning",
    )
    add_settings(parser, "jaeger_url")
    add_formats(parser, markdown=True)


def main(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    summary = summarise(load(chosen(arguments.run, settings)), jaeger_url(settings))
    if arguments.json:
        print(to_json(summary))
    else:
        print_page(render(summary), markdown=arguments.markdown)
    warned = arguments.fail_on == "warning" and summary["warnings"]
    return 1 if arguments.fail_on and (summary["failed"] or warned) else 0
