"""Fits a span into the user's limits, and into what a receiver takes."""

from __future__ import annotations

from typing import NamedTuple

from .. import _schema as schema
from .._journal.records import Limits
from .._journal.spans import MAX_EVENTS, EventData, SpanData
from .._values import Attributes, Value
from .._values.lists import with_lists_capped

MAX_BYTES = 3 << 20  # This is the most for one span. A gRPC receiver takes 4 MiB by default.
_MAX_LINKS = 2000
_NO_LIMITS = Limits()

# A span's room goes first to its ids, name and status, then to attributes, then to links and last to events.
_ROOM_FOR_FIXED_FIELDS = 64 << 10
_ROOM_KEPT_FROM_ATTRIBUTES = MAX_BYTES // 4
_ROOM_KEPT_FROM_LINKS = MAX_BYTES // 8

# These are generous estimates of the bytes that the encoding adds to each thing.
_ATTRIBUTE_OVERHEAD = 20
_LIST_ITEM_OVERHEAD = 12
_EVENT_OVERHEAD = 32
_LINK_OVERHEAD = 48
_NUMBER_BYTES = 8

# Attributes that say what a span is, and that it failed, are the last to go.
_ESSENTIAL_PREFIXES = ("error.", "exception.", schema.ERROR_PREFIX, schema.NODE_PREFIX, schema.KIND)


class TrimmedEvent(NamedTuple):
    """An event that is kept, with its values cut to the limit."""

    time: int
    name: str
    attributes: Attributes
    dropped_attributes: int


class TrimmedLink(NamedTuple):
    """A link that is kept, with its values cut to the limit."""

    trace: bytes
    target: bytes
    attributes: Attributes
    dropped_attributes: int


class Trimmed(NamedTuple):
    """What is kept of a span, and how much is not."""

    attributes: Attributes
    events: list[TrimmedEvent]
    links: list[TrimmedLink]
    dropped_attributes: int
    dropped_events: int
    dropped_links: int


def trim(span: SpanData) -> Trimmed:
    """Chooses what to export of a span. The span itself is not changed."""
    limits = span.process.limits or _NO_LIMITS
    room = MAX_BYTES - _ROOM_FOR_FIXED_FIELDS

    all_attributes = _cut_values(span.attributes, limits.length)
    attributes: Attributes = {}
    for key in _essential_first(all_attributes):
        size = _size({key: all_attributes[key]})
        is_within_count = limits.attributes is None or len(attributes) < limits.attributes
        if is_within_count and size <= room - _ROOM_KEPT_FROM_ATTRIBUTES:
            attributes[key] = all_attributes[key]
            room -= size

    max_links = _MAX_LINKS if limits.links is None else min(limits.links, _MAX_LINKS)
    links = []
    for link in span.links[:max_links]:
        size = _LINK_OVERHEAD + _size(link.attributes)
        if size <= room - _ROOM_KEPT_FROM_LINKS:
            kept = _within(link.attributes, limits.link_attributes, limits.length)
            links.append(TrimmedLink(link.trace, link.target, kept, len(link.attributes) - len(kept)))
            room -= size

    max_events = MAX_EVENTS if limits.events is None else min(limits.events, MAX_EVENTS)
    events = _choose_events(span.events, max_events, room, limits)
    return Trimmed(
        attributes,
        events,
        links,
        dropped_attributes=len(all_attributes) - len(attributes),
        dropped_events=span.dropped_events + len(span.events) - len(events),
        dropped_links=len(span.links) - len(links),
    )


def _choose_events(events: list[EventData], max_events: int, room: int, limits: Limits) -> list[TrimmedEvent]:
    """Takes the errors and then the other events, each from both ends in turn until one does not fit."""
    errors = [index for index, event in enumerate(events) if event.is_error]
    chosen: dict[int, TrimmedEvent] = {}
    for candidates in (errors, range(len(events))):
        for turn in range(len(candidates)):
            distance_from_end = turn // 2
            index = candidates[distance_from_end] if turn % 2 == 0 else candidates[-1 - distance_from_end]
            if index in chosen:
                continue
            event = events[index]
            kept = _within(event.attributes, limits.event_attributes, limits.length)
            trimmed = TrimmedEvent(event.time, event.name, kept, len(event.attributes) - len(kept))
            size = _EVENT_OVERHEAD + _scalar_size(trimmed.name) + _size(trimmed.attributes)
            if len(chosen) >= max_events or size > room:
                break
            chosen[index] = trimmed
            room -= size
    return [chosen[index] for index in sorted(chosen)]


def _essential_first(attributes: Attributes) -> list[str]:
    return sorted(attributes, key=lambda key: not key.startswith(_ESSENTIAL_PREFIXES))


def _within(attributes: Attributes, count: int | None, length: int | None) -> Attributes:
    """The attributes of an event or a link, within the limits on their number and on the length of a value."""
    if count is not None and len(attributes) > count:
        attributes = {key: attributes[key] for key in _essential_first(attributes)[:count]}
    return _cut_values(attributes, length)


def _cut_values(attributes: Attributes, length: int | None) -> Attributes:
    """The attributes with each text cut to `length` characters, if there is such a limit, and each list capped."""

    def cut(value: Value) -> Value:
        if isinstance(value, list):
            return [item[:length] if isinstance(item, str) else item for item in value]
        return value[:length] if isinstance(value, str) else value

    if length is not None:
        attributes = {key: cut(value) for key, value in attributes.items()}
    return with_lists_capped(attributes)


def _scalar_size(value: object) -> int:
    if not isinstance(value, str):
        return _NUMBER_BYTES
    return len(value) if value.isascii() else len(value.encode())


def _size(attributes: Attributes) -> int:
    """An estimate that is never less than the encoded size."""
    total = 0
    for key, value in attributes.items():
        total += _ATTRIBUTE_OVERHEAD + _scalar_size(key)
        if type(value) is list:
            total += sum(_LIST_ITEM_OVERHEAD + _scalar_size(item) for item in value)
        else:
            total += _scalar_size(value)
    return total
