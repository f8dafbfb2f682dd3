"""OTLP's protobuf encoding, written directly from per-callsite templates.

The official encoder costs more than all the rest of tracing together. A property test holds this one to its output.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache

from .._journal import records as r
from .._journal.spans import MAX_EVENTS, SiteData, SpanData
from .._values import Attributes, Value
from .trimming import MAX_BYTES, trim

_TIMES = struct.Struct("<BBBQBQ").pack  # Kind, start and end.
_EVENT_TIME = struct.Struct("<BQ").pack
_DOUBLE = struct.Struct("<Bd").pack
_TABULATED = 1024
_VARINTS = [bytes([n] if n < 0x80 else [n & 0x7F | 0x80, n >> 7]) for n in range(_TABULATED)]
_LOCAL_PARENT, _REMOTE_PARENT = b"\x85\x01\x00\x01\x00\x00", b"\x85\x01\x00\x03\x00\x00"
_LINK_FLAGS = b"\x35\x00\x01\x00\x00"
# The tag of the `attributes` field in each message that has one.
_OF_SPAN, _OF_EVENT, _OF_LINK, _OF_RESOURCE = b"\x4a", b"\x1a", b"\x22", b"\x0a"


def _varint(number: int) -> bytes:
    if number < _TABULATED:
        return _VARINTS[number]
    return (number & 0x7F | 0x80).to_bytes(1, "little") + _varint(number >> 7)


def _field(tag: bytes, content: bytes) -> bytes:
    size = len(content)
    return tag + (_VARINTS[size] if size < _TABULATED else _varint(size)) + content


def _any_value(value: Value) -> bytes:
    if type(value) is str:
        return _field(b"\x0a", value.encode())
    if type(value) is int:
        return b"\x18" + _varint(value & 0xFFFF_FFFF_FFFF_FFFF)
    if type(value) is float:
        return _DOUBLE(0x21, value)
    if type(value) is list:
        return _field(b"\x2a", b"".join([_field(b"\x0a", _any_value(item)) for item in value]))
    return b"\x10\x01" if value else b"\x10\x00"


@lru_cache(maxsize=8192)
def _head(tag: bytes, key: str, size: int) -> bytes:
    """All of an attribute that comes before its value of `size` bytes."""
    opening = _field(b"\x0a", key.encode()) + b"\x12" + _varint(size)
    return tag + _varint(len(opening) + size) + opening


@lru_cache(maxsize=4096)
def _name(tag: bytes, name: str) -> bytes:
    return _field(tag, name.encode())


def _attributes(tag: bytes, attributes: Attributes) -> bytes:
    parts: list[bytes] = []
    for key, value in attributes.items():
        content = _any_value(value)
        parts.append(_head(tag, key, len(content)))
        parts.append(content)
    return b"".join(parts)


def _with_site(tag: bytes, site: SiteData | None, own: Attributes) -> bytes:
    if site is None:
        return _attributes(tag, own)
    if not site.attributes.keys().isdisjoint(own):
        return _attributes(tag, site.attributes | own)
    if site.encoded is None:
        site.encoded = {each: _attributes(each, site.attributes) for each in (_OF_SPAN, _OF_EVENT)}
    template: bytes = site.encoded[tag]
    return template + _attributes(tag, own)


def _event(time: int, name: str, attributes: bytes) -> bytes:
    return _field(b"\x5a", _EVENT_TIME(0x09, time) + _name(b"\x12", name) + attributes)


def _link(trace: bytes, target: bytes, attributes: Attributes) -> bytes:
    return _field(b"\x6a", b"\x0a\x10" + trace + b"\x12\x08" + target + _attributes(_OF_LINK, attributes) + _LINK_FLAGS)


def _whole_content(span: SpanData) -> bytes | None:
    """Attributes, events and links, if all of them fit."""
    events = span.events
    if span.process.limits or span.dropped_events or len(events) > MAX_EVENTS or len(span.links) > 100:
        return None
    content = _with_site(_OF_SPAN, span.site, span.own_attributes)
    if events:
        content += b"".join([_event(e.time, e.name, _with_site(_OF_EVENT, e.site, e.own)) for e in events])
    for link in span.links:
        content += _link(link.trace, link.target, link.attributes)
    # Well short of the limit, so that `trim`, which overestimates sizes, would have kept it all too.
    return content if len(content) <= MAX_BYTES // 5 else None


def _trimmed_content(span: SpanData) -> bytes:
    trimmed = trim(span)
    dropped = (trimmed.dropped_attributes, trimmed.dropped_events, trimmed.dropped_links)
    return b"".join(
        [
            _attributes(_OF_SPAN, trimmed.attributes),
            *(_event(time, name, _attributes(_OF_EVENT, attributes)) for time, name, attributes in trimmed.events),
            *(_link(*link) for link in trimmed.links),
            *(tag + _varint(min(n, 0xFFFF_FFFF)) for tag, n in zip((b"\x50", b"\x60", b"\x70"), dropped, strict=True)),
        ]
    )


def encode_span(span: SpanData) -> bytes:
    """One item of `ScopeSpans.spans`."""
    start = span.start
    status = b"\x7a\x00"
    if span.status:
        message = _field(b"\x12", span.message.encode()) if span.status == r.ERROR else b""
        status = _field(b"\x7a", message + b"\x18" + _VARINTS[span.status])
    parts = [
        b"\x0a\x10", start.trace, b"\x12\x08", start.span,
        _field(b"\x1a", start.trace_state.encode()) if start.trace_state else b"",
        b"\x22\x08" + start.parent if start.parent else b"",
        _name(b"\x2a", span.name),
        _TIMES(0x30, 1, 0x39, start.time, 0x41, span.end),
        _whole_content(span) or _trimmed_content(span),
        status,
        _REMOTE_PARENT if start.parent and start.flags & r.REMOTE_PARENT else _LOCAL_PARENT,
    ]  # fmt: skip
    return _field(b"\x12", b"".join(parts))


def encode_request(process: r.ProcessInfo, spans: Sequence[bytes]) -> bytes:
    scope = _field(b"\x0a", _field(b"\x0a", b"otel_diag") + _field(b"\x12", process.version.encode()))
    resource = _field(b"\x0a", _attributes(_OF_RESOURCE, process.resource))
    return _field(b"\x0a", resource + _field(b"\x12", scope + b"".join(spans)))
