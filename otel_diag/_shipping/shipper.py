"""Keeps a delivery going in a background thread, and retries when it fails."""

from __future__ import annotations

import contextvars
import math
import random
import sys
from collections.abc import Callable
from typing import Any

from .._base.guard import recording_suppressed
from .._base.hidden_thread import Bell, HiddenThread
from .._base.unpatched import thread, time
from .delivery import Delivery
from .transport import Reply, RequestResult

# All times are in seconds.
_POLL = 0.2  # The thread looks for new spans this often.
_LOCK_POLL = 1.0  # It tries the lock this often while another process holds it.
_CALLER_POLL = 0.002  # A caller that waits for the thread looks this often.
_CALLER_RETRY = 0.1  # A caller that has no thread, and sends by itself, retries this often.
_GRPC_WAIT_BEFORE_FORK = 0.5
_JOIN_TIMEOUT = 0.05

_BASE_BACKOFF = 0.05
_MAX_DOUBLINGS = 10
_MAX_BACKOFF = 5.0
_JITTER_RANGE = (0.8, 1.2)
_BACKOFF_AFTER_FAILED = 30.0  # A fault in the set-up is unlikely to pass soon.
_MAX_RETRY_AFTER = 300.0


class Backoff:
    """Chooses the pauses between attempts, which double with each failure in a row."""

    def __init__(self) -> None:
        self._jitter = random.Random()  # Using the global generator would change the program's random numbers.
        self._failures = 0

    def after(self, reply: Reply | None) -> float:
        """The seconds to wait after an attempt that failed with `reply`, or that succeeded if that is None."""
        if reply is None:
            self._failures = 0
            return 0.0
        self._failures += 1
        if reply.verdict is RequestResult.FAILED:
            return _BACKOFF_AFTER_FAILED
        doubled = _BASE_BACKOFF * 2.0 ** min(self._failures, _MAX_DOUBLINGS)
        backoff = min(doubled, _MAX_BACKOFF) * self._jitter.uniform(*_JITTER_RANGE)
        return max(backoff, _requested_pause(reply))


def _requested_pause(reply: Reply | None) -> float:
    """The seconds for which the receiver has asked us to stay away, within reason."""
    if reply is None:
        return 0.0
    return min(reply.retry_after or 0, _MAX_RETRY_AFTER)


