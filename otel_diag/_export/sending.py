"""Sends a recorded run to one destination on request, and says what came of it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from .._journal import records
from .._journal.folders import streams_of
from .._journal.reader import tally
from .._settings.destination import Destination
from .delivery import Delivery
from .shipper import Backoff
from .transport import Reply, Verdict


class AlreadySending(Exception):
    """Another process holds the lock for sending this run to this destination."""

    def __init__(self, waiting: int) -> None:
        super().__init__(waiting)
        self.waiting = waiting


@dataclass
class Receipt:
    """What came of sending a run. The numbers count spans."""

    sent: int
    failure: Reply | None  # What stopped the sending, if anything did.
    undelivered: int  # Not sent because of the failure, or still open in a live run.
    rejected: int  # Refused for good, now or earlier.
    rejection: str
    damage: list[str]
    is_remembered: bool  # False if the run's folder cannot be written, so that another send would repeat these spans.


def send_run(
    run: str, destination: Destination, *, again: bool, stall_timeout: float, show_progress: Callable[[int, int], None]
) -> Receipt:
    """Sends what is unsent, or with `again` every sampled span. It gives up after `stall_timeout` without progress."""
    delivery = Delivery(run, destination, every_stream=True)
    try:
        _take_lock(delivery, stall_timeout)
        if again:
            delivery.wanted = lambda start: bool(start.flags & records.SAMPLED)
            delivery.start_over()
            total = sum(tally(stream).spans_to_send for stream in streams_of(run))
        else:
            total = delivery.waiting()
        failure = _deliver(delivery, stall_timeout, lambda done: show_progress(done, total))
    finally:
        delivery.close_transport()
        delivery.lock.release()

    if failure:
        undelivered = max(total - delivery.sent - delivery.rejected, 0)
    else:
        undelivered = delivery.waiting() if delivery.remembers else 0
    ever_rejected = sum(stream.cursor(delivery.key).rejected for stream in streams_of(run))
    return Receipt(
        sent=delivery.sent,
        failure=failure,
        undelivered=undelivered,
        rejected=max(delivery.rejected, ever_rejected),
        rejection=delivery.rejection,
        damage=delivery.damage,
        is_remembered=delivery.remembers,
    )


def _take_lock(delivery: Delivery, timeout: float) -> None:
    try:
        is_locked = delivery.lock.acquire(timeout)
    except OSError:
        delivery.ignores_lock = True  # The run is a read-only copy, which no other shipper can lock either.
        return
    if not is_locked:
        raise AlreadySending(delivery.waiting())


def _deliver(delivery: Delivery, stall_timeout: float, show_done: Callable[[int], None]) -> Reply | None:
    def should_continue() -> bool:
        show_done(delivery.sent + delivery.rejected)
        return True

    backoff = Backoff()
    delivery.progressed = time.monotonic()
    while failure := delivery.pump(should_continue):
        delay = backoff.after(failure)
        seconds_left = delivery.progressed + stall_timeout - time.monotonic()
        if failure.verdict is Verdict.FAILED or seconds_left <= 0 or (failure.retry_after or 0) > seconds_left:
            return failure
        time.sleep(min(delay, seconds_left))
    return None
