"""Our place in OpenTelemetry's context, and the `Span` interface that other libraries find there."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace

from .._guard import fault
from .._journal import records as r
from .._values import HIDDEN, Attributes
from .._values.stacks import stack_trace
from .._values.static import full_name
from .._values.text import STACK_TRACE_BYTES, label

if TYPE_CHECKING:
    from .span import Span

Context = context.Context
SPAN_KEY: str = next(iter(trace.set_span_in_context(trace.INVALID_SPAN, Context())))

# The variable itself is quicker than attach and detach, and putting back an old value cannot fail or log.
_variable = getattr(getattr(context, "_RUNTIME_CONTEXT", None), "_current_context", None)
get_context: Callable[[], Context] = _variable.get if _variable else context.get_current
set_context: Callable[[Context], object] = _variable.set if _variable else context.attach


def span_context(trace_id: bytes, span_id: bytes, flags: int, state: str | None, remote: bool) -> trace.SpanContext:
    return trace.SpanContext(
        int.from_bytes(trace_id, "big"),
        int.from_bytes(span_id, "big"),
        remote,
        trace.TraceFlags(flags & r.SAMPLED),
        trace.TraceState.from_header([state] if state else []),
    )


def _guarded(method: Callable[..., None]) -> Callable[..., None]:
    def guarded(span: Span, *args: Any, **kwargs: Any) -> None:
        try:
            if span.open:
                method(span, *args, **kwargs)
        except Exception:
            fault("recording for another library")

    return guarded


def _attributes(span: Span, given: Mapping[str, Any] | None) -> Attributes:
    capture, found = span.session.capture, Attributes()
    for key, value in (given or {}).items():
        if capture.redactor.is_secret(key):
            found[label(key)] = HIDDEN
        elif type(value) in (list, tuple) and len({type(item) for item in value[:128]}) == 1:
            found[label(key)] = [capture.value(item) for item in value[:128]]
        else:
            found[label(key)] = capture.value(value)
    return found


@trace.Span.register
class ApiSpan:
    """What `trace.get_current_span()` offers in standalone mode."""

    api_context: trace.SpanContext | None = None

    def get_span_context(self: Span) -> trace.SpanContext:  # type: ignore[misc]
        if self.api_context is None:
            self.api_context = span_context(self.trace_id, self.span_id, self.flags, self.trace_state, self.is_remote)
        return self.api_context

    def is_recording(self: Span) -> bool:  # type: ignore[misc]
        return self.open

    def end(self, end_time: int | None = None) -> None:
        """Only the call or block that began the span ends it."""

    def __enter__(self) -> ApiSpan:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @_guarded
    def set_attributes(self: Span, attributes: Mapping[str, Any]) -> None:
        self.set(_attributes(self, attributes))

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    @_guarded
    def add_event(
        self: Span, name: str, attributes: Mapping[str, Any] | None = None, timestamp: int | None = None
    ) -> None:
        self.event(label(name), _attributes(self, attributes), int(timestamp or time.time_ns()))

    @_guarded
    def add_link(self: Span, context: trace.SpanContext, attributes: Mapping[str, Any] | None = None) -> None:
        if context.is_valid:
            target = context.trace_id.to_bytes(16, "big"), context.span_id.to_bytes(8, "big")
            self.link(*target, _attributes(self, attributes))

    @_guarded
    def update_name(self: Span, name: str) -> None:
        self.write((r.RENAME, self.span_id, label(name)))

    @_guarded
    def set_status(self: Span, status: trace.Status | trace.StatusCode, description: str | None = None) -> None:
        if isinstance(status, trace.Status):
            description, status = status.description, status.status_code
        if not self.failed:
            self.write((r.STATUS, self.span_id, status.value, self.session.capture.message(description or "")))

    @_guarded
    def record_exception(
        self: Span,
        exception: BaseException,
        attributes: Mapping[str, Any] | None = None,
        timestamp: int | None = None,
        escaped: bool = False,
    ) -> None:
        kind, message = label(full_name(type(exception))), self.session.capture.message(exception)
        found = exception_attributes(self, exception, kind, message) | _attributes(self, attributes)
        self.event("exception", found, int(timestamp or time.time_ns()))


def exception_attributes(span: Span, error: BaseException | None, kind: str, message: str) -> Attributes:
    stack = stack_trace(error, f"{kind}: {message}")
    return {
        "exception.type": kind,
        "exception.message": message,
        "exception.stacktrace": span.session.capture.tail(stack, STACK_TRACE_BYTES),
    }
