"""A small trace around one span, which Jaeger shows without scrolling.

Jaeger's page does not scroll far enough among thousands of siblings. It does not scroll at all to a span that has a
link, because it takes the collapsed producer for a parent that hides the span.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from itertools import pairwise

from msgspec.structs import replace

from .. import _schema as schema
from .._journal import records
from .._journal.spans import BoundedSpan, SpanData
from .catalog import Choice
from .lookup import attach_ancestors, look_up
from .run import Run
from .scanned_span import ScannedSpan, read_with_parents
from .span_facts import producer_ids

_ROWS_ON_SCREEN = 10
_MOST_PRODUCERS = 4
_MOST_INSIDE = 50


def is_needed(choice: Choice, span: ScannedSpan) -> bool:
    """Whether the span would be off the screen. The page opens its ancestors, and shows their earlier children too."""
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


def excerpt(choice: Choice, span: ScannedSpan) -> list[SpanData]:
    """Copies of the span's node, of what is inside it and of its producers, with their ancestors, as a new trace."""
    node = span.node or span
    chosen = [span, node, *_surroundings(choice, node)]
    attach_ancestors(choice, chosen)
    span_ids = dict.fromkeys(above.start.span for each in chosen for above in each.outwards())
    # A scanned span lacks most of its events, so the spans are read again.
    originals = look_up(choice, span_ids, BoundedSpan)
    ended = {each: originals[each] for each in span_ids if each in originals and originals[each].end is not None}

    # The new id follows from the spans, so that asking twice gives the same trace.
    trace = hashlib.sha256(span.start.trace + b"".join(ended)).digest()[:16]
    for each in ended.values():
        _move(each, trace, ended)
    # The link back to the original is not on the root, where Jaeger would take it for a parent that is missing.
    if target := ended.get(span.start.span):
        target.add_link(records.Link(span.start.span, span.start.trace, span.start.span, {}))
    return list(ended.values())


def _surroundings(choice: Choice, node: ScannedSpan) -> list[ScannedSpan]:
    """The nearest producers of a node, and the first spans inside it."""
    producers = _nearest_producers(choice, node)
    inside = {node.start.span}
    found = []
    for span, is_complete in read_with_parents(Run(choice)):
        if is_complete:
            continue
        if span.parent_id in inside and len(inside) <= _MOST_INSIDE:
            inside.add(span.start.span)
            found.append(span)
        elif span.start.span in producers:
            found.append(span)
    return found


def _nearest_producers(choice: Choice, node: ScannedSpan) -> set[bytes]:
    nearest = {node.start.span: node}
    consumers = [node]
    while consumers and len(nearest) <= _MOST_PRODUCERS:
        span_ids = [each for each in producer_ids(consumers.pop(0)) if each not in nearest]
        found = look_up(choice, span_ids, ScannedSpan)
        for span_id in span_ids:
            if span_id in found and len(nearest) <= _MOST_PRODUCERS:
                nearest[span_id] = found[span_id]
                consumers.append(found[span_id])
    return set(nearest)


def _move(span: SpanData, trace: bytes, moved_ids: Collection[bytes]) -> None:
    """Puts a span into another trace, together with the others of `moved_ids`."""
    span.update({schema.EXCERPT_OF: span.start.trace.hex()})
    span.start = replace(span.start, trace=trace, parent=span.parent_id if span.parent_id in moved_ids else None)
    span.links = [replace(link, trace=trace) if link.target in moved_ids else link for link in span.links]
    # A service of its own keeps the copy out of searches for the original.
    span.process = replace(span.process, resource=span.process.resource | {"service.name": "excerpt"})
