"""The failures, warnings and unfinished work that single spans show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .. import _schema as schema
from .._journal.spans import EventData, SpanData
from . import old_journals
from .scanned_span import ScannedSpan, problem_level
from .span_facts import Node, text_attribute


@dataclass(eq=False, slots=True)
class Finding:
    """Something that went wrong in a span."""

    span: ScannedSpan
    time: int
    level: Literal["error", "warning"]
    kind: str  # The error code, else the rule or the type of exception.
    message: str
    error_type: str = ""
    raised_at: str | None = None
    from_worker: bool = False  # A process pool raised it as the copy of an exception in its worker.
    ended_run: bool = False
    logged_level: str | None = None  # An error that was only logged counts as a warning, but shows its own level.

    @property
    def node(self) -> Node | None:
        node_span = self.span.node
        return Node.of(node_span) if node_span else None

    @property
    def source(self) -> str | None:
        """The model's line."""
        node_span = self.span.node
        own_source = text_attribute(self.span, schema.SOURCE)
        if own_source or node_span is None:
            return own_source or None
        return text_attribute(node_span, schema.NODE_SOURCE)


def time_of(finding: Finding) -> int:
    return finding.time


def failures_in(span: ScannedSpan) -> list[Finding]:
    """The failures that began in this span, in the order in which they are numbered."""
    if not span.status or not span.get(schema.ERROR_ORIGIN):
        return []
    return [_failure(span, event) for event in span.events if event.own.get(schema.ERROR_ORIGIN)]


def _failure(span: ScannedSpan, event: EventData) -> Finding:
    own = event.own
    error_type = str(own.get(schema.EXCEPTION_TYPE, ""))
    kind = str(own.get(schema.ERROR_CODE, error_type))
    message = str(own.get(schema.EXCEPTION_MESSAGE, ""))
    failure = Finding(span, event.time, "error", kind, message, error_type)
    if schema.ERROR_RAISED_AT in own:
        failure.raised_at = str(own[schema.ERROR_RAISED_AT])
        failure.from_worker = bool(own.get(schema.ERROR_FROM_WORKER))
    else:
        stack = str(own.get(schema.EXCEPTION_STACKTRACE, ""))
        failure.raised_at = old_journals.raised_at(stack, error_type, message)
        failure.from_worker = old_journals.came_from_worker(stack)
    return failure


def warnings_in(span: ScannedSpan) -> Iterator[Finding]:
    """The span's warnings, with the errors that it only logged."""
    if _is_reported_warning(span):
        yield Finding(span, span.start.time, "warning", str(span.get(schema.RULE_ID)), str(span.get(schema.MESSAGE)))
    for event in span.events:
        if level := _warning_level(span, event):
            own = event.own
            kind = str(own.get(schema.ERROR_CODE) or own.get(schema.RULE_ID) or "")
            message = str(own.get(schema.LOG_MESSAGE, own.get(schema.MESSAGE, "")))
            yield Finding(span, event.time, "warning", kind, message, logged_level=level)


def has_warning(span: SpanData) -> bool:
    if _is_reported_warning(span):
        return True
    events = span.events
    return bool(events) and any(_warning_level(span, event) for event in events)


def unfinished_work(span: ScannedSpan) -> Finding:
    return Finding(span, span.start.time, "error", "unfinished", span.message)


def _is_reported_warning(span: SpanData) -> bool:
    """Whether this is a call whose own diagnostic came out as a warning."""
    return span.get(schema.LEVEL) == "warning" and not span.status and bool(span.get(schema.REPORTED))


def _warning_level(span: SpanData, event: EventData) -> str | None:
    level = problem_level(event)
    # An error that is logged where a failure began describes that failure, and must not be counted twice.
    return level if level == "warning" or not span.get(schema.ERROR_ORIGIN) else None
