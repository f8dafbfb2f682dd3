"""A background thread that the traced program does not notice."""

from __future__ import annotations

import _thread
import threading
import time
from collections.abc import Callable

from .. import _signals

_JOIN_POLL_SECONDS = 0.001


class HiddenThread:
    """Starts `work` in a thread that receives no signals and is not in `threading.enumerate()`.

    If it were listed there, a program that joins all its threads would hang on it.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self.running = True
        # The new thread inherits this mask. Without it, the thread would take signals that the program has blocked,
        # and a SIGPIPE from our socket could kill the process.
        with _signals.held(_signals.ALL_BUT_FAULTS):
            _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        try:
            self._work()
        finally:
            self.running = False

    @staticmethod
    def hide() -> None:
        """Takes the calling thread off the list again.

        `threading` lists a stand-in for it whenever a library asks for the current thread, as `logging` does.
        """
        getattr(threading, "_active", {}).pop(_thread.get_ident(), None)

    def join(self, seconds: float) -> None:
        """Waits for the thread to end, for at most that long."""
        deadline = time.monotonic() + seconds
        while True:
            ended = not self.running
            # We sleep once more after the work has ended, so that the system's thread is gone too.
            time.sleep(_JOIN_POLL_SECONDS)
            if ended or time.monotonic() > deadline:
                return
