"""A run as a tree, filtered and folded, for `otel-diag show`."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

from ..._codec import Struct
from ..._journal import records
from ..._journal.spans import EventData
from ..._values import Attributes
from ..analysis.index import NO_SPAN, Index
from ..text.page import fit, paint
from ..text.wording import counted, duration, inert
from .filters import Filter
from .tree_lines import Line, event_line, event_style, span_line

DEEPEST_INDENT = 30
# A stretch of healthy siblings is folded if it is this long. Its first two and its last are still shown.
_SHORTEST_FOLDED = 8
_KEPT_BEFORE_FOLD = 2

# An entry of a tree is a span, given by its number, or an event.
_Entry = int | EventData


class ShownEvent(Struct):
    """An event, as the JSON of `otel-diag show` gives it."""

    name: str
    time_ns: int
    attributes: Attributes


class ShownSpan(Struct):
    """A span, as the JSON of `otel-diag show` gives it."""

    trace_id: str
    span_id: str
    parent_id: str | None
    depth: int
    name: str
    start_ns: int
    end_ns: int | None
    status: str
    message: str
    attributes: Attributes
    events: list[ShownEvent]
    links: list[str]


class Tree:
    """The spans of a run that a filter accepts, with their ancestors, down to `levels` levels."""

    def __init__(self, index: Index, wanted: Filter, levels: int | None) -> None:
        self._index = index
        self._wanted = wanted
        self._levels = levels
        numbers = range(len(index))
        accepted = (number for number in numbers if not wanted or wanted.accepts(index.load(number)))
        self._is_selected = index.with_ancestors(accepted)
        self._leads_to_problem = index.with_ancestors(filter(index.needs_attention, numbers))

    @property
    def is_empty(self) -> bool:
        return not any(map(self._is_shown, self._index.roots))

    def spans(self) -> Iterator[ShownSpan]:
        return map(self._describe, filter(self._is_shown, self._index.in_tree_order))

    def lines(self, *, fold: bool, colour: bool, width: int | None) -> Iterator[str]:
        for depth, line in self._walk(fold=fold and not self._wanted):
            indent = "  " * depth if depth <= DEEPEST_INDENT else "  " * DEEPEST_INDENT + f"[{depth}] "
            yield paint(fit(indent + inert(line.text), width), line.style, colour)

    def _has_level(self, depth: int) -> bool:
        return self._levels is None or depth < self._levels

    def _is_shown(self, number: int) -> bool:
        return bool(self._is_selected[number]) and self._has_level(self._index.depths[number])

    def _walk(self, *, fold: bool) -> Iterator[tuple[int, Line]]:
        # Trees can be deeper than Python's stack, so this keeps a stack of its own.
        pending = [self._siblings(self._index.roots, [], fold)]
        while pending:
            depth = len(pending) - 1
            entry = next(pending[-1], None)
            if entry is None:
                pending.pop()
            elif isinstance(entry, Line):
                yield depth, entry
            elif isinstance(entry, EventData):
                yield depth, event_line(entry)
            else:
                span = self._index.load(entry)
                yield depth, span_line(span, self._index.seconds[entry])
                if self._has_level(depth + 1):
                    # A span that is shown only as an ancestor comes without its events.
                    events = span.events if self._wanted.accepts(span) else []
                    pending.append(self._siblings(self._index.children(entry), events, fold))

    def _siblings(self, spans: Iterable[int], events: list[EventData], fold: bool) -> Iterator[_Entry | Line]:
        """The spans and events inside one span, in order of time."""
        entries: Iterator[_Entry] = (span for span in spans if self._is_shown(span))
        if events:
            entries = heapq.merge(entries, sorted(events, key=self._time_of), key=self._time_of)
        for is_healthy, stretch in groupby(entries, self._is_healthy):
            if fold and is_healthy:
                yield from self._folded(stretch)
            else:
                yield from stretch

    def _time_of(self, entry: _Entry) -> int:
        return entry.time if isinstance(entry, EventData) else self._index.start_times[entry]

    def _is_healthy(self, entry: _Entry) -> bool:
        return event_style(entry) == "dim" if isinstance(entry, EventData) else not self._leads_to_problem[entry]

    def _folded(self, stretch: Iterator[_Entry]) -> Iterator[_Entry | Line]:
        head = list(islice(stretch, _SHORTEST_FOLDED))
        if len(head) < _SHORTEST_FOLDED:
            yield from head
            return
        yield from head[:_KEPT_BEFORE_FOLD]

        # Each entry is counted as hidden once another follows it, so that the last is left over.
        span_count = event_count = 0
        seconds = 0.0
        last = head[_KEPT_BEFORE_FOLD]
        for following in chain(head[_KEPT_BEFORE_FOLD + 1 :], stretch):
            if isinstance(last, EventData):
                event_count += 1
            else:
                span_count += 1
                seconds += self._index.seconds[last]
            last = following
        hidden = []
        if span_count:
            hidden.append(f"{counted(span_count, 'healthy span')}, {duration(seconds)}")
        if event_count:
            hidden.append(counted(event_count, "event"))
        yield Line(f"… {' and '.join(hidden)}", "dim")
        yield last

    def _describe(self, number: int) -> ShownSpan:
        span = self._index.load(number)
        parent_id = span.parent_id if self._index.parents[number] != NO_SPAN else None
        verdict = "error" if span.status == records.ERROR else "ok"
        return ShownSpan(
            trace_id=span.start.trace.hex(),
            span_id=span.start.span.hex(),
            parent_id=parent_id.hex() if parent_id else None,
            depth=self._index.depths[number],
            name=span.name,
            start_ns=span.start.time,
            end_ns=span.end,
            status="open" if span.end is None else verdict,
            message=span.message,
            attributes=span.attributes,
            events=[ShownEvent(event.name, event.time, event.attributes) for event in span.events],
            links=[link.target.hex() for link in span.links],
        )
