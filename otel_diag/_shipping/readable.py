"""Turns spans of the journal into the SDK's `ReadableSpan`s, for the console and for tests."""

from __future__ import annotations

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags, TraceState

from .._journal import records
from .._journal.spans import SpanData
from .trimming import Trimmed, TrimmedEvent, TrimmedLink, trim


class _Replayed(ReadableSpan):
    """A `ReadableSpan` that reports what trimming dropped. The SDK's own counts only what its containers dropped."""

    _trimmed: Trimmed

    @property
    def dropped_attributes(self) -> int:
        return self._trimmed.dropped_attributes

    @property
    def dropped_events(self) -> int:
        return self._trimmed.dropped_events

    @property
    def dropped_links(self) -> int:
        return self._trimmed.dropped_links


def _context(trace: bytes, span: bytes, remote: bool = False, state: str | None = None) -> SpanContext:
    return SpanContext(
        int.from_bytes(trace, "big"),
        int.from_bytes(span, "big"),
        remote,
        TraceFlags(TraceFlags.SAMPLED),
        TraceState.from_header([state] if state else []),
    )


def _frozen(attributes: records.Attributes) -> dict[str, records.Scalar | tuple[records.Scalar, ...]]:
    """The attributes with tuples for lists, as the SDK stores them."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in attributes.items()}


def _bounded(part: TrimmedEvent | TrimmedLink) -> BoundedAttributes:
    attributes = BoundedAttributes(None, part.attributes)
    attributes.dropped = part.dropped_attributes
    return attributes


def readable(span: SpanData) -> ReadableSpan:
    """The span as it would be exported, with the same trimming."""
    start = span.start
    trimmed = trim(span)
    has_remote_parent = bool(start.flags & records.REMOTE_PARENT)
    replayed = _Replayed(
        name=span.name,
        context=_context(start.trace, start.span, state=start.trace_state),
        parent=_context(start.trace, start.parent, has_remote_parent) if start.parent else None,
        resource=Resource(span.process.resource),
        attributes=_frozen(trimmed.attributes),
        events=[Event(event.name, _bounded(event), event.time) for event in trimmed.events],
        links=[Link(_context(link.trace, link.target), _bounded(link)) for link in trimmed.links],
        status=Status(StatusCode(span.status), span.message if span.status == records.ERROR else None),
        start_time=start.time,
        end_time=span.end,
        instrumentation_scope=InstrumentationScope("otel_diag", span.process.version),
    )
    replayed._trimmed = trimmed
    return replayed
