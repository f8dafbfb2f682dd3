"""Writes spans in OTLP's protobuf encoding, by hand and from a template for each callsite.

The official encoder costs more than all the rest of tracing together. A property test holds this one to its output.

In protobuf, a message is a row of fields. Each is a tag, which gives the field's number and wire type, and then a
value. Text, bytes and inner messages have their length in between. A list is one field for each item.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache

from .._journal import records
from .._journal.spans import MAX_EVENTS, SiteData, SpanData
from .._values import Attributes, Scalar, Value
from .._values.lists import capped
from .._values.text import MAX_VALUE_SIZE
from .trimming import MAX_BYTES, TrimmedEvent, trim

# A span within these limits is encoded without a call of `trim`. They are well short of the real ones, so that `trim`,
# which overestimates sizes, would have kept everything too.
_MAX_UNTRIMMED_BYTES = MAX_BYTES // 5
_MAX_UNTRIMMED_LINKS = 100
_LIST_THAT_ALWAYS_FITS = MAX_VALUE_SIZE // 8  # No byte of ours becomes this many in JSON.

_UINT32_MAX = 0xFFFF_FFFF
_UINT64_MAX = 0xFFFF_FFFF_FFFF_FFFF

# A varint has seven bits of a number in each byte, lowest first, and the top bit set in every byte but the last.
# Those of small numbers are looked up.
_SMALL_NUMBERS = 1024
_VARINTS = [bytes([n] if n < 0x80 else [n & 0x7F | 0x80, n >> 7]) for n in range(_SMALL_NUMBERS)]

# These are protobuf's wire types.
_VARINT = 0
_FIXED64 = 1
_SIZED = 2
_FIXED32 = 5


def _tag(field_number: int, wire_type: int = _SIZED) -> bytes:
    return _VARINTS[field_number << 3 | wire_type]


# These are the tags of OTLP's fields, each named for its message and field. Where the length or the value that follows
# is always the same, it is included.
_REQUEST_RESOURCE_SPANS = _tag(1)
_RESOURCE_SPANS_RESOURCE = _tag(1)
_RESOURCE_SPANS_SCOPE_SPANS = _tag(2)
_RESOURCE_ATTRIBUTES = _tag(1)
_SCOPE_SPANS_SCOPE = _tag(1)
_SCOPE_SPANS_SPANS = _tag(2)
_SCOPE_NAME = _tag(1)
_SCOPE_VERSION = _tag(2)

_SPAN_TRACE_ID = _tag(1) + _VARINTS[16]
_SPAN_SPAN_ID = _tag(2) + _VARINTS[8]
_SPAN_TRACE_STATE = _tag(3)
_SPAN_PARENT_ID = _tag(4) + _VARINTS[8]
_SPAN_NAME = _tag(5)
_SPAN_KIND_INTERNAL = _tag(6, _VARINT) + _VARINTS[1]
_SPAN_START = _tag(7, _FIXED64)
_SPAN_END = _tag(8, _FIXED64)
_SPAN_ATTRIBUTES = _tag(9)
_SPAN_DROPPED_ATTRIBUTES = _tag(10, _VARINT)
_SPAN_EVENTS = _tag(11)
_SPAN_DROPPED_EVENTS = _tag(12, _VARINT)
_SPAN_LINKS = _tag(13)
_SPAN_DROPPED_LINKS = _tag(14, _VARINT)
_SPAN_STATUS = _tag(15)
_SPAN_STATUS_UNSET = _SPAN_STATUS + _VARINTS[0]
# In flags, 0x100 says that we know whether the parent or the target is remote, and 0x200 that it is.
_SPAN_FLAGS_LOCAL_PARENT = _tag(16, _FIXED32) + struct.pack("<I", 0x100)
_SPAN_FLAGS_REMOTE_PARENT = _tag(16, _FIXED32) + struct.pack("<I", 0x100 | 0x200)

_EVENT_TIME = _tag(1, _FIXED64)
_EVENT_NAME = _tag(2)
_EVENT_ATTRIBUTES = _tag(3)
_EVENT_DROPPED_ATTRIBUTES = _tag(4, _VARINT)

_LINK_TRACE_ID = _tag(1) + _VARINTS[16]
_LINK_SPAN_ID = _tag(2) + _VARINTS[8]
_LINK_ATTRIBUTES = _tag(4)
_LINK_DROPPED_ATTRIBUTES = _tag(5, _VARINT)
_LINK_FLAGS_LOCAL = _tag(6, _FIXED32) + struct.pack("<I", 0x100)

_STATUS_MESSAGE = _tag(2)
_STATUS_CODE = _tag(3, _VARINT)

_ATTRIBUTE_KEY = _tag(1)
_ATTRIBUTE_VALUE = _tag(2)
_VALUE_STRING = _tag(1)
_VALUE_FALSE = _tag(2, _VARINT) + _VARINTS[0]
_VALUE_TRUE = _tag(2, _VARINT) + _VARINTS[1]
_VALUE_INT = _tag(3, _VARINT)
_VALUE_DOUBLE = _tag(4, _FIXED64)
_VALUE_ARRAY = _tag(5)
_ARRAY_VALUES = _tag(1)

# Each of these takes tags and their values in turn.
_pack_double = struct.Struct("<cd").pack
_pack_time = struct.Struct("<cQ").pack
_pack_two_times = struct.Struct("<cQcQ").pack


def _varint(number: int) -> bytes:
    if number < _SMALL_NUMBERS:
        return _VARINTS[number]
    return (number & 0x7F | 0x80).to_bytes(1, "little") + _varint(number >> 7)


def _field(tag: bytes, content: bytes) -> bytes:
    """A field that has a length."""
    size = len(content)
    return tag + (_VARINTS[size] if size < _SMALL_NUMBERS else _varint(size)) + content


def _any_value(value: Value) -> bytes:
    """The content of an `AnyValue` message."""
    if type(value) is str:
        return _field(_VALUE_STRING, value.encode())
    if type(value) is int:
        return _VALUE_INT + _varint(value & _UINT64_MAX)  # A negative number is sent as its two's complement.
    if type(value) is float:
        return _pack_double(_VALUE_DOUBLE, value)
    if type(value) is list:
        content = _array(value)
        return _field(_VALUE_ARRAY, content if len(content) <= _LIST_THAT_ALWAYS_FITS else _array(capped(value)))
    return _VALUE_TRUE if value else _VALUE_FALSE


def _array(items: list[Scalar]) -> bytes:
    return b"".join([_field(_ARRAY_VALUES, _any_value(item)) for item in items])


@lru_cache(maxsize=8192)
def _attribute_head(tag: bytes, key: str, size: int) -> bytes:
    """All of an attribute that comes before its value of `size` bytes."""
    opening = _field(_ATTRIBUTE_KEY, key.encode()) + _ATTRIBUTE_VALUE + _varint(size)
    return tag + _varint(len(opening) + size) + opening


@lru_cache(maxsize=4096)
def _name(tag: bytes, name: str) -> bytes:
    return _field(tag, name.encode())


def _attributes(tag: bytes, attributes: Attributes) -> bytes:
    parts: list[bytes] = []
    for key, value in attributes.items():
        content = _any_value(value)
        parts.append(_attribute_head(tag, key, len(content)))
        parts.append(content)
    return b"".join(parts)


def _attributes_with_site(tag: bytes, site: SiteData | None, own: Attributes) -> bytes:
    """The attributes of a span or an event, after those of its callsite, which are encoded only once."""
    if site is None:
        return _attributes(tag, own)
    if not site.attributes.keys().isdisjoint(own):
        return _attributes(tag, site.attributes | own)  # With the template, a key would appear twice.
    if site.encoded is None:
        site.encoded = {each: _attributes(each, site.attributes) for each in (_SPAN_ATTRIBUTES, _EVENT_ATTRIBUTES)}
    template: bytes = site.encoded[tag]
    return template + _attributes(tag, own)


def _event(time: int, name: str, attributes: bytes) -> bytes:
    return _field(_SPAN_EVENTS, _pack_time(_EVENT_TIME, time) + _name(_EVENT_NAME, name) + attributes)


def _link(trace: bytes, target: bytes, attributes: Attributes, dropped_attributes: int = 0) -> bytes:
    ids = _LINK_TRACE_ID + trace + _LINK_SPAN_ID + target
    dropped = _LINK_DROPPED_ATTRIBUTES + _varint(dropped_attributes) if dropped_attributes else b""
    return _field(_SPAN_LINKS, ids + _attributes(_LINK_ATTRIBUTES, attributes) + dropped + _LINK_FLAGS_LOCAL)


def _trimmed_event(event: TrimmedEvent) -> bytes:
    dropped = _EVENT_DROPPED_ATTRIBUTES + _varint(event.dropped_attributes) if event.dropped_attributes else b""
    return _event(event.time, event.name, _attributes(_EVENT_ATTRIBUTES, event.attributes) + dropped)


def _whole_content(span: SpanData) -> bytes | None:
    """A span's attributes, events and links, or None if they may need trimming."""
    events = span.events
    if span.process.limits or span.dropped_events or len(events) > MAX_EVENTS or len(span.links) > _MAX_UNTRIMMED_LINKS:
        return None
    content = _attributes_with_site(_SPAN_ATTRIBUTES, span.site, span.own_attributes)
    if events:
        encoded_events = [
            _event(event.time, event.name, _attributes_with_site(_EVENT_ATTRIBUTES, event.site, event.own))
            for event in events
        ]
        content += b"".join(encoded_events)
    for link in span.links:
        content += _link(link.trace, link.target, link.attributes)
    return content if len(content) <= _MAX_UNTRIMMED_BYTES else None


