"""Asks the threads of a live Python for their stacks, one at a time.

faulthandler can write every stack at one signal, but it then reads the frames of threads that are still running, and
that can crash the process. So each thread gets the signal itself, and writes only its own stack.
"""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from .._journal.deaths import ThreadStack
from .._settings import handover
from . import dumps
from .attaching import DUMP_SIGNAL
from .signals import is_in_signal_set, signal_thread, thread_ids

_SECONDS_FOR_A_PROCESS = 2.0
_POLL_SECONDS = 0.001


class ThreadDumps:
    """The answers of one Python, which it appends to a file in the report folder. Its main thread's id is its pid."""

    def __init__(self, pid: int, report_folder: str) -> None:
        self.pid = pid
        self.stacks: dict[int, ThreadStack] = {}  # By thread id.
        self._path = Path(report_folder, f"{handover.THREADS}-{pid}")
        self._bytes_read = 0
        self._read_on()  # What is there already answers an earlier request.

    def ask_main_thread(self) -> None:
        self._ask([self.pid])

    def ask_other_threads(self) -> None:
        self._ask([thread_id for thread_id in thread_ids(self.pid) if thread_id != self.pid])

    def take_answer(self, thread_id: int) -> None:
        """Stores what has been written since the last answer as the stack of this thread."""
        for stack in dumps.threads_in(self._read_on())[:1]:
            stack.name = str(thread_id)
            self.stacks[thread_id] = stack

    def _ask(self, threads: list[int]) -> None:
        deadline = time.monotonic() + _SECONDS_FOR_A_PROCESS
        for thread_id in threads:
            if time.monotonic() < deadline and not is_in_signal_set(self.pid, thread_id, DUMP_SIGNAL, b"SigBlk"):
                signal_thread(self.pid, thread_id, DUMP_SIGNAL)
                self._wait_for_handler(thread_id, deadline)
                self.take_answer(thread_id)

    def _wait_for_handler(self, thread_id: int, deadline: float) -> None:
        """A thread that runs no Python writes nothing, so the file cannot tell us when a thread is done.

        The signal is pending until its handler starts, and blocked while that runs. For an instant in between it is
        neither, so it must be seen gone twice.
        """
        times_gone = 0
        while times_gone < 2 and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            is_busy = is_in_signal_set(self.pid, thread_id, DUMP_SIGNAL, b"SigPnd", b"ShdPnd", b"SigBlk")
            times_gone = 0 if is_busy else times_gone + 1

    def _read_on(self) -> str:
        added = b""
        with suppress(OSError):  # The run has just ended, and its folder is gone.
            added = self._path.read_bytes()[self._bytes_read :]
        self._bytes_read += len(added)
        return added.decode("utf-8", "replace")
