"""`otel-diag down`.

It stops what `up` has started, and nothing else.
"""

from __future__ import annotations

import argparse
import shutil

from .._jaeger import JaegerError, local
from .._settings.local_jaeger import home
from .terminal import CommandError, print_message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--delete-data", action="store_true", help="also delete Jaeger's traces; the journal stays")


def main(arguments: argparse.Namespace) -> int:
    data = home() / "data"
    try:
        with local.exclusively():
            stopped = local.stop()
            print_message(f"stopped {' and '.join(stopped)}" if stopped else "nothing that `up` started is running")
            if data.exists() and arguments.delete_data:
                shutil.rmtree(data)
                print_message(f"deleted the traces in {data}")
            elif data.exists():
                print_message(f"kept the traces in {data}")
    except JaegerError as error:
        raise CommandError(error) from None
    return 0
