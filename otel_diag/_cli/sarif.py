"""`otel-diag sarif`.

The format is SARIF 2.1.0, with a result for each failure, warning and crash or timeout. Steps become
code flows. A run that ended badly with no failure has one result, of the rule `exit`. Past GitHub's limit of
25,000 results, the most important are kept, with a warning.

A result's location is the model's line, relative to the Git repository in which the run started. If that line
is outside the repository, the location is your own line that led there, and the model's line is a related
location. Failing that, it is the nearest traced function or the script.

The fingerprint `otelDiag/v1` leaves out node ids, line numbers and messages, so it survives edits elsewhere.
"""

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
