"""Waits for a shipper to deliver what has been written: at a flush, and at exit."""

from __future__ import annotations

import math
import os

from .._base.unpatched import time
from .._journal.writer import Writer
from .._platform import system
from .._settings.table import runs_folder, state_folder
from .delivery import Delivery
from .shipper import Shipper


def flush(shipper: Shipper, writers: list[Writer], deadline: float) -> bool:
    """Waits until what these writers have written so far is delivered, and says whether it is by the deadline."""
    delivery = shipper.delivery
    written = [(each, each.position) for each in writers if delivery.key in each.info.destinations]

    def is_shipped_by_another_process() -> bool:
        try:
            on_disk = [(each.stream, end) for each, end in written if not each.storage.in_memory]
            return all(stream.cursor(delivery.key).position >= end for stream, end in on_disk)
        except OSError:
            return False

    # We wait for delivery and not for the lock, so it does as well if the process that holds it sends our spans.
    while delivery.is_left_to_another():
        if is_shipped_by_another_process():
            if not delivery.in_memory:
                return True
            break  # What is only in our memory is ours to send, whoever holds the lock.
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.01)
    now = time.monotonic()
    return shipper.wait(now, deadline - now, renewed_by_progress=False)


def drain(shipper: Shipper, since: float, stall_timeout: float) -> None:
    """Sends all that the run's dead processes have left, and gives up after `stall_timeout` without progress."""
    delivery = shipper.delivery
    is_last_look = False  # A count that no sending changes must not keep us here for ever.
    while True:
        settled_before = delivery.sender.sent + delivery.sender.rejected
        if not shipper.wait(since, stall_timeout, renewed_by_progress=True):
            return
        if not delivery.lock.held:
            _wait_for_other_process(shipper, stall_timeout)
            return
        shipper.stop()
        delivery.lock.release()
        # A child that exited while we held the lock has left its spans to us, so we look once more after letting go.
        if _waiting(delivery) == 0 or delivery.is_left_to_another() or is_last_look:
            return
        is_last_look = delivery.sender.sent + delivery.sender.rejected == settled_before
        since = time.monotonic()


def _waiting(delivery: Delivery) -> float:
    """How many spans of ended processes wait on disk. That is infinity if the journal cannot be read."""
    try:
        return delivery.waiting(dead_only=True)
    except OSError:
        return 0 if delivery.has_no_folder else math.inf


def _wait_for_other_process(shipper: Shipper, stall_timeout: float) -> None:
    waiting = _waiting(shipper.delivery)
    deadline = time.monotonic() + stall_timeout
    while waiting and time.monotonic() < deadline:
        time.sleep(0.05)
        shipper.nudge()
        still_waiting = _waiting(shipper.delivery)
        if still_waiting < waiting:
            waiting = still_waiting
            deadline = time.monotonic() + stall_timeout


def describe_undelivered(shipper: Shipper, writers: list[Writer]) -> str:
    """A warning about the spans that were lost, rejected or left on disk. It is empty if all arrived."""
    delivery = shipper.delivery
    destination = delivery.destination
    parts = []
    in_memory = [each for each in writers if each.storage.memory in delivery.in_memory]
    lost = sum(each.spans_to_send - delivery.handled_from(each.storage.memory) for each in in_memory)
    if lost > 0:
        parts.append(f"{lost} spans had no place in the journal, did not reach {destination} and are lost")
    sender = delivery.sender
    if sender.rejected:
        parts.append(f"{destination} rejected {sender.rejected} spans ({sender.rejection or 'no reason'})")
    if waiting := _waiting(delivery):
        reason = shipper.failure.detail if shipper.failure else "no answer"
        spans = "spans may not have reached" if waiting == math.inf else f"{waiting} spans did not reach"
        parts.append(
            f"{spans} {destination} ({reason}) and wait on disk; send them with: {_send_command(delivery.run)}"
        )
    return "; ".join(parts)


def _send_command(run: str) -> str:
    is_in_default_folder = os.path.dirname(run) == runs_folder(state_folder())
    return f"otel-diag send {os.path.basename(run) if is_in_default_folder else system.quote(run)}"
