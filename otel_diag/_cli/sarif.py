"""`otel-diag sarif`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .._report.sarif import report
from .options import add_run, chosen, scan_and_warn, settings_from
from .terminal import print_message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write to this file instead of stdout")


def main(arguments: argparse.Namespace) -> int:
    scan = scan_and_warn(chosen(arguments.run, settings_from(arguments)))
    log = report(scan)
    for notification in log.runs[0].invocations[0].tool_execution_notifications or ():
        print_message(f"warning: {notification.message.text}")
    text = json.dumps(log, indent=2)
    if arguments.output:
        arguments.output.write_text(text + "\n")
    else:
        print(text)
    return 0
