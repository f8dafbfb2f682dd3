"""Sends a recorded run to one destination on request, and says what came of it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._journal import records
from .._journal.folders import streams_of
from .._settings.destination import Destination
from .delivery import Delivery
from .shipper import Backoff
from .transport import Reply, RequestResult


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
    if stall_timeout:
        destination = replace(destination, timeout=min(destination.timeout, stall_timeout))
    delivery = Delivery(run, destination, every_stream=True)
    try:
        _take_lock(delivery, stall_timeout)
        if again:
            delivery.wanted = lambda start: bool(start.flags & records.SAMPLED)
            delivery.start_over()
        total = _count_waiting(delivery)
        failure = _deliver(delivery, stall_timeout, lambda done: show_progress(done, total))
        undelivered = _count_waiting(delivery) if failure else delivery.waiting()
    finally:
        delivery.close_transport()
        delivery.lock.release()

    ever_rejected = sum(stream.cursor(delivery.key).rejected for stream in streams_of(run))
    return Receipt(
        sent=delivery.sender.sent,
        failure=failure,
        undelivered=undelivered,
        rejected=max(delivery.sender.rejected, ever_rejected),
        rejection=delivery.sender.rejection,
        damage=delivery.damage,
        is_remembered=delivery.remembers,
    )


def _count_waiting(delivery: Delivery) -> int:
    try:
        return delivery.waiting()
    except OSError:
        return 0  # Sending meets the same error, and reports it.


def _take_lock(delivery: Delivery, timeout: float) -> None:
    try:
        is_locked = delivery.lock.acquire(timeout)
    except OSError:
        # The run may be a read-only copy. If the cause is another, the worst outcome is that spans are sent twice.
        delivery.ignores_lock = True
        return
    if not is_locked:
        raise AlreadySending(delivery.waiting())


def _deliver(delivery: Delivery, stall_timeout: float, show_done: Callable[[int], None]) -> Reply | None:
    sender = delivery.sender

    def should_continue() -> bool:
        show_done(sender.sent + sender.rejected)
        return sender.failing_since is None or time.monotonic() <= sender.failing_since + stall_timeout

    backoff = Backoff()
    sender.delivered_at = time.monotonic()
    while failure := delivery.pump(should_continue):
        delay = backoff.after(failure)
        seconds_left = sender.delivered_at + stall_timeout - time.monotonic()
        if failure.verdict is RequestResult.FAILED or seconds_left <= 0 or (failure.retry_after or 0) > seconds_left:
            return failure
        time.sleep(min(delay, seconds_left))
    return None
