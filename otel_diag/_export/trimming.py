"""Fits a span into the user's limits, and into what a receiver takes."""

from __future__ import annotations

from typing import NamedTuple

from .. import _schema as schema
from .._journal.records import Limits
from .._journal.spans import MAX_EVENTS, EventData, SpanData
from .._values import Attributes, Value

MAX_BYTES = 3 << 20
_MAX_LINKS = 2000
_ENVELOPE = 64 << 10  # For ids, name and status.
_NO_LIMITS = Limits()


class TrimmedEvent(NamedTuple):
    time: int
    name: str
    attributes: Attributes


class Trimmed(NamedTuple):
    attributes: Attributes
    events: list[TrimmedEvent]
    links: list[tuple[bytes, bytes, Attributes]]
    dropped_attributes: int
    dropped_events: int
    dropped_links: int


def trim(span: SpanData) -> Trimmed:
    limits = span.process.limits or _NO_LIMITS
    every, room = _cut(span.attributes, limits.length), MAX_BYTES - _ENVELOPE
    attributes: Attributes = {}
    # What says that a span failed is the last to go.
    for key in sorted(
        every, key=lambda key: not key.startswith(("error.", schema.ERROR_PREFIX, schema.NODE_PREFIX, schema.KIND))
    ):
        size = _size({key: every[key]})
        if size <= room - MAX_BYTES // 4 and (limits.attributes is None or len(attributes) < limits.attributes):
            attributes[key], room = every[key], room - size
    links = []
    for link in span.links[: _MAX_LINKS if limits.links is None else min(limits.links, _MAX_LINKS)]:
        if (size := 48 + _size(link.attributes)) <= room - MAX_BYTES // 8:
            links.append((link.trace, link.target, _cut(link.attributes, limits.length)))
            room -= size
    most = MAX_EVENTS if limits.events is None else min(limits.events, MAX_EVENTS)
    events = _choose(span.events, most, room, limits.length)
    dropped_events = span.dropped_events + len(span.events) - len(events)
    return Trimmed(
        attributes, events, links, len(every) - len(attributes), dropped_events, len(span.links) - len(links)
    )


def _choose(events: list[EventData], most: int, room: int, length: int | None) -> list[TrimmedEvent]:
    """Errors first, then events from both ends in turn until one does not fit."""
    errors = [index for index, event in enumerate(events) if event.is_error]
    chosen: dict[int, TrimmedEvent] = {}
    for indices in (errors, range(len(events))):
        for turn in range(len(indices)):
            index = indices[-1 - turn // 2 if turn % 2 else turn // 2]
            if index in chosen:
                continue
            event = TrimmedEvent(events[index].time, events[index].name, _cut(events[index].attributes, length))
            size = 32 + _text_size(event.name) + _size(event.attributes)
            if len(chosen) >= most or size > room:
                break
            chosen[index], room = event, room - size
    return [chosen[index] for index in sorted(chosen)]


def _cut(attributes: Attributes, length: int | None) -> Attributes:
    def cut(value: Value) -> Value:
        if isinstance(value, list):
            return [item[:length] if isinstance(item, str) else item for item in value]
        return value[:length] if isinstance(value, str) else value

    return attributes if length is None else {key: cut(value) for key, value in attributes.items()}


def _text_size(value: object) -> int:
    return (len(value) if value.isascii() else len(value.encode())) if isinstance(value, str) else 8


def _size(attributes: Attributes) -> int:
    """No less than the encoded size."""
    return sum(
        20
        + _text_size(key)
        + (sum(12 + _text_size(item) for item in value) if type(value) is list else _text_size(value))
        for key, value in attributes.items()
    )
