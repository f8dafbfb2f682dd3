"""Goes back to the journal for a few spans that turned out to matter only after a scan had passed them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ..._journal import records
from ..._journal.assembler import Assembler, SpanT
from ..._journal.folders import Stream, streams_of
from ..._journal.reader import LenientReader
from .catalog import Choice
from .scanned_span import ScannedSpan

# Searching a segment's bytes for more ids than this takes longer than decoding it.
_MAX_IDS_SEARCHED = 32
# Each level of ancestors costs one look-up. A node that lies further above a finding is not found.
_MAX_LEVELS = 64


def look_up(choice: Choice, span_ids: Collection[bytes], span_type: type[SpanT]) -> dict[bytes, SpanT]:
    """Those of the spans that the run has, by id."""
    wanted = set(span_ids)
    found: dict[bytes, SpanT] = {}
    for stream in streams_of(choice.path) if wanted else ():
        assembler = Assembler(span_type)
        spans = list(assembler.finished(_records_about(wanted, stream)))
        if assembler.open:
            spans += assembler.open.values() if stream.is_alive() else assembler.unfinished(stream.death())
        found.update((span.start.span, span) for span in spans if choice.trace in (None, span.start.trace))
    return found


def attach_ancestors(choice: Choice, spans: Iterable[ScannedSpan]) -> None:
    """Finds the ancestors that had ended before their children started, as when a pool takes up a task late."""
    # What a scan takes for a root is looked up too, since there the scan has to guess.
    orphans = {span.top for span in spans}
    for _ in range(_MAX_LEVELS):
        parents = look_up(choice, {span.parent_id for span in orphans if span.parent_id}, ScannedSpan)
        for span in orphans:
            span.parent = parents.get(span.parent_id or b"")
        orphans = set(parents.values())


def _records_about(span_ids: set[bytes], stream: Stream) -> Iterator[records.Record]:
    """The records of these spans, with those that define their process and their sites."""
    for record in records_mentioning(span_ids, stream):
        # The assembler passes over the other records of a span whose start it has not seen.
        if type(record) is not records.Start or record.span in span_ids:
            yield record


def records_mentioning(needles: set[bytes], stream: Stream) -> Iterator[records.Record]:
    """The records of each segment that may hold any of these bytes."""
    for number in stream.segments():
        if not _may_mention(needles, stream, number):
            continue
        reader = LenientReader(stream, number)
        for record in reader.records():
            if reader.segment > number:
                break
            yield record


def _may_mention(needles: set[bytes], stream: Stream, segment: int) -> bool:
    if len(needles) > _MAX_IDS_SEARCHED:
        return True
    try:
        data = stream.read(segment)
    except OSError:
        return False  # The scan has already warned of this.
    return any(needle in data for needle in needles)
