"""Replaces a stream's oldest segments by one that holds only the spans still open at their end."""

from __future__ import annotations

from typing import NamedTuple

from . import records
from .folders import Position, Stream
from .framing import HEADER_SIZE, MAX_SEGMENT, frame, header
from .reader import Reader

_MAX_NOTES = 100


class CompactedSegment(NamedTuple):
    """The bytes of the new segment, and what was lost in making it."""

    data: bytes
    dropped_spans: int  # These had ended, but had not been delivered.
    dropped_events: int  # These belong to open spans, and did not fit.


def compact(stream: Stream, last: int, delivered: Position, budget: int, first: int = 0) -> CompactedSegment:
    """Makes the segment that stands for those from `first` to `last`, in about `budget` bytes. It changes no file."""
    contents = _Contents()
    reader = Reader(stream, first)
    for record in reader.records():
        if reader.segment > last:
            break
        if type(record) is records.End:
            contents.remove_span(record.span, is_delivered=reader.position <= delivered)
        else:
            contents.add(record)

    dropped_events = 0
    body = contents.frames()
    while len(body) > min(budget, MAX_SEGMENT // 2):
        dropped = contents.drop_events()
        if not dropped:
            break
        dropped_events += dropped
        body = contents.frames()
    return CompactedSegment(header(HEADER_SIZE + len(body)) + body, contents.unsent_spans, dropped_events)


class _Contents:
    """Collects the records that a compacted segment keeps, and counts the spans that it leaves out."""

    def __init__(self) -> None:
        self.removed_spans = 0
        self.unsent_spans = 0
        self._process = records.Process(records.ProcessInfo(), spans_to_send=0, failures=0)
        self._earlier_trim = records.Trim(removed=0, unsent=0)
        self._sites: dict[int, records.Site] = {}
        self._notes: list[records.Note] = []
        self._open_spans: dict[bytes, list[records.SpanRecord]] = {}  # Each list begins with the span's Start.

    def add(self, record: records.Record) -> None:
        if type(record) is records.Start:
            self._open_spans[record.span] = [record]
        elif isinstance(record, records.Site):
            self._sites[record.id] = record
        elif isinstance(record, records.Process):
            self._process = record
        elif isinstance(record, records.Note):
            self._notes.append(record)
        elif isinstance(record, records.Trim):
            # This is an earlier compaction, which already accounts for all that came before it.
            self._earlier_trim = record
            self._open_spans = {}
            self._notes = []
            self.removed_spans = self.unsent_spans = 0
        elif not isinstance(record, records.Seal) and record.span in self._open_spans:
            self._open_spans[record.span].append(record)

    def remove_span(self, span_id: bytes, *, is_delivered: bool) -> None:
        """Forgets a span that has ended."""
        start = self._open_spans.pop(span_id, [None])[0]
        self.removed_spans += 1
        if type(start) is records.Start and records.is_ours_to_send(start.flags) and not is_delivered:
            self.unsent_spans += 1

    def drop_events(self) -> int:
        """Drops some events of each open span, and returns their number."""
        return sum(_drop_middle_events(span_id, span_records) for span_id, span_records in self._open_spans.items())

    def frames(self) -> bytes:
        """All of the segment that follows its header."""
        trim = records.Trim(
            removed=self._earlier_trim.removed + self.removed_spans,
            unsent=self._earlier_trim.unsent + self.unsent_spans,
        )
        span_records = [record for each in self._open_spans.values() for record in each]
        site_ids = {record.site for record in span_records if isinstance(record, records.Start | records.Step)}
        sites = [self._sites[site_id] for site_id in site_ids if site_id in self._sites]
        seal = records.Seal(records.NEXT_SEGMENT, self._process.spans_to_send, self._process.failures)
        return b"".join(map(frame, [self._process, trim, *self._notes[:_MAX_NOTES], *sites, *span_records, seal]))


def _drop_middle_events(span_id: bytes, span_records: list[records.SpanRecord]) -> int:
    """Removes the middle half of a span's ordinary events from its records, and returns their number.

    It also saves room by keeping only the last value of each attribute, and only one count of dropped events.
    """
    ordinary = _ordinary_events(span_records)
    quarter = len(ordinary) // 4
    middle = ordinary[quarter : len(ordinary) - quarter]
    middle_ids = set(map(id, middle))
    middle_step_ids = {record.id for record in middle if isinstance(record, records.Step)}

    kept: list[records.SpanRecord] = []
    attributes: records.Attributes = {}
    dropped_in_all = len(middle)
    for record in span_records:
        ends_dropped_step = isinstance(record, records.StepEnd) and record.id in middle_step_ids
        if isinstance(record, records.Drop):
            dropped_in_all += record.events
        elif isinstance(record, records.Set):
            attributes.update(record.attributes)
        elif id(record) not in middle_ids and not ends_dropped_step:
            kept.append(record)
    kept += [records.Set(span_id, {key: value}) for key, value in attributes.items()]
    if dropped_in_all:
        kept.append(records.Drop(span_id, dropped_in_all))
    span_records[:] = kept
    return len(middle)


def _ordinary_events(span_records: list[records.SpanRecord]) -> list[records.SpanRecord]:
    """The events that may be dropped: all but exceptions, and steps that have failed or are still running."""
    succeeded = {record.id for record in span_records if isinstance(record, records.StepEnd) and not record.attributes}
    return [
        record
        for record in span_records
        if (isinstance(record, records.Step) and record.id in succeeded)
        or (isinstance(record, records.Event) and record.name != "exception")
    ]
