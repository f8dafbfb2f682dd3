"""`otel-diag send`.

The spans go to the destination that is configured now. `send` exits 0 only if all have arrived. Delivery is
remembered for each destination, so use `--again` after Jaeger's data has been deleted. You can copy a run's
folder to another machine and send it from there.
"""

from __future__ import annotations

import argparse
import os

from .._journal import NewerFormat
from .._report.reading.catalog import all_runs
from .._report.text.wording import counted
from .._settings import grammar
from .._settings.destination import Destination, destinations
from .._settings.table import Settings
from .._shipping.sending import AlreadySending, Receipt, send_run
from .options import add_run, add_settings, chosen, given_in, settings_from, typed, with_local_jaeger
from .terminal import CommandError, print_message, progress_line

_MAX_WARNINGS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--all", action="store_true", help="send every run that has unsent spans")
    parser.add_argument(
        "--again", action="store_true", help="also send what was delivered, and spans stored in hosted mode"
    )
    parser.add_argument(
        "--timeout",
        type=typed(grammar.duration),
        default=10.0,
        help="give up after this long without progress (default: 10s)",
    )
    add_settings(parser, "endpoint", "protocol")


def main(arguments: argparse.Namespace) -> int:
    if arguments.all and arguments.run:
        arguments.parser.error("give a RUN or --all, not both")
    settings = settings_from(arguments)
    targets = destinations(Settings(with_local_jaeger(given_in(arguments))))
    unreadable: list[OSError] = []
    choice = None if arguments.all else chosen(arguments.run, settings)
    runs = [choice.path] if choice else all_runs(settings.folder, unreadable.append)[::-1]
    if not targets:
        raise CommandError(
            "there is no destination: set OTEL_EXPORTER_OTLP_ENDPOINT, give --endpoint, or run: otel-diag up",
            2,
        )
    if not runs:
        print_message(f"there are no runs in {settings.folder}")
    for error in unreadable:
        print_message(f"cannot read {error.filename}: {error.strerror}")
    are_complete = [_send_runs(runs, each, arguments.again, arguments.timeout) for each in targets]
    if choice and choice.archive:
        print_message("a zip keeps no record of what was sent, so another send will repeat these spans")
    return 0 if all(are_complete) and not unreadable else 1


def _send_runs(runs: list[str], destination: Destination, again: bool, stall_timeout: float) -> bool:
    """Returns whether every span has arrived."""
    is_complete = True
    for position, run in enumerate(runs, 1):
        name = os.path.basename(run)
        try:
            with progress_line("sending") as show:
                receipt = send_run(run, destination, again=again, stall_timeout=stall_timeout, show_progress=show)
        except AlreadySending as error:
            print_message(f"{name}: another process is sending this run to {destination}; {error.waiting} spans wait")
            is_complete = False
            continue
        except NewerFormat as error:
            print_message(str(error))
            is_complete = False
            continue

        for damage in receipt.damage[:_MAX_WARNINGS]:
            print_message(f"warning: damaged journal: {damage}")
        if receipt.failure:
            # The destination is at fault, so the later runs would fare no better.
            spans = counted(receipt.undelivered, "span") if receipt.undelivered else "spans"
            print_message(
                f"{name}: {spans} did not reach {destination} ({receipt.failure.detail}); nothing is discarded"
            )
            if position < len(runs):
                print_message(f"stopped there, with {counted(len(runs) - position, 'later run')} not tried")
            return False
        _print_receipt(run, destination, receipt, again)
        if receipt.rejected or receipt.undelivered or receipt.damage:
            is_complete = False
    return is_complete


def _print_receipt(run: str, destination: Destination, receipt: Receipt, again: bool) -> None:
    name = os.path.basename(run)
    if receipt.sent:
        print_message(f"{name}: sent {counted(receipt.sent, 'span')} to {destination}")
    else:
        hint = "" if again else "; --again repeats what was delivered"
        print_message(f"{name}: nothing to send to {destination}{hint}")
    if not receipt.is_remembered:
        print_message(f"warning: {run} cannot be written, so another send will repeat these spans")
    if receipt.rejected:
        spans = counted(receipt.rejected, "span")
        reason = receipt.rejection or "earlier"
        print_message(f"{name}: {destination} rejected {spans} ({reason}); --again tries them anew")
    if receipt.undelivered:
        print_message(f"{name}: the run is still going, and {counted(receipt.undelivered, 'span')} are open")
