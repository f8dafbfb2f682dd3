"""Sends signals to other processes and to single threads of theirs, and reads what they do with signals."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterable

from ..._platform.linux import status_fields

# This makes each Python below us write its threads' stacks. It is ignored by default, so it harms no other process.
DUMP_SIGNAL = signal.SIGURG


def signal_processes(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue  # It has just ended, or has become another user's.


def signal_thread(pid: int, thread_id: int, number: signal.Signals) -> None:
    import ctypes

    if tgkill := getattr(ctypes.CDLL(None), "tgkill", None):
        tgkill(pid, thread_id, number)
    else:
        # Linux takes a thread's id for its process, and prefers that thread unless it is stopped.
        signal_processes([thread_id], number)


def thread_ids(pid: int) -> list[int]:
    """Empty if the process has ended, or this is not Linux."""
    try:
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def is_in_signal_set(pid: int, thread_id: int, number: signal.Signals, *sets: bytes) -> bool:
    """Whether the signal is in one of these sets of a thread's status, such as `SigBlk` for those that it blocks."""
    masks = status_fields(f"{pid}/task/{thread_id}", *sets) or []
    return any(int(mask, 16) & 1 << (number - 1) for mask in masks)


def is_running(pid: int, thread_id: int) -> bool:
    return status_fields(f"{pid}/task/{thread_id}", b"State") == [b"R"]
