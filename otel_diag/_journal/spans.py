"""Puts records back together as spans."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _schema as schema
from .._values import Attributes, Scalar
from . import records as r
from .folders import Death

MAX_EVENTS = 10_000


class SiteData:
    __slots__ = ("attributes", "encoded", "name", "parameters")

    def __init__(self, name: str, attributes: Attributes, parameters: list[str]) -> None:
        self.name, self.attributes, self.parameters = name, attributes, parameters
        self.encoded: Any = None  # The encoder's template.

    def bind(self, arguments: list[Scalar | None]) -> Attributes:
        found: Attributes = {}
        for key, value in zip(self.parameters, arguments):  # noqa: B905  # The keyword would double its cost.
            if value is not None:
                found[key] = value
        return found


_LOST_SITE = SiteData("(name lost)", {}, [])


class EventData:
    """A step has a `site`, and is `running` until its end is read."""

    __slots__ = ("name", "own", "running", "site", "time")

    def __init__(self, time: int, name: str, own: Attributes, site: SiteData | None = None) -> None:
        self.time, self.name, self.own, self.site = time, name, own, site
        self.running = site is not None

    @property
    def attributes(self) -> Attributes:
        return self.site.attributes | self.own if self.site else self.own

    @property
    def is_error(self) -> bool:
        own = self.own
        levels = own.get(schema.LOG_LEVEL), own.get(schema.LEVEL)
        return self.name == "exception" or schema.ERROR_TYPE in own or "error" in levels or "critical" in levels


class _BoundedEvents:
    """Holds the first, the last and the errors between them: all that an exported span can keep."""

    def __init__(self, events: list[EventData]) -> None:
        half = len(events) // 2
        self.first, self.last = events[:half], deque(events[half:])
        self.errors: list[EventData] = []

    def add(self, event: EventData) -> bool:
        """False if another event had to go."""
        self.last.append(event)
        middle = self.last.popleft()
        kept = (middle.running or middle.is_error) and len(self.errors) < MAX_EVENTS
        if kept:
            self.errors.append(middle)
        return kept


class SpanData:
    __slots__ = (
        "_events", "dropped_events", "end", "escape", "extra", "links", "message", "name", "process", "result",
        "site", "start", "status", "unfinished",
    )  # fmt: skip

    def __init__(self, start: r.Start, site: SiteData, process: r.ProcessInfo) -> None:
        self.start, self.site, self.process = start, site, process
        self.name = site.name if start.name is None else start.name
        self.end: int | None = None
        self.result: Scalar | None = None
        self.extra = start.attributes
        self._events: list[EventData] | _BoundedEvents | None = None
        self.links: tuple[r.Link, ...] | list[r.Link] = ()
        self.status, self.message = r.UNSET, ""
        self.dropped_events = 0
        self.escape: r.Escape | None = None
        self.unfinished = False

    @property
    def events(self) -> list[EventData]:
        held = self._events
        return [*held.first, *held.errors, *held.last] if isinstance(held, _BoundedEvents) else held or []

    @property
    def running_steps(self) -> list[EventData]:
        return [event for event in self.events if event.running]

    @property
    def own_attributes(self) -> Attributes:
        """Those that are not the callsite's."""
        start = self.start
        found = self.site.bind(start.arguments) if start.arguments else {}
        if start.node is not None:
            found[schema.NODE_ID] = start.node
        if start.flags & r.LOCAL_ROOT:
            found[schema.ERROR_COUNT] = 0
        if self.result is not None:
            found[schema.RETURN] = self.result
        if self.extra:
            found.update(self.extra)
        return found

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


