"""`otel-diag send`."""

from __future__ import annotations

import argparse
import os
import time

from .._export.delivery import Delivery
from .._export.shipper import Backoff
from .._export.transport import Reply, Verdict
from .._journal import records as r
from .._journal.folders import streams_of
from .._journal.reader import tally
from .._report.catalog import all_runs
from .._report.page import counted
from .._settings import grammar
from .._settings.destination import Destination, destinations
from .._settings.table import Settings
from .options import add_run, add_settings, chosen, given_in, reading, settings_from, typed, with_local_jaeger
from .terminal import CommandError, print_message, progress_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--all", action="store_true", help="send every run that has unsent spans")
    parser.add_argument(
        "--again", action="store_true", help="also send what was delivered, or was the application's to export"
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
    runs = all_runs(settings.folder)[::-1] if arguments.all else [chosen(arguments.run, settings).path]
    if not targets:
        raise CommandError(
            "there is no destination: set OTEL_EXPORTER_OTLP_ENDPOINT, give --endpoint, or run: otel-diag up",
            2,
        )
    if not runs:
        print_message(f"there are no runs in {settings.folder}")
    complete = True
    for destination in targets:
        for done, run in enumerate(runs, 1):
            try:
                complete &= _send(run, destination, arguments.again, arguments.timeout)
            except _Unreachable as error:
                print_message(str(error))
                if runs[done:]:
                    print_message(f"stopped there, with {counted(len(runs) - done, 'later run')} not tried")
                complete = False
                break
            except CommandError as failure:  # About this run alone.
                print_message(str(failure))
                complete = False
    return 0 if complete else 1


class _Unreachable(Exception):
    pass


def _send(run: str, destination: Destination, again: bool, stall_timeout: float) -> bool:
    delivery, name = Delivery(run, destination, every_stream=True), os.path.basename(run)
    try:
        with reading():
            if not _take_lock(delivery, stall_timeout):
                raise CommandError(
                    f"{name}: another process is sending this run to {destination}; {delivery.waiting()} spans wait"
                )
            if again:
                delivery.wanted = lambda start: bool(start.flags & r.SAMPLED)
                delivery.start_over()
            total = sum(tally(stream).spans_to_send for stream in streams_of(run)) if again else delivery.waiting()
            failure = _deliver(delivery, total, stall_timeout)
    finally:
        delivery.close_transport()
        delivery.lock.release()
    for damage in delivery.damage[:10]:
        print_message(f"warning: damaged journal: {damage}")
    if failure:
        left = max(total - delivery.sent - delivery.rejected, 0)
        raise _Unreachable(
            f"{name}: {counted(left, 'span')} did not reach {destination} ({failure.detail}); nothing is discarded"
        )
    print_message(
        f"{name}: sent {counted(delivery.sent, 'span')} to {destination}"
        if delivery.sent
        else f"{name}: nothing to send to {destination}{'' if again else '; --again repeats what was delivered'}"
    )
    if not delivery.remembers:
        print_message(f"warning: {run} cannot be written, so another send will repeat these spans")
    rejected = max(delivery.rejected, sum(stream.cursor(delivery.key).rejected for stream in streams_of(run)))
    if rejected:
        reason = delivery.rejection or "earlier"
        print_message(f"{name}: {destination} rejected {counted(rejected, 'span')} ({reason}); --again tries them anew")
    still_open = delivery.waiting() if delivery.remembers else 0
    if still_open:
        print_message(f"{name}: the run is still going, and {counted(still_open, 'span')} are open")
    return not (rejected or still_open or delivery.damage)


def _take_lock(delivery: Delivery, stall_timeout: float) -> bool:
    try:
        return delivery.lock.acquire(stall_timeout)
    except OSError:
        delivery.ignores_lock = True  # The run is a read-only copy, which no other shipper can lock either.
        return True


def _deliver(delivery: Delivery, total: int, stall_timeout: float) -> Reply | None:
    backoff = Backoff()
    delivery.progressed = time.monotonic()
    with progress_line("sending") as show:

        def going_on() -> bool:
            show(delivery.sent + delivery.rejected, total)
            return True

        while failure := delivery.pump(going_on):
            delay = backoff.after(failure)
            left = delivery.progressed + stall_timeout - time.monotonic()
            if failure.verdict is Verdict.FAILED or left <= 0 or (failure.retry_after or 0) > left:
                return failure
            time.sleep(min(delay, left))
    return None
