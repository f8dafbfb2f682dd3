"""`otel-diag bundle`.

The zip has the journal. For a reader without otel-diag it also has `summary.html`, `summary.txt`,
`summary-full.txt`, `summary.json` and `README.txt`. It holds no tensor data. `bundle` searches the run for
secrets once more, and prints which private facts the zip holds. It overwrites only an earlier bundle.

Every command that takes a run also takes a bundle, or a CI system's zip of a run's folder or of several
bundles. Of several runs in one zip, `zoo` reads all, and the other commands read the latest. A zip is refused
if it is damaged or encrypted, has a path that leaves it, is not compressed by deflate, or unpacks to more than
2 GiB or 100,000 files.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from .._report.bundle.packing import CannotBundle, privacy_notice, write_bundle
from .options import add_run, chosen, scan_and_warn, settings_from
from .terminal import CommandError, print_lines, print_message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.zip", help="where to write (default: run-ID.zip)")


def main(arguments: argparse.Namespace) -> int:
    # A run that was named by one of its traces is packed whole.
    choice = chosen(arguments.run, settings_from(arguments))._replace(trace=None)
    scan = scan_and_warn(choice)
    target = arguments.output or Path(f"run-{scan.run.id}.zip")
    try:
        facts = write_bundle(choice, target)
    except CannotBundle as reason:
        raise CommandError(reason) from None
    print_lines([str(target)])
    if scan.run.is_alive:
        print_message("warning: the run is still going, and in the bundle its open spans read as cut short")
    print_message(f"packed run {scan.run.id}; {privacy_notice(facts)}")
    return 0
