"""A whole run as a tree, in little memory, for the reports that walk through every span.

A span is known here by its number. What a walk needs is in one array for each fact, and the rest of the span is kept
packed until `load` is asked for it.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable, Iterator

import msgspec

from ... import _schema as schema
from ..._journal import records
from ..._journal.spans import EventData, SiteData, SpanData
from ..reading.catalog import Choice
from ..reading.run import Run
from ..reading.span_facts import is_command, is_node, producer_ids
from .findings import has_warning

# This stands where there is no parent, node, child or sibling.
NO_SPAN = -1

_IS_NODE = 1
_IS_COMMAND = 2
_NEEDS_ATTENTION = 4
_ID_SIZE = 8


class _PackedEvent(msgspec.Struct, array_like=True, gc=False):
    """An event, with the number of its site in place of the site."""

    time: int
    name: str
    own: records.Attributes
    site: int | None
    running: bool


class _PackedSpan(msgspec.Struct, array_like=True, gc=False):
    """A span, with numbers in place of what it shares with others. Its `start` holds its latest attributes."""

    start: records.Start
    site: int
    process: int
    end: int | None
    result: records.Scalar | None
    status: int
    message: str
    unfinished: bool
    events: list[_PackedEvent]
    links: list[records.Link]


class _SpanStore:
    """Spans by number, packed end to end as MessagePack."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._offsets = array("q", [0])
        # Sites and processes are shared by many spans. Each is kept once, under its `id`.
        self._sites: dict[int, SiteData] = {}
        self._processes: dict[int, records.ProcessInfo] = {}
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode = msgspec.msgpack.Decoder(_PackedSpan).decode

    def append(self, span: SpanData) -> None:
        span.start.attributes = span.extra
        span.start.name = None if span.name == span.site.name else span.name
        self._processes[id(span.process)] = span.process
        packed = _PackedSpan(
            start=span.start,
            site=self._keep_site(span.site),
            process=id(span.process),
            end=span.end,
            result=span.result,
            status=span.status,
            message=span.message,
            unfinished=span.unfinished,
            events=list(map(self._pack_event, span.events)),
            links=list(span.links),
        )
        self._bytes += self._encode(packed)
        self._offsets.append(len(self._bytes))

    def load(self, number: int) -> SpanData:
        packed = self._decode(self._bytes[self._offsets[number] : self._offsets[number + 1]])
        span = SpanData(packed.start, self._sites[packed.site], self._processes[packed.process])
        span.end = packed.end
        span.result = packed.result
        span.status = packed.status
        span.message = packed.message
        span.unfinished = packed.unfinished
        span.links = packed.links
        for each in packed.events:
            event = EventData(each.time, each.name, each.own, None if each.site is None else self._sites[each.site])
            event.running = each.running
            span.add_event(event)
        return span

    def _pack_event(self, event: EventData) -> _PackedEvent:
        site = self._keep_site(event.site) if event.site else None
        return _PackedEvent(event.time, event.name, event.own, site, event.running)

    def _keep_site(self, site: SiteData) -> int:
        self._sites[id(site)] = site
        return id(site)


