"""`otel-diag sarif`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .._report.sarif import report
from .options import add_run, chosen, load, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write to this file instead of stdout")


def main(arguments: argparse.Namespace) -> int:
    text = json.dumps(report(load(chosen(arguments.run, settings_from(arguments)))), indent=2)
    if arguments.output:
        arguments.output.write_text(text + "\n")
    else:
        print(text)
    return 0
