"""Where a run's time and memory went, added up as its spans are read."""

from __future__ import annotations

import heapq

from ... import _schema as schema
from ..._codec import Struct
from ..reading.run import Run
from ..reading.scanned_span import ScannedSpan
from ..reading.span_facts import is_command

_MAX_SLOWEST = 10
# A program may give every span a name of its own. Past this many names, the quicker half is forgotten.
_MAX_NAMES = 20_000


class Total(Struct):
    """The time of all spans with one name, or of all nodes with one op."""

    name: str
    count: int = 0
    seconds: float = 0.0


class Growth(Struct):
    """The most by which one pass of this name made its process grow."""

    name: str
    bytes: int


class _Totals:
    """Totals by name."""

    def __init__(self) -> None:
        self._by_name: dict[str, tuple[int, Total]] = {}  # Each comes with the time of its first span's start.

    def add(self, name: str, span: ScannedSpan, seconds: float, count: int = 1) -> None:
        if name not in self._by_name:
            if len(self._by_name) >= _MAX_NAMES:
                slower = heapq.nlargest(_MAX_NAMES // 2, self._by_name.items(), key=lambda item: item[1][1].seconds)
                self._by_name = dict(slower)
            self._by_name[name] = (span.start.time, Total(name))
        _, total = self._by_name[name]
        total.count += count
        total.seconds += seconds

    def in_order_of_time(self) -> list[Total]:
        ordered = sorted(self._by_name.values(), key=lambda entry: entry[0])
        # Children that run in parallel can take longer than their parent.
        return [Total(total.name, total.count, max(total.seconds, 0.0)) for _, total in ordered]


class _Level:
    """The roots, or the children of the first span of the level above."""

    def __init__(self, starts_with_node: bool) -> None:
        self.starts_with_node = starts_with_node
        self.span_count = 0
        self.totals = _Totals()


class Timings:
    """Adds up the time of a run's stages, and the self time of its ops."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._ops = _Totals()
        self._names = _Totals()
        self._growth: dict[str, int] = {}
        # The stages are the first level of the tree that has several spans. Only first children lead there, so only
        # their levels are followed. Each is found by the id of its parent, and the roots by None.
        self._levels: dict[bytes | None, _Level] = {}
        self._next_parent: bytes | None = None

    def start(self, span: ScannedSpan) -> None:
        parent_id = None if span.is_root else span.parent_id
        if parent_id == self._next_parent and parent_id not in self._levels and not span.get(schema.ENDING):
            self._levels[parent_id] = _Level(span.is_node)
            self._next_parent = span.start.span

    def take(self, span: ScannedSpan) -> None:
        if span.status and span.get(schema.ENDING):
            return  # It stands for no work.
        if span.extra and schema.MEMORY_GROWTH in span.extra:
            self._take_growth(span)
        seconds = self._run.seconds(span)
        if level := self._levels.get(None if span.is_root else span.parent_id):
            level.span_count += 1
            if not span.is_node and not is_command(span):
                level.totals.add(span.name, span, seconds)
        if span.is_node:
            # A node's time includes its calls, but not the nodes of its subgraphs.
            self._ops.add(_op_of(span), span, seconds)
            if outer_node := span.parent and span.parent.node:
                self._ops.add(_op_of(outer_node), outer_node, -seconds, count=0)
        elif not self._run.node_count:
            if span.parent:
                span.parent.children_seconds += seconds
            if not is_command(span):
                self._names.add(span.name, span, max(seconds - span.children_seconds, 0.0))

    def _take_growth(self, span: ScannedSpan) -> None:
        growth = span.get(schema.MEMORY_GROWTH)
        has_room = span.name in self._growth or len(self._growth) < _MAX_NAMES
        if type(growth) is int and growth and has_room and span.get(schema.KIND) == schema.KIND_PASS:
            self._growth[span.name] = max(growth, self._growth.get(span.name, 0))

    def largest_growth(self) -> list[Growth]:
        largest = heapq.nlargest(_MAX_SLOWEST, self._growth, key=self._growth.__getitem__)
        return [Growth(name, self._growth[name]) for name in largest]

    def stages(self) -> list[Total]:
        """The first level of the tree at which the work divides."""
        chosen = None
        for level in self._levels.values():
            if chosen is not None and (chosen.span_count > 1 or level.starts_with_node):
                break
            chosen = level
        return chosen.totals.in_order_of_time() if chosen else []

    def slowest(self) -> list[Total]:
        """The ops with the most self time. In a run without nodes, spans stand in."""
        totals = self._ops if self._run.node_count else self._names
        return heapq.nlargest(_MAX_SLOWEST, totals.in_order_of_time(), key=lambda total: total.seconds)


def _op_of(node: ScannedSpan) -> str:
    return str(node.get(schema.NODE_OP) or "node")