class Index:
    """The tree of a run's spans. The arrays are indexed by span number, and `in_tree_order` lists those numbers."""

    def __init__(self, choice: Choice) -> None:
        self.run = Run(choice)
        self.numbers: dict[bytes, int] = {}  # By span id.
        self.names: list[str] = []
        self.start_times = array("q")
        self.seconds = array("d")
        self.roots = array("i")
        self.in_tree_order = array("i")
        self._flags = bytearray()
        self._store = _SpanStore()
        self.load = self._store.load

        self.parents = self._read()
        self.depths = self._column()
        self.nodes = self._column()  # The span itself if it is a node, else its nearest node.
        self._first_children = self._column()
        self._next_siblings = self._column()
        self._arrange()

    def __len__(self) -> int:
        return len(self.names)

    def number_of(self, span_id: str) -> int:
        """A live run may have gone on since it was indexed, so the span may be missing."""
        return self.numbers.get(bytes.fromhex(span_id), NO_SPAN)

    def is_node(self, number: int) -> bool:
        return bool(self._flags[number] & _IS_NODE)

    def is_command(self, number: int) -> bool:
        return bool(self._flags[number] & _IS_COMMAND)

    def needs_attention(self, number: int) -> bool:
        """Whether the span failed, warned or is still open."""
        return bool(self._flags[number] & _NEEDS_ATTENTION)

    def children(self, number: int) -> Iterator[int]:
        """In the order of their starts."""
        child = self._first_children[number]
        while child != NO_SPAN:
            # A child that was cut loose to break a circle is still in its siblings' list.
            if self.parents[child] == number:
                yield child
            child = self._next_siblings[child]

    def producers(self, node: SpanData) -> list[int]:
        return [self.numbers[span_id] for span_id in producer_ids(node) if span_id in self.numbers]

    def self_seconds(self, number: int) -> float:
        in_children = sum(self.seconds[child] for child in self.children(number))
        return max(self.seconds[number] - in_children, 0.0)

    def with_ancestors(self, numbers: Iterable[int]) -> bytearray:
        """A true value for each of these spans and for all that are above them."""
        marked = bytearray(len(self))
        for number in numbers:
            while number != NO_SPAN and not marked[number]:
                marked[number] = True
                number = self.parents[number]
        return marked

    def _column(self) -> array[int]:
        return array("i", [NO_SPAN]) * len(self)

    def _read(self) -> array[int]:
        """Stores every span, and returns the number of each one's parent."""
        parent_ids = bytearray()
        for span in self.run.complete_spans(SpanData):
            if span.start.span in self.numbers:
                continue  # The journal is forged, or a stream's folder was copied.
            self.numbers[span.start.span] = len(self)
            self.names.append(sys.intern(span.name))
            self.start_times.append(span.start.time)
            self.seconds.append(self.run.seconds(span))
            self._flags.append(_flags_of(span))
            self._store.append(span)
            parent_ids += span.parent_id or bytes(_ID_SIZE)
        each_id = (bytes(parent_ids[at : at + _ID_SIZE]) for at in range(0, len(parent_ids), _ID_SIZE))
        return array("i", (self.numbers.get(parent_id, NO_SPAN) for parent_id in each_id))

    def _arrange(self) -> None:
        in_time_order = array("i", sorted(range(len(self)), key=self.start_times.__getitem__))
        for number in reversed(in_time_order):
            if (parent := self.parents[number]) != NO_SPAN:
                self._next_siblings[number] = self._first_children[parent]
                self._first_children[parent] = number
        for number in in_time_order:
            if self.parents[number] == NO_SPAN:
                self._add_tree(number)
        # Only a forged journal has spans that are their own ancestors, which no root leads to.
        for number in in_time_order:
            if self.depths[number] == NO_SPAN:
                self.parents[number] = NO_SPAN
                self._add_tree(number)

    def _add_tree(self, root: int) -> None:
        self.roots.append(root)
        # Trees can be deeper than Python's stack, so this keeps a stack of its own.
        pending: list[tuple[Iterator[int], int]] = [(iter([root]), NO_SPAN)]
        while pending:
            siblings, enclosing_node = pending[-1]
            number = next(siblings, NO_SPAN)
            if number == NO_SPAN:
                pending.pop()
                continue
            self.in_tree_order.append(number)
            self.depths[number] = len(pending) - 1
            self.nodes[number] = number if self.is_node(number) else enclosing_node
            if self._first_children[number] != NO_SPAN:
                pending.append((self.children(number), self.nodes[number]))


def _flags_of(span: SpanData) -> int:
    flags = _IS_NODE if is_node(span) and not span.get(schema.TRIAL_EXPLAINS) else 0
    if is_command(span):
        flags |= _IS_COMMAND
    if span.status == records.ERROR or span.end is None or has_warning(span):
        flags |= _NEEDS_ATTENTION
    return flags
