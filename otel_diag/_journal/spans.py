"""Spans as they are read back from a journal. The `Assembler` fills them in."""

from __future__ import annotations

from collections import deque
from typing import Any

from .. import _schema as schema
from .._values import Attributes, Scalar
from . import records

# An exported span has no more events than this.
MAX_EVENTS = 10_000
_EVENTS_AT_EACH_END = MAX_EVENTS // 2


class SiteData:
    """What all calls of one function share. `parameters` are the attribute keys of its positional arguments."""

    __slots__ = ("attributes", "encoded", "name", "parameters")

    def __init__(self, name: str, attributes: Attributes, parameters: list[str]) -> None:
        self.name = name
        self.attributes = attributes
        self.parameters = parameters
        self.encoded: Any = None  # The span encoder keeps its template for this site here.

    def bind(self, arguments: list[Scalar | None]) -> Attributes:
        """The attributes for one call's arguments."""
        bound: Attributes = {}
        for key, value in zip(self.parameters, arguments):  # noqa: B905  # The keyword would double its cost.
            if value is not None:
                bound[key] = value
        return bound


class EventData:
    """An event of a span. A step is an event that has a `site`, and it is `running` until its end is read."""

    __slots__ = ("name", "own", "running", "site", "time")

    def __init__(self, time: int, name: str, own: Attributes, site: SiteData | None = None) -> None:
        self.time = time
        self.name = name
        self.own = own  # The attributes that are not the site's.
        self.site = site
        self.running = site is not None

    @property
    def attributes(self) -> Attributes:
        return self.site.attributes | self.own if self.site else self.own

    @property
    def is_error(self) -> bool:
        if self.name == schema.EXCEPTION_EVENT or schema.ERROR_TYPE in self.own:
            return True
        levels = (self.own.get(schema.LOG_LEVEL), self.own.get(schema.LEVEL))
        return "error" in levels or "critical" in levels


class SpanData:
    """A span with all its events. While it is open it has no `end`. Subclasses keep fewer events, to save memory."""

    __slots__ = (
        "_events", "death", "dropped_events", "end", "escape", "extra", "links", "message", "name", "process",
        "result", "site", "start", "status", "unfinished",
    )  # fmt: skip

    def __init__(self, start: records.Start, site: SiteData, process: records.ProcessInfo) -> None:
        self.start = start
        self.site = site
        self.process = process
        self.name = site.name if start.name is None else start.name
        self.end: int | None = None
        self.result: Scalar | None = None
        self.extra = start.attributes  # The attributes that are neither the site's, arguments nor the result.
        # Most spans have no events and no links, so no list is made for them.
        self._events: list[EventData] | None = None
        self.links: tuple[records.Link, ...] | list[records.Link] = ()
        self.status = records.UNSET
        self.message = ""
        self.dropped_events = 0
        self.escape: records.Escape | None = None
        self.unfinished = False  # True if the process ended inside the span.
        self.death: Any = None  # On an innermost unfinished span this is the `Death`, whose module builds on this one.

    @property
    def parent_id(self) -> bytes | None:
        """The id of our nearest span above, past any spans of other libraries."""
        return self.start.ancestor or self.start.parent

    @property
    def events(self) -> list[EventData]:
        return self._events or []

    @property
    def running_steps(self) -> list[EventData]:
        return [event for event in self.events if event.running]

    @property
    def own_attributes(self) -> Attributes:
        """The attributes that are not the site's."""
        start = self.start
        own = self.site.bind(start.arguments) if start.arguments else {}
        if start.node is not None:
            own[schema.NODE_ID] = start.node
        if start.flags & records.LOCAL_ROOT:
            own[schema.ERROR_COUNT] = 0
        if self.result is not None:
            own[schema.RETURN] = self.result
        if self.extra:
            own.update(self.extra)
        return own

    @property
    def attributes(self) -> Attributes:
        return self.site.attributes | self.own_attributes

    def get(self, key: str) -> Any:
        """One attribute other than an argument or the result, without gathering them all."""
        extra = self.extra
        return extra[key] if extra and key in extra else self.site.attributes.get(key)

    def update(self, attributes: Attributes) -> None:
        if self.extra is None:
            self.extra = {}
        self.extra.update(attributes)

    def add_link(self, link: records.Link) -> None:
        if isinstance(self.links, tuple):
            self.links = []
        self.links.append(link)

    def add_event(self, event: EventData) -> None:
        if self._events is None:
            self._events = []
        self._events.append(event)


class BoundedSpan(SpanData):
    """A span that keeps only the events that an export could include: the first, the last and the errors between."""

    __slots__ = ("_last_events",)

    def __init__(self, start: records.Start, site: SiteData, process: records.ProcessInfo) -> None:
        SpanData.__init__(self, start, site, process)
        self._last_events: deque[EventData] | None = None

    @property
    def events(self) -> list[EventData]:
        earlier = self._events or []
        return [*earlier, *self._last_events] if self._last_events else earlier

    def add_event(self, event: EventData) -> None:
        if self._events is None:
            self._events = []
        if len(self._events) < _EVENTS_AT_EACH_END:
            self._events.append(event)
            return
        if self._last_events is None:
            self._last_events = deque()
        self._last_events.append(event)
        if len(self._last_events) > _EVENTS_AT_EACH_END:
            middle = self._last_events.popleft()
            has_room = len(self._events) < _EVENTS_AT_EACH_END + MAX_EVENTS
            if has_room and (middle.running or middle.is_error):
                self._events.append(middle)
            else:
                self.dropped_events += 1
