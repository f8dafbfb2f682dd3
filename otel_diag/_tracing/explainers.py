"""Lets integrations look at an exception that has left no span of theirs, such as one from a model being run."""

from __future__ import annotations

from collections.abc import Callable

from .._guard import log_internal_error, recording_suppressed

registered: list[Callable[[Exception], None]] = []


def explain(error: BaseException, is_recorded: Callable[[], bool]) -> None:
    """Asks each in turn, until one has recorded the exception in the current span."""
    token = recording_suppressed.set(False)
    try:
        for explainer in list(registered):
            if isinstance(error, Exception) and not isinstance(error, MemoryError) and not is_recorded():
                try:
                    explainer(error)
                except Exception:
                    log_internal_error("explaining an uncaught exception")
    finally:
        recording_suppressed.reset(token)
