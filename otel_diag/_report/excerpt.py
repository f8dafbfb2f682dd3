"""A small trace around one span, which Jaeger shows without scrolling.

Its page scrolls short among thousands of siblings, and not at all to a span that has a link: it takes the collapsed
producer for a parent that hides the span.
"""

from __future__ import annotations

import copy
import hashlib
from itertools import islice, pairwise

from msgspec.structs import replace

from .. import _schema as schema
from .._journal import records as r
from .._journal.spans import SpanData
from .run import Run

_ROWS_ON_SCREEN = 10
_MOST_PRODUCERS, _MOST_INSIDE = 4, 50


def is_needed(run: Run, span: SpanData) -> bool:
    """The page opens the span's ancestors, and so shows each one's earlier siblings above it."""
    path = [span, *run.ancestors(span)]
    earlier = sum(run.children(above).index(each) for each, above in pairwise(path))
    return earlier > 0 and earlier + len(path) > _ROWS_ON_SCREEN


def excerpt(run: Run, span: SpanData) -> list[SpanData]:
    """Copies of the span's node, its ancestors and its producers, under a trace id that follows from their own ids."""
    node = run.node_of(span) or span
    feeding = [node]
    for each in feeding:
        feeding += [found for _, found in run.producers(each) if found not in feeding][
            : _MOST_PRODUCERS + 1 - len(feeding)
        ]
    chosen = [span, *feeding, *islice(run.descendants(node), _MOST_INSIDE)]
    chosen += [above for each in chosen for above in run.ancestors(each)]
    kept = {each.start.span: each for each in chosen if each.end is not None}
    trace = hashlib.sha256(span.start.trace + b"".join(kept)).digest()[:16]
    return [_moved(run, each, trace, kept, each is span) for each in kept.values()]


def _moved(run: Run, span: SpanData, trace: bytes, kept: dict[bytes, SpanData], links_back: bool) -> SpanData:
    moved, parent, resource = copy.copy(span), run.parent(span), span.process.resource
    inside = parent.start.span if parent and parent.start.span in kept else None
    moved.start = replace(span.start, trace=trace, parent=inside)
    # A service of its own keeps the copy out of searches for the original.
    moved.process = replace(span.process, resource=resource | {"service.name": "excerpt"})
    moved.extra = {**(span.extra or {}), schema.EXCERPT_OF: span.start.trace.hex()}
    moved.links = [replace(link, trace=trace) if link.target in kept else link for link in span.links]
    if links_back:  # Not from the root: Jaeger would take that link for a parent that is missing.
        moved.links.append(r.Link(span.start.span, span.start.trace, span.start.span, {}))
    return moved
