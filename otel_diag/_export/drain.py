"""Waits for a shipper to deliver what has been written: at a flush, and at exit."""

from __future__ import annotations

import os
import shlex
import time

from .._journal.folders import runs_folder
from .._journal.writer import Writer
from .._settings.table import state_folder
from .shipper import Shipper


def flush(shipper: Shipper, writers: list[Writer], deadline: float) -> bool:
    """Waits until what these writers have written so far is delivered, and says whether it is by the deadline."""
    delivery = shipper.delivery
    written = [(each, each.position) for each in writers if delivery.key in each.info.destinations]

    def is_shipped_by_another_process() -> bool:
        return all(each.in_memory or each.stream.cursor(delivery.key).position >= end for each, end in written)

    # We wait for delivery and not for the lock, so it does as well if the process that holds it sends our spans.
    while not delivery.acquire():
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
    while shipper.wait(since, stall_timeout, renewed_by_progress=True):
        if not delivery.lock.held:
            _wait_for_other_process(shipper, stall_timeout)
            return
        shipper.stop()
        delivery.lock.release()
        # A child that exited while we held the lock has left its spans to us, so we look once more after letting go.
        if not delivery.waiting(dead_only=True) or not delivery.acquire():
            return
        since = time.monotonic()


def _wait_for_other_process(shipper: Shipper, stall_timeout: float) -> None:
    waiting = shipper.delivery.waiting(dead_only=True)
    deadline = time.monotonic() + stall_timeout
    while waiting and time.monotonic() < deadline:
        time.sleep(0.05)
        shipper.nudge()
        still_waiting = shipper.delivery.waiting(dead_only=True)
        if still_waiting < waiting:
            waiting = still_waiting
            deadline = time.monotonic() + stall_timeout


def describe_undelivered(shipper: Shipper, writers: list[Writer]) -> str:
    """A warning about the spans that were lost, rejected or left on disk. It is empty if all arrived."""
    delivery = shipper.delivery
    destination = delivery.destination
    parts = []
    in_memory = [each for each in writers if each.memory in delivery.in_memory]
    lost = sum(each.spans_to_send - delivery.handled_from(each.memory) for each in in_memory)
    if lost > 0:
        parts.append(f"{lost} spans had no place in the journal, did not reach {destination} and are lost")
    if delivery.rejected:
        parts.append(f"{destination} rejected {delivery.rejected} spans ({delivery.rejection or 'no reason'})")
    if not in_memory and (waiting := delivery.waiting(dead_only=True)):
        reason = shipper.failure.detail if shipper.failure else "no answer"
        parts.append(
            f"{waiting} spans did not reach {destination} ({reason}) and wait on disk; "
            f"send them with: {_send_command(delivery.run)}"
        )
    return "; ".join(parts)


def _send_command(run: str) -> str:
    is_in_default_folder = os.path.dirname(run) == runs_folder(state_folder())
    return f"otel-diag send {os.path.basename(run) if is_in_default_folder else shlex.quote(run)}"