class Shipper:
    """Runs the thread that drives one delivery. It can be stopped and started again, as around a fork."""

    def __init__(self, delivery: Delivery) -> None:
        self.delivery = delivery
        self.failure: Reply | None = None  # What stopped the last attempt, if anything did.
        self.running = False
        self._last_attempt_began = 0.0  # This is set only when that attempt has ended.
        self._bell = Bell()
        self._backoff = Backoff()
        # A new process may be about to close all descriptors and to open files of its own, as a daemon does. If the
        # thread had a file open at that moment, it would go on to close the program's file of the same number.
        self._first_attempt = time.monotonic() + _POLL
        # These outlast the thread, so that a fork neither hastens an attempt nor puts it off.
        self._next_attempt = self._first_attempt
        self._not_before = 0.0  # The receiver has asked us to stay away until then.
        self._thread: HiddenThread | None = None
        # Without this lock, `start` could count on a thread that has just decided to end.
        self._running_lock = thread.RLock()
        self._is_stopping = False
        self._is_sending = False
        self._is_awaited = False  # A caller is in `wait`, so pauses are kept short.

    def start(self) -> None:
        with self._running_lock:
            self._is_stopping = False
            if not self.running:
                try:
                    self._thread = HiddenThread(self._run)
                    self.running = True
                except RuntimeError:
                    pass  # The interpreter is shutting down, so `wait` will do the work itself.

    def nudge(self) -> None:
        """Wakes the thread, unless it is new, or is backing off after a failure."""
        if self.failure is None and time.monotonic() >= self._first_attempt:
            self.hurry()

    def hurry(self) -> None:
        """Wakes the thread even if it is backing off."""
        self._next_attempt = 0.0
        self._bell.ring()

    def pause(self) -> bool:
        """Before a fork, stops the thread and its connection if they are idle. It says whether it did."""
        if self.delivery.destination.protocol == "grpc" and self.failure is None:
            # gRPC complains on stderr about a fork during a call, so we give the call a moment to end.
            deadline = time.monotonic() + _GRPC_WAIT_BEFORE_FORK
            while self._is_sending and time.monotonic() < deadline:
                time.sleep(_CALLER_POLL)
        if self._is_sending or not self.running:
            return False
        self.stop()
        return True

    def stop(self) -> None:
        """Asks the thread to end, but does not wait for a request that hangs."""
        self._is_stopping = True
        self._bell.ring()
        if self._thread:
            self._thread.join(_JOIN_TIMEOUT)
        # Only gRPC's connection is closed under a thread that is still using it, since that cancels the call.
        if not self.running or self.delivery.destination.protocol == "grpc":
            self.delivery.close_transport()

    def wait(self, since: float, stall_timeout: float, *, renewed_by_progress: bool) -> bool:
        """Waits until all that was written before `since` is delivered, and says whether it is.

        It gives up at a failure that retrying cannot cure, or `stall_timeout` after `since`. If `renewed_by_progress`,
        that time starts again whenever the delivery gets further.
        """
        delivery = self.delivery

        def has_time_left() -> bool:
            stalled_since = max(since, delivery.sender.delivered_at) if renewed_by_progress else since
            return time.monotonic() < stalled_since + stall_timeout

        self._is_awaited = True
        self.start()
        self.hurry()
        try:
            while delivery.caught_up < since:
                if self._last_attempt_began >= since and self.failure and self.failure.verdict is RequestResult.FAILED:
                    return False
                if not has_time_left():
                    return False
                if not self.running:
                    # We send from the caller's thread, in a context of our own, since an attempt suppresses recording.
                    contextvars.Context().run(self._attempt, has_time_left)
                time.sleep(_CALLER_POLL if self.running or not self.failure else _CALLER_RETRY)
            return True
        finally:
            self._is_awaited = False

    def _attempt(self, should_continue: Callable[[], bool]) -> None:
        recording_suppressed.set(True)
        # An instrumented `requests` must not trace us. The module may be half imported by another thread.
        otel: Any = sys.modules.get("opentelemetry.context")
        if key := getattr(otel, "_SUPPRESS_INSTRUMENTATION_KEY", None):
            otel.attach(otel.Context({key: True}))
        began = time.monotonic()
        self._is_sending = True
        self.failure = self.delivery.pump(should_continue)
        self._last_attempt_began = began
        self._is_sending = False

    def _goes_on(self) -> bool:
        """Decides whether the thread makes another attempt, and lets `start` know."""
        with self._running_lock:
            self.running = not self._is_stopping
            return self.running

    def _run(self) -> None:
        while self._goes_on():
            # Being woken cuts our own pause short, but not even a flush overrides the receiver's Retry-After.
            seconds_left = max(self._next_attempt, self._not_before) - time.monotonic()
            if seconds_left > 0:
                self._bell.sleep(seconds_left)
                continue
            self._next_attempt = math.inf  # It stays so unless somebody hurries us during the attempt.
            self._attempt(lambda: not self._is_stopping)
            HiddenThread.hide()
            self._plan_next_attempt()

    def _plan_next_attempt(self) -> None:
        usual_delay = _POLL if self.delivery.lock.held else _LOCK_POLL
        delay = self._backoff.after(self.failure) or usual_delay
        if self._is_awaited:
            delay = min(delay, _POLL)
        now = time.monotonic()
        self._not_before = now + _requested_pause(self.failure)
        self._next_attempt = min(self._next_attempt, now + delay)
