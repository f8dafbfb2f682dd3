"""Puts a stream's records back together as spans."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from .. import _schema as schema
from .._values import Attributes
from . import records
from .deaths import Death, explain_innermost
from .spans import EventData, SiteData, SpanData

SpanT = TypeVar("SpanT", bound=SpanData)

_MAX_NOTES = 1000
_MAX_SITES = 4096
# Stands in for a site whose record was damaged.
_LOST_SITE = SiteData("(name lost)", {}, [])


class Assembler(Generic[SpanT]):
    """Builds spans of `span_type` from the records of one stream, and holds those that are still open."""

    def __init__(self, span_type: type[SpanT]) -> None:
        self.open: dict[bytes, SpanT] = {}
        self.process = records.ProcessInfo()
        self.notes: deque[records.Note] = deque(maxlen=_MAX_NOTES)
        self.trim: records.Trim | None = None
        self._span_type = span_type
        self._latest_time = 0
        self._sites: dict[int, SiteData] = {}
        self._running_steps: dict[int, EventData] = {}

    def finished(self, journal: Iterable[records.Record], *, with_starts: bool = False) -> Iterator[SpanT]:
        """Yields each span when its end is read. `with_starts` also yields it when it starts, without an `end`."""
        # Every span passes through this loop, so its names are looked up once.
        open_spans = self.open
        span_type = self._span_type
        start_type = records.Start
        end_type = records.End
        for record in journal:
            if type(record) is start_type:
                site = self._sites.get(record.site, _LOST_SITE)
                started = open_spans[record.span] = span_type(record, site, self.process)
                self._latest_time = record.time
                if with_starts:
                    yield started
            elif type(record) is end_type:
                span = open_spans.pop(record.span, None)
                if span is None:
                    continue
                time = self._latest_time = record.time
                # The clock may have been set back while the span was open.
                span.end = time if time > span.start.time else span.start.time
                span.result = record.result
                yield span
            else:
                self._take(record)

    def unfinished(self, death: Death) -> list[SpanT]:
        """Ends what is still open, innermost first. Only stored facts go in, so that every reader gets the same."""
        marks: Attributes = {schema.UNFINISHED: True}
        if death.signal:
            marks[schema.EXIT_SIGNAL] = death.signal
        elif death.code is not None:
            marks[schema.EXIT_CODE] = death.code
        error_type: Attributes = {schema.ERROR_TYPE: "unfinished"}

        spans = list(reversed(self.open.values()))
        self.open.clear()
        for span in spans:
            span.unfinished = True
            span.end = max(death.time, self._latest_time, span.start.time)
            span.update(marks)
            if span.status != records.ERROR:
                span.status = records.ERROR
                span.message = f"unfinished: {death.message}"
                span.update(error_type)
            for step in span.running_steps:
                step.own.update(marks | error_type)
        explain_innermost(list(spans), death)
        return spans

    def _take(self, record: records.Record) -> None:
        if type(record) is records.Site:
            self._sites[record.id] = SiteData(record.name, record.attributes, record.parameters)
        elif type(record) is records.Process:
            if record.info != self.process:
                self.process = record.info
            # A segment begins here, and defines the sites that it uses. Older ones only help after damage.
            if len(self._sites) > _MAX_SITES:
                self._sites.clear()
        elif type(record) is records.Note:
            self.notes.append(record)
        elif type(record) is records.Trim:
            # All spans that are still open follow this record again, from their start.
            self.trim = record
            self.open.clear()
            self._running_steps.clear()
        elif type(record) is records.StepEnd:
            self._end_step(record)
        elif type(record) is not records.Seal and (span := self.open.get(record.span)):
            self._apply(span, record)

    def _apply(self, span: SpanT, record: records.SpanRecord) -> None:
        if type(record) is records.Step:
            site = self._sites.get(record.site, _LOST_SITE)
            own = site.bind(record.arguments) | (record.attributes or {})
            step = self._running_steps[record.id] = EventData(record.time, site.name, own, site)
            self._add_event(span, step)
        elif type(record) is records.Event:
            self._add_event(span, EventData(record.time, record.name, record.attributes))
        elif type(record) is records.Set:
            span.update(record.attributes)
        elif type(record) is records.Link:
            span.add_link(record)
        elif type(record) is records.Status:
            span.status = record.code
            span.message = record.message
        elif type(record) is records.Rename:
            span.name = record.name
        elif type(record) is records.Escape:
            span.escape = record
        elif type(record) is records.Drop:
            span.dropped_events += record.events

    def _end_step(self, record: records.StepEnd) -> None:
        if step := self._running_steps.pop(record.id, None):
            step.running = False
            if record.result is not None:
                step.own[schema.RETURN] = record.result
            step.own.update(record.attributes or ())

    def _add_event(self, span: SpanT, event: EventData) -> None:
        self._latest_time = event.time
        if span.start.node is not None:
            event.own.setdefault(schema.NODE_ID, span.start.node)
        span.add_event(event)
