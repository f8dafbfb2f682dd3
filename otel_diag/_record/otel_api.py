"""The `Span` interface that other libraries find in OpenTelemetry's context."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._base.guard import log_internal_error
from .._journal import records
from .._values import HIDDEN, Attributes
from .._values.printing import printed
from .._values.static import full_name
from .._values.text import label
from .base_span import BaseSpan
from .explanation import Known, exception_attributes

if TYPE_CHECKING:
    from opentelemetry import trace

_MAX_LIST_ITEMS = 128


def span_context(trace_id: bytes, span_id: bytes, flags: int, state: str | None, is_remote: bool) -> trace.SpanContext:
    from opentelemetry import trace

    return trace.SpanContext(
        int.from_bytes(trace_id, "big"),
        int.from_bytes(span_id, "big"),
        is_remote,
        trace.TraceFlags(records.flags_to_w3c(flags)),
        trace.TraceState.from_header([state] if state else []),
    )


def _while_open(method: Callable[..., None]) -> Callable[..., None]:
    """Makes a method do nothing once its span has ended, and never raise into the library that calls it."""

    def guarded(span: BaseSpan, *args: Any, **kwargs: Any) -> None:
        try:
            if span.is_open:
                method(span, *args, **kwargs)
        except Exception:
            log_internal_error("recording for another library")

    return guarded


class ApiSpan(BaseSpan):
    """The methods that another library finds on `trace.get_current_span()` in standalone mode."""

    _span_context: trace.SpanContext | None = None

    def get_span_context(self) -> trace.SpanContext:
        if self._span_context is None:
            self._span_context = span_context(self.trace_id, self.span_id, self.flags, self.trace_state, self.is_remote)
        return self._span_context

    def is_recording(self) -> bool:
        return self.is_open

    def end(self, end_time: int | None = None) -> None:
        """Does nothing, because only the call or block that began the span ends it."""

    def __enter__(self) -> ApiSpan:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @_while_open
    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self.set(self._captured(attributes))

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    @_while_open
    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None, timestamp: int | None = None) -> None:
        self.event(self.recorder.capture.name(name), self._captured(attributes), int(timestamp or time.time_ns()))

    @_while_open
    def add_link(self, context: trace.SpanContext, attributes: Mapping[str, Any] | None = None) -> None:
        if context.is_valid:
            trace_id = context.trace_id.to_bytes(16, "big")
            span_id = context.span_id.to_bytes(8, "big")
            self.link(trace_id, span_id, self._captured(attributes))

    @_while_open
    def update_name(self, name: str) -> None:
        self.write((records.RENAME, self.span_id, self.recorder.capture.name(name)))

    @_while_open
    def set_status(self, status: trace.Status | trace.StatusCode, description: str | None = None) -> None:
        from opentelemetry import trace

        if isinstance(status, trace.Status):
            description = status.description
            status = status.status_code
        if not self.has_failed:
            self.write((records.STATUS, self.span_id, status.value, self.recorder.capture.message(description or "")))

    @_while_open
    def record_exception(
        self,
        exception: BaseException,
        attributes: Mapping[str, Any] | None = None,
        timestamp: int | None = None,
        escaped: bool = False,
    ) -> None:
        error_type = label(full_name(type(exception)))
        described = exception_attributes(self.recorder.capture, exception, error_type, printed(exception), Known())
        described |= self._captured(attributes)
        self.event(schema.EXCEPTION_EVENT, described, int(timestamp or time.time_ns()))

    def _captured(self, given: Mapping[str, Any] | None) -> Attributes:
        """Another library's attributes under our limits and redaction. A list of one type stays a list."""
        capture = self.recorder.capture
        attributes: Attributes = {}
        for key, value in (given or {}).items():
            items = value[:_MAX_LIST_ITEMS] if type(value) in (list, tuple) else ()
            if capture.redactor.hides(key, value):
                attributes[label(key)] = HIDDEN
            elif len({type(item) for item in items}) == 1:
                attributes[label(key)] = [capture.value(item) for item in items]
            else:
                attributes[label(key)] = capture.value(value)
        return attributes