def _trimmed_content(span: SpanData) -> bytes:
    """The attributes, events and links that fit, and the counts of those that do not."""
    trimmed = trim(span)
    parts = [
        _attributes(_SPAN_ATTRIBUTES, trimmed.attributes),
        *map(_trimmed_event, trimmed.events),
        *(_link(*link) for link in trimmed.links),
        _SPAN_DROPPED_ATTRIBUTES + _varint(min(trimmed.dropped_attributes, _UINT32_MAX)),
        _SPAN_DROPPED_EVENTS + _varint(min(trimmed.dropped_events, _UINT32_MAX)),
        _SPAN_DROPPED_LINKS + _varint(min(trimmed.dropped_links, _UINT32_MAX)),
    ]
    return b"".join(parts)


def encode_span(span: SpanData) -> bytes:
    """One item of `ScopeSpans.spans`."""
    start = span.start
    status = _SPAN_STATUS_UNSET
    if span.status:
        message = _field(_STATUS_MESSAGE, span.message.encode()) if span.status == records.ERROR else b""
        status = _field(_SPAN_STATUS, message + _STATUS_CODE + _VARINTS[span.status])
    has_remote_parent = start.parent and start.flags & records.REMOTE_PARENT
    parts = [
        _SPAN_TRACE_ID,
        start.trace,
        _SPAN_SPAN_ID,
        start.span,
        _field(_SPAN_TRACE_STATE, start.trace_state.encode()) if start.trace_state else b"",
        _SPAN_PARENT_ID + start.parent if start.parent else b"",
        _name(_SPAN_NAME, span.name),
        _SPAN_KIND_INTERNAL,
        _pack_two_times(_SPAN_START, start.time, _SPAN_END, span.end),
        _whole_content(span) or _trimmed_content(span),
        status,
        _SPAN_FLAGS_REMOTE_PARENT if has_remote_parent else _SPAN_FLAGS_LOCAL_PARENT,
    ]
    return _field(_SCOPE_SPANS_SPANS, b"".join(parts))


def encode_request(process: records.ProcessInfo, spans: Sequence[bytes]) -> bytes:
    """An `ExportTraceServiceRequest` with spans of one process, each as `encode_span` gives it."""
    resource = _attributes(_RESOURCE_ATTRIBUTES, process.resource)
    scope = _field(_SCOPE_NAME, b"otel_diag") + _field(_SCOPE_VERSION, process.version.encode())
    scope_spans = _field(_SCOPE_SPANS_SCOPE, scope) + b"".join(spans)
    resource_spans = _field(_RESOURCE_SPANS_RESOURCE, resource) + _field(_RESOURCE_SPANS_SCOPE_SPANS, scope_spans)
    return _field(_REQUEST_RESOURCE_SPANS, resource_spans)
