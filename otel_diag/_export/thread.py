"""A thread that the program cannot trip over."""

from __future__ import annotations

import _thread
import threading
import time
from collections.abc import Callable

from .. import _signals


class HiddenThread:
    """Not in `threading.enumerate()`, where a program that joins all threads would hang on it, and deaf to signals."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self.running = True
        # It inherits the mask. Else it would take signals that the program has blocked, or die of our socket's SIGPIPE.
        with _signals.held(_signals.ALL_BUT_FAULTS):
            _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        try:
            self._work()
        finally:
            self.running = False

    @staticmethod
    def hide() -> None:
        """A library that asks for the current thread, as `logging` does, gets a stand-in listed for it."""
        getattr(threading, "_active", {}).pop(_thread.get_ident(), None)

    def join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            ended = not self.running
            time.sleep(0.001)  # Once more after its end, for the system's thread to be gone too.
            if ended or time.monotonic() > deadline:
                return
