"""Lets integrations look at an exception that has left no span of theirs, such as one from a model being run."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING

from .._base.guard import log_internal_error, recording_suppressed
from .._record.context import set_current_span

if TYPE_CHECKING:
    from .._record.failure_tracker import Failure
    from .._record.span import Span

registered: list[Callable[[Exception], None]] = []
# Is told of the exception that ends the process, once that has been recorded.
on_fatal_failure: Callable[[BaseException, Failure], None] | None = None


def explain(error: BaseException, span: Span) -> None:
    """Asks each in turn, until one has recorded the exception inside this span."""
    if registered and isinstance(error, Exception) and not isinstance(error, MemoryError):
        copy_context().run(_ask_each, error, span)


def _ask_each(error: Exception, span: Span) -> None:
    from .._record.failures import recorded_failure

    recording_suppressed.set(False)
    set_current_span(span)
    for explainer in list(registered):
        if recorded_failure(error, span):
            return
        try:
            explainer(error)
        except Exception:
            log_internal_error("explaining an uncaught exception")
