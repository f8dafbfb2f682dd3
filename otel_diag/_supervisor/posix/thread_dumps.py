"""Asks a live Python by a signal to write its threads' stacks.

faulthandler reads the other threads' frames without the GIL, and can crash if they change meanwhile. A thread that runs
Python holds the GIL, and keeps it while it handles a signal. So we signal a running thread if there is one.
"""

from __future__ import annotations

import time

from .signals import DUMP_SIGNAL, is_in_signal_set, is_running, signal_thread, thread_ids

_SECONDS_FOR_AN_ANSWER = 1.0
_POLL_SECONDS = 0.001


def thread_to_ask(pid: int) -> int:
    """A running thread, or else the main one, whose id is the pid."""
    reachable = (each for each in thread_ids(pid) if not is_in_signal_set(pid, each, DUMP_SIGNAL, b"SigBlk"))
    return min(reachable, key=lambda each: (not is_running(pid, each), each != pid), default=pid)


def ask(pid: int, thread_id: int) -> None:
    signal_thread(pid, thread_id, DUMP_SIGNAL)
    wait_for_answer(pid, thread_id)


def wait_for_answer(pid: int, thread_id: int) -> None:
    """The signal is pending until its handler starts, and blocked while that runs.

    For an instant in between it is neither, so it must be seen gone twice. Only Linux shows this, and elsewhere we
    wait the whole time.
    """
    deadline = time.monotonic() + _SECONDS_FOR_AN_ANSWER
    times_gone = 0
    can_see = bool(thread_ids(pid))
    while times_gone < 2 and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        is_busy = is_in_signal_set(pid, thread_id, DUMP_SIGNAL, b"SigPnd", b"ShdPnd", b"SigBlk")
        times_gone = 0 if is_busy or not can_see else times_gone + 1
