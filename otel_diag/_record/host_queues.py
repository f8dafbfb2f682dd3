"""Keeps a burst of our spans from overflowing the queue of the application's BatchSpanProcessor.

That queue holds 2,048 spans by default, and drops the rest. A conversion ends thousands within a second. So ours wait
in a backlog while the queue is nearly full, and a thread passes them on. The program never waits for the receiver.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from .._base import register_at_fork
from .._base.guard import log_internal_error, log_warning_once
from .._base.hidden_thread import HiddenThread
from .._base.unpatched import thread, time
from .._hooks.patches import Patches

SCOPE_NAME = "otel_diag"
MAX_BACKLOG = 100_000
_POLL_SECONDS = 0.005
_SECONDS_TO_GIVE_UP = 30.0  # A backlog that has not moved for this long is dropped, which frees its memory.

_backlogs: WeakSet[_Backlog] = WeakSet()


class _Backlog:
    """The spans that wait for room in one processor's queue. It stands in for three methods of that processor."""

    def __init__(self, processor: Any, queue: deque[Any], batch_size: int, stall_timeout: float) -> None:
        self.processor = processor
        self._queue = queue
        # The last quarter is left to the application's own spans. The processor wakes only for a whole batch.
        self._limit = max((queue.maxlen or 0) * 3 // 4, batch_size)
        self._stall_timeout = stall_timeout
        self._enqueue = processor.on_end
        self.reset()
        processor.on_end = self._on_end
        for name in ("force_flush", "shutdown"):
            Patches().wrap(processor, name, self._after_backlog)

    def reset(self) -> None:
        self._spans: deque[Any] = deque()
        self._lock = thread.RLock()
        self._has_thread = False
        self._moved_at = 0.0

    def _on_end(self, span: Any) -> None:
        has_room = not self._spans and len(self._queue) < self._limit
        if has_room or getattr(span.instrumentation_scope, "name", None) != SCOPE_NAME:
            self._enqueue(span)
        elif len(self._spans) >= MAX_BACKLOG:
            _warn_of_loss()
        else:
            with self._lock:
                self._spans.append(span)
                if not self._has_thread:
                    self._moved_at = time.monotonic()
                    self._start_thread()

    def _start_thread(self) -> None:
        try:
            HiddenThread(self._run)
            self._has_thread = True
        except RuntimeError:
            pass  # Python is shutting down, and the processor's `shutdown` will pass the spans on.

    def _run(self) -> None:
        try:
            while True:
                self._pass_on(_SECONDS_TO_GIVE_UP, then_drop=True)
                with self._lock:
                    if not self._spans:
                        self._has_thread = False
                        return
        except Exception:
            log_internal_error("passing spans to the application's exporter")
        finally:
            HiddenThread.hide()

    def _pass_on(self, stall_timeout: float, *, then_drop: bool, deadline: float = math.inf) -> bool:
        """Fills the queue as it empties. False if it has had no room for that long, or at the deadline."""
        while True:
            with self._lock:
                while self._spans and len(self._queue) < self._limit:
                    self._enqueue(self._spans.popleft())
                    self._moved_at = time.monotonic()
                if not self._spans:
                    return True
                if time.monotonic() > min(self._moved_at + stall_timeout, deadline):
                    if then_drop:
                        self._spans.clear()
                        _warn_of_loss()
                    return False
            time.sleep(_POLL_SECONDS)

    def _after_backlog(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        milliseconds = args[0] if args else kwargs.get("timeout_millis")
        deadline = math.inf if milliseconds is None else time.monotonic() + milliseconds / 1000
        is_whole = self._pass_on(self._stall_timeout, then_drop=method.__name__ == "shutdown", deadline=deadline)
        result = method(*args, **kwargs)
        return result if is_whole or result is None else False


def _warn_of_loss() -> None:
    log_warning_once("the application's span exporter is not keeping up, so spans of otel_diag were dropped")


def protect_queues(processors: tuple[Any, ...], stall_timeout: float) -> None:
    """Gives a backlog to each BatchSpanProcessor of the SDK that has none yet."""
    for processor in processors:
        # SDK 1.34 moved the queue into a helper, and made its names private.
        owner = getattr(processor, "_batch_processor", processor)
        queue = getattr(owner, "_queue", getattr(owner, "queue", None))
        batch_size = getattr(owner, "_max_export_batch_size", getattr(owner, "max_export_batch_size", None))
        if type(queue) is deque and batch_size and all(each.processor is not processor for each in _backlogs):
            _backlogs.add(_Backlog(processor, queue, batch_size, stall_timeout))


def _forget_parents_spans() -> None:
    for backlog in _backlogs:
        backlog.reset()


register_at_fork(after_in_child=_forget_parents_spans)
