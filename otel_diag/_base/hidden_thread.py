"""A background thread that the traced program does not notice."""

from __future__ import annotations

import threading
from collections.abc import Callable

from . import signals
from .unpatched import thread, time

_JOIN_POLL_SECONDS = 0.001


class Bell:
    """Lets any thread wake the one that sleeps. `threading.Event` would be gevent's, where the program uses that."""

    def __init__(self) -> None:
        self._silence = thread.allocate_lock()
        self._silence.acquire()

    def ring(self) -> None:
        try:
            self._silence.release()
        except RuntimeError:
            pass  # It has been rung already.

    def sleep(self, seconds: float) -> bool:
        """Sleeps that long, or until the bell rings, and says whether it rang."""
        return self._silence.acquire(timeout=max(seconds, 0))


class HiddenThread:
    """Starts `work` in a thread that receives no signals and is not in `threading.enumerate()`.

    If it were listed there, a program that joins all its threads would hang on it.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self.running = True
        # The new thread inherits this mask. Without it, the thread would take signals that the program has blocked,
        # and a SIGPIPE from our socket could kill the process.
        with signals.held(signals.ALL_BUT_FAULTS):
            thread.start_new_thread(self._run, ())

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
        getattr(threading, "_active", {}).pop(threading.get_ident(), None)

    def join(self, seconds: float) -> None:
        """Waits for the thread to end, for at most that long."""
        deadline = time.monotonic() + seconds
        while True:
            ended = not self.running
            # We sleep once more after the work has ended, so that the system's thread is gone too.
            time.sleep(_JOIN_POLL_SECONDS)
            if ended or time.monotonic() > deadline:
                return
