"""Journalled spans as the SDK's `ReadableSpan`s: for the console and for tests."""

from __future__ import annotations

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags, TraceState

from .._journal import records as r
from .._journal.spans import SpanData
from .trimming import trim


class _Replayed(ReadableSpan):
    _dropped = (0, 0, 0)

    @property
    def dropped_attributes(self) -> int:
        return self._dropped[0]

    @property
    def dropped_events(self) -> int:
        return self._dropped[1]

    @property
    def dropped_links(self) -> int:
        return self._dropped[2]


def _context(trace: bytes, span: bytes, remote: bool = False, state: str | None = None) -> SpanContext:
    return SpanContext(
        int.from_bytes(trace, "big"),
        int.from_bytes(span, "big"),
        remote,
        TraceFlags(TraceFlags.SAMPLED),
        TraceState.from_header([state] if state else []),
    )


def _frozen(attributes: r.Attributes) -> dict[str, r.Scalar | tuple[r.Scalar, ...]]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in attributes.items()}


def readable(span: SpanData) -> ReadableSpan:
    start, trimmed = span.start, trim(span)
    replayed = _Replayed(
        name=span.name,
        context=_context(start.trace, start.span, state=start.trace_state),
        parent=_context(start.trace, start.parent, bool(start.flags & r.REMOTE_PARENT)) if start.parent else None,
        resource=Resource(span.process.resource),
        attributes=_frozen(trimmed.attributes),
        events=[Event(event.name, BoundedAttributes(None, event.attributes), event.time) for event in trimmed.events],
        links=[
            Link(_context(trace, target), BoundedAttributes(None, attributes))
            for trace, target, attributes in trimmed.links
        ],
        status=Status(StatusCode(span.status), span.message if span.status == r.ERROR else None),
        start_time=start.time,
        end_time=span.end,
        instrumentation_scope=InstrumentationScope("otel_diag", span.process.version),
    )
    replayed._dropped = trimmed.dropped_attributes, trimmed.dropped_events, trimmed.dropped_links
    return replayed
