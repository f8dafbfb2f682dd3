"""Replaces a stream's oldest segments by one that holds only the spans still open at their end."""

from __future__ import annotations

from typing import NamedTuple

from . import records as r
from .folders import Position, Stream
from .framing import HEADER_SIZE, MAX_SEGMENT, frame, header
from .reader import Reader

_MOST_NOTES = 100


class Remainder(NamedTuple):
    data: bytes
    unsent: int  # Finished spans that go with this compaction, though they were never delivered.
    events: int  # Events of open spans that did not fit.


def compact(stream: Stream, last: int, delivered: Position, budget: int, first: int = 0) -> Remainder:
    """What to keep of the segments up to `last`, in about `budget` bytes."""
    process, trim = r.Process(r.ProcessInfo(), 0, 0), r.Trim(0, 0)
    sites: dict[int, r.Site] = {}
    notes: list[r.Note] = []
    kept: dict[bytes, list[r.SpanRecord]] = {}
    removed = unsent = 0
    reader = Reader(stream, first)
    for record in reader.records():
        if reader.segment > last:
            break
        if type(record) is r.Start:
            kept[record.span] = [record]
        elif type(record) is r.End:
            start = kept.pop(record.span, [None])[0]
            removed += 1
            unsent += type(start) is r.Start and r.is_ours_to_send(start.flags) and reader.position > delivered
        elif isinstance(record, r.Site):
            sites[record.id] = record
        elif isinstance(record, r.Process):
            process = record
        elif isinstance(record, r.Note):
            notes.append(record)
        elif isinstance(record, r.Trim):
            trim, kept, notes, removed, unsent = record, {}, [], 0, 0
        elif not isinstance(record, r.Seal) and record.span in kept:
            kept[record.span].append(record)

    opening = [process, r.Trim(trim.removed + removed, trim.unsent + unsent), *notes[:_MOST_NOTES]]
    dropped = 0
    while True:
        spans = [record for records in kept.values() for record in records]
        used = {record.site for record in spans if isinstance(record, r.Start | r.Step)}
        closing = r.Seal(r.NEXT_SEGMENT, process.spans_to_send, process.failures)
        body = b"".join(map(frame, [*opening, *(sites[each] for each in used if each in sites), *spans, closing]))
        if len(body) <= min(budget, MAX_SEGMENT // 2) or not (thinned := _thin(kept)):
            return Remainder(header(HEADER_SIZE + len(body)) + body, unsent, dropped)
        dropped += thinned


def _thin(kept: dict[bytes, list[r.SpanRecord]]) -> int:
    """Drops the middle half of each span's ordinary events, and returns their number."""
    total = 0
    for span, records in kept.items():
        ended = {record.id for record in records if isinstance(record, r.StepEnd) and not record.attributes}
        ordinary = [
            record
            for record in records
            if (isinstance(record, r.Step) and record.id in ended)
            or (isinstance(record, r.Event) and record.name != "exception")
        ]
        middle = ordinary[len(ordinary) // 4 : len(ordinary) - len(ordinary) // 4]
        gone, steps = set(map(id, middle)), {record.id for record in middle if isinstance(record, r.Step)}
        earlier = sum(record.events for record in records if isinstance(record, r.Drop))
        merged: r.Attributes = {}
        for record in records:
            if isinstance(record, r.Set):
                merged.update(record.attributes)
        records[:] = [
            record
            for record in records
            if id(record) not in gone
            and not isinstance(record, r.Drop | r.Set)
            and not (isinstance(record, r.StepEnd) and record.id in steps)
        ]
        records += [r.Set(span, {key: value}) for key, value in merged.items()]
        if earlier or middle:
            records.append(r.Drop(span, earlier + len(middle)))
        total += len(middle)
    return total
