"""The thread that keeps a delivery going."""

from __future__ import annotations

import contextvars
import random
import sys
import threading
import time
from typing import Any

from .._guard import recording_suppressed
from .delivery import Delivery
from .thread import HiddenThread
from .transport import Reply, Verdict

_POLL = 0.2
_LOCK_POLL = 1.0
_GRPC_BEFORE_FORK = 0.5
_LONGEST_BACKOFF = 5.0
_AFTER_FAILURE = 30.0
_LONGEST_RETRY_AFTER = 300.0


class Backoff:
    def __init__(self) -> None:
        self._jitter = random.Random()  # The global generator is the program's.
        self._failures = 0

    def after(self, reply: Reply | None) -> float:
        """Seconds to wait before the next attempt."""
        self._failures = self._failures + 1 if reply else 0
        if reply is None:
            return 0.0
        if reply.verdict is Verdict.FAILED:
            return _AFTER_FAILURE
        backoff = min(0.05 * 2.0 ** min(self._failures, 10), _LONGEST_BACKOFF) * self._jitter.uniform(0.8, 1.2)
        return max(backoff, min(reply.retry_after or 0, _LONGEST_RETRY_AFTER))


class Shipper:
    def __init__(self, delivery: Delivery) -> None:
        self.delivery = delivery
        self.failure: Reply | None = None
        self.attempted = 0.0  # When the last completed attempt began.
        self._wake = threading.Event()
        self._thread: HiddenThread | None = None
        self._turn = threading.RLock()  # Or `start` could count on a thread that has just decided to end.
        self.running = self._stopping = False
        self._busy = False
        self._hurried = False

    def start(self) -> None:
        with self._turn:
            self._stopping = False
            if not self.running:
                try:
                    self._thread = HiddenThread(self._run)
                    self.running = True
                except RuntimeError:
                    pass  # The interpreter is shutting down; `wait` does the work itself.

    def nudge(self) -> None:
        if self.failure is None:
            self._wake.set()

    def hurry(self) -> None:
        self._wake.set()

    def pause(self) -> bool:
        """Ends an idle thread and its connection, as a fork wants. True if there was one."""
        if self.delivery.destination.protocol == "grpc" and self.failure is None:
            deadline = time.monotonic() + _GRPC_BEFORE_FORK  # gRPC complains on stderr about a fork during a call.
            while self._busy and time.monotonic() < deadline:
                time.sleep(0.002)
        if self._busy or not self.running:
            return False
        self.stop()
        return True

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        if self._thread:
            self._thread.join(0.05)
        if not self.running or self.delivery.destination.protocol == "grpc":  # gRPC cancels a call that hangs.
            self.delivery.close_transport()

    def wait(self, since: float, stall_timeout: float, *, renewed_by_progress: bool) -> bool:
        """Waits until all that was written before `since` is delivered, and says whether it is."""
        delivery = self.delivery
        self._hurried = True
        self.start()
        self.hurry()
        try:
            while delivery.caught_up < since:
                refused = self.attempted >= since and self.failure and self.failure.verdict is Verdict.FAILED
                if refused or time.monotonic() >= stall_timeout + max(since, delivery.progressed * renewed_by_progress):
                    return False
                if not self.running:
                    contextvars.Context().run(self._attempt)
                time.sleep(0.002 if self.running or not self.failure else 0.1)
            return True
        finally:
            self._hurried = False

    def _attempt(self) -> None:
        recording_suppressed.set(True)
        # An instrumented `requests` must not trace us. The module may be half imported by another thread.
        otel: Any = sys.modules.get("opentelemetry.context")
        if key := getattr(otel, "_SUPPRESS_INSTRUMENTATION_KEY", None):
            otel.attach(otel.Context({key: True}))
        began, self._busy = time.monotonic(), True
        self.failure = self.delivery.pump(lambda: not self._stopping)
        self.attempted, self._busy = began, False

    def _goes_on(self) -> bool:
        with self._turn:
            self.running = not self._stopping
            return self.running

    def _run(self) -> None:
        backoff = Backoff()
        while self._goes_on():
            self._attempt()
            HiddenThread.hide()
            delay = backoff.after(self.failure) or (_POLL if self.delivery.lock.held else _LOCK_POLL)
            asked = min((self.failure.retry_after or 0) if self.failure else 0, _LONGEST_RETRY_AFTER)
            not_before = time.monotonic() + asked
            self._wake.wait(max(min(delay, _POLL), asked) if self._hurried else delay)
            self._wake.clear()
            while not self._stopping and time.monotonic() < not_before:  # Not even a flush overrides Retry-After.
                self._wake.wait(not_before - time.monotonic())
                self._wake.clear()
