"""Copies of a trace under a new id, for when Jaeger could not show the original well.

An excerpt is a small trace around one span. A snapshot is the whole of a trace that is still going.
"""

from __future__ import annotations

import hashlib
import time
from itertools import pairwise
from typing import NamedTuple

from .. import _schema as schema
from .._codec import replace
from .._journal import records
from .._journal.spans import BoundedSpan, SpanData
from .._report.reading.catalog import Choice
from .._report.reading.lookup import attach_ancestors, look_up
from .._report.reading.run import Run
from .._report.reading.scanned_span import ScannedSpan, read_with_parents
from .._report.reading.span_facts import producer_ids

_ROWS_ON_SCREEN = 10
_MAX_PRODUCERS = 4
_MAX_INSIDE = 50


class Copy(NamedTuple):
    """A new trace, with the id that the span of interest has in it."""

    trace: bytes
    spans: list[SpanData]
    target: bytes | None


def is_off_screen(choice: Choice, span: ScannedSpan) -> bool:
    """For a UI that does not scroll to the span. Its page opens the ancestors, and shows their earlier children too."""
    path = list(span.outwards())
    next_on_path = {parent.start.span: child for child, parent in pairwise(path)}
    rows = len(path)
    for other in Run(choice).complete_spans(ScannedSpan):
        sibling = next_on_path.get(other.parent_id or b"")
        if sibling and other.start.time < sibling.start.time:
            rows += 1
            if rows > _ROWS_ON_SCREEN:
                return True
    return False


def excerpt(choice: Choice, span: ScannedSpan) -> Copy:
    """The span's node, what is inside it and its producers, with their ancestors."""
    node = span.node or span
    chosen = [span, node, *_surroundings(choice, node)]
    attach_ancestors(choice, chosen)
    span_ids = dict.fromkeys(above.start.span for each in chosen for above in each.outwards())
    # A scanned span lacks most of its events, so the spans are read again.
    found = look_up(choice, span_ids, BoundedSpan)
    copy = _copy([found[each] for each in span_ids if each in found], span.start.trace, span)
    # The link back to the original is not on a root, where Jaeger would take it for a parent that is missing.
    for each in copy.spans:
        if each.start.span == copy.target and each.start.parent:
            each.add_link(records.Link(each.start.span, span.start.trace, span.start.span, {}))
    return copy


def snapshot(choice: Choice, trace: bytes, target: ScannedSpan | None) -> Copy:
    """Jaeger gets a span only when it ends. Until a parent has, the UI nests each node inside its producer."""
    return _copy(list(Run(Choice(choice.path, trace)).complete_spans(BoundedSpan)), trace, target)


def _copy(spans: list[SpanData], original: bytes, target: ScannedSpan | None) -> Copy:
    """Moves the spans into a new trace. They get new ids too, because the UI follows a link by the span's id alone."""
    now = time.time_ns()
    # The new id follows from the spans, so that asking twice gives the same trace while nothing changes.
    facts = [(each.start.span, each.end or now) for each in spans]
    trace = hashlib.sha256(original + repr(facts).encode()).digest()[:16]
    new_ids = {each.start.span: hashlib.sha256(trace + each.start.span).digest()[:8] for each in spans}
    processes = {id(each.process): _in_own_service(each.process) for each in spans}
    for span in spans:
        span.update({schema.EXCERPT_OF: original.hex()})
        if span.end is None:
            span.end = max(now, span.start.time)
            span.name += " (still running)"
            span.update({schema.STILL_RUNNING: True})
        parent = new_ids.get(span.parent_id or b"")
        span.start = replace(span.start, trace=trace, span=new_ids[span.start.span], parent=parent, ancestor=None)
        span.links = [
            replace(link, trace=trace, target=new_ids[link.target]) if link.target in new_ids else link
            for link in span.links
        ]
        span.process = processes[id(span.process)]
    return Copy(trace, spans, new_ids.get(target.start.span) if target else None)


def _in_own_service(process: records.ProcessInfo) -> records.ProcessInfo:
    """That keeps the copy out of searches for the original."""
    return replace(process, resource=process.resource | {"service.name": "excerpt"})


def _surroundings(choice: Choice, node: ScannedSpan) -> list[ScannedSpan]:
    """The nearest producers of a node, and the first spans inside it."""
    producers = _nearest_producers(choice, node)
    inside = {node.start.span}
    found = []
    for span, is_complete in read_with_parents(Run(choice)):
        if is_complete:
            continue
        if span.parent_id in inside and len(inside) <= _MAX_INSIDE:
            inside.add(span.start.span)
            found.append(span)
        elif span.start.span in producers:
            found.append(span)
    return found


def _nearest_producers(choice: Choice, node: ScannedSpan) -> set[bytes]:
    nearest = {node.start.span: node}
    consumers = [node]
    while consumers and len(nearest) <= _MAX_PRODUCERS:
        span_ids = [each for each in producer_ids(consumers.pop(0)) if each not in nearest]
        found = look_up(choice, span_ids, ScannedSpan)
        for span_id in span_ids:
            if span_id in found and len(nearest) <= _MAX_PRODUCERS:
                nearest[span_id] = found[span_id]
                consumers.append(found[span_id])
    return set(nearest)