class Assembler:
    """Takes one stream's records. If `bounded`, a span's memory does not grow with its events."""

    def __init__(self, *, bounded: bool) -> None:
        self.open: dict[bytes, SpanData] = {}
        self.process = r.ProcessInfo()
        self.notes: deque[r.Note] = deque(maxlen=1000)
        self.trim: r.Trim | None = None
        self._latest = 0
        self._bounded = bounded
        self._sites: dict[int, SiteData] = {}
        self._steps: dict[int, EventData] = {}

    def finished(self, records: Iterable[r.Record]) -> Iterator[SpanData]:
        """Yields each span as its end is read."""
        open_spans, start, end = self.open, r.Start, r.End
        for record in records:
            if type(record) is start:
                site = self._sites.get(record.site, _LOST_SITE)
                open_spans[record.span] = SpanData(record, site, self.process)
                self._latest = record.time
            elif type(record) is end:
                span = open_spans.pop(record.span, None)
                if span is None:
                    continue
                self._latest = time = record.time
                span.end = time if time > span.start.time else span.start.time
                span.result = record.result
                yield span
            else:
                self._take(record)

    def unfinished(self, death: Death) -> list[SpanData]:
        """Ends what is still open, innermost first. Only stored facts go in, so that every reader gets the same."""
        marks: Attributes = {schema.UNFINISHED: True}
        message = "unfinished: the process ended"
        if death.signal:
            marks[schema.EXIT_SIGNAL], message = death.signal, f"unfinished: the process died of {death.signal}"
        elif death.code is not None:
            marks[schema.EXIT_CODE], message = death.code, f"unfinished: the process exited with code {death.code}"
        spans = list(self.open.values())[::-1]
        self.open.clear()
        for span in spans:
            span.unfinished, span.end = True, max(death.time, self._latest, span.start.time)
            span.update(marks)
            if span.status != r.ERROR:
                span.status, span.message = r.ERROR, message
                span.update({schema.ERROR_TYPE: "unfinished"})
            for step in span.running_steps:
                step.own.update(marks, **{schema.ERROR_TYPE: "unfinished"})
        return spans

    def _take(self, record: r.Record) -> None:
        if type(record) is r.Site:
            self._sites[record.id] = SiteData(record.name, record.attributes, record.parameters)
        elif type(record) is r.Process:
            if record.info != self.process:
                self.process = record.info
            if len(self._sites) > 4096:  # Each segment defines those it uses; older ones only help after damage.
                self._sites.clear()
        elif type(record) is r.Note:
            self.notes.append(record)
        elif type(record) is r.Trim:
            self.trim = record
            self.open.clear()
            self._steps.clear()
        elif type(record) is r.StepEnd:
            if step := self._steps.pop(record.id, None):
                step.running = False
                if record.result is not None:
                    step.own[schema.RETURN] = record.result
                step.own.update(record.attributes or ())
        elif type(record) is not r.Seal and (span := self.open.get(record.span)):
            self._apply(span, record)

    def _apply(self, span: SpanData, record: r.SpanRecord) -> None:
        if type(record) is r.Step:
            site = self._sites.get(record.site, _LOST_SITE)
            own = site.bind(record.arguments) | (record.attributes or {})
            step = self._steps[record.id] = EventData(record.time, site.name, own, site)
            self._add_event(span, step)
        elif type(record) is r.Event:
            self._add_event(span, EventData(record.time, record.name, record.attributes))
        elif type(record) is r.Set:
            span.update(record.attributes)
        elif type(record) is r.Link:
            if isinstance(span.links, tuple):
                span.links = []
            span.links.append(record)
        elif type(record) is r.Status:
            span.status, span.message = record.code, record.message
        elif type(record) is r.Rename:
            span.name = record.name
        elif type(record) is r.Escape:
            span.escape = record
        elif type(record) is r.Drop:
            span.dropped_events += record.events

    def _add_event(self, span: SpanData, event: EventData) -> None:
        self._latest = event.time
        if span.start.node is not None:
            event.own.setdefault(schema.NODE_ID, span.start.node)
        held = span._events
        if held is None:
            held = span._events = []
        elif self._bounded and type(held) is list and len(held) >= MAX_EVENTS:
            held = span._events = _BoundedEvents(held)
        if isinstance(held, list):
            held.append(event)
        elif not held.add(event):
            span.dropped_events += 1
