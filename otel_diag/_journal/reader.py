"""Reads a stream's records in order, whether its writer is alive or not."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from .. import _schema as schema
from . import records
from .folders import SEGMENT_STEP, Cursor, Position, Stream, is_compacted
from .framing import HEADER_SIZE, read_header, scan
from .records import Record, Seal

_MAX_DAMAGE_LISTED = 100


class Reader:
    """Reads one stream. Each call of `records` goes on where the last one stopped.

    Segments can vanish under a reader in two ways:

    - Retention has replaced them by a compacted segment. That is no damage, and reading goes on there.
    - Something else has deleted them, so that the next segment is an ordinary one. That is a gap. It is noted in
      `damage`, and reading goes on behind it unless `stops_at_gaps` is set.

    An OSError is raised, and never taken for the end. The next call of `records` tries the same place again.
    """

    def __init__(self, stream: Stream, first_segment: int = 0) -> None:
        self.stream = stream
        self.segment = first_segment
        self.offset = 0
        self.ended = False  # No more records will come.
        # A living writer may still have the deleted segments in memory. With this set, we wait at a gap for as long
        # as it lives, so that the caller can go on in that copy.
        self.stops_at_gaps = False
        self.seal: Seal | None = None  # That of the present segment, once it has been read.
        self.damage: list[str] = []
        self._allocated_size: int | None = None
        self._later_segments: deque[int] = deque()
        self._segment_not_found: int | None = None

    @property
    def position(self) -> Position:
        return Position(self.segment, self.offset)

    def records(self) -> Iterator[Record]:
        """Yields the records that have been written since the last call, apart from seals."""
        while not self.ended:
            # We ask these two things before we read. If the writer had died or moved on by then, we get all there is.
            lock_error = None
            try:
                is_writer_alive = self.stream.is_alive()
            except OSError as error:
                lock_error = error
                is_writer_alive = True
            if not self._later_segments:
                self._list_later_segments()
            is_complete = bool(self._later_segments) or not is_writer_alive
            yield from self._read_rest_of_segment(is_complete)

            if not self._later_segments:
                self.ended = is_complete or (self.seal is not None and self.seal.then == records.EXITED)
                if lock_error and not self.ended:
                    raise lock_error
                return
            if self.stops_at_gaps and is_writer_alive and self._is_at_gap():
                self._later_segments.clear()  # The next call lists them afresh.
                return
            self.segment = self._later_segments.popleft()
            self.offset = 0
            self.seal = None

    def _list_later_segments(self) -> None:
        self._later_segments = deque(number for number in self.stream.segments() if number > self.segment)

    def _read_rest_of_segment(self, is_complete: bool) -> Iterator[Record]:
        """Unless the segment `is_complete`, a bad frame is no damage: the writer may be in the middle of it."""
        base = self.offset
        try:
            data = self.stream.read(self.segment, base, growing=not is_complete)
        except FileNotFoundError:
            self._segment_not_found = self.segment
            self._list_later_segments()  # Retention may have left a compacted segment since we last looked.
            if self._is_segment_missing():
                self._report(None, "the segment is missing")
            return

        def report_bad_frame(at: int, problem: str) -> None:
            self._report(base + at, problem)

        earlier_damage = len(self.damage)
        first_frame = 0
        if base == 0:
            self._allocated_size = read_header(data, self.stream.segment_path(self.segment))
            if self._allocated_size is None:
                self._report(0, "the header is damaged")
            self.offset = first_frame = HEADER_SIZE
        for record, end in scan(data, first_frame, report_bad_frame if is_complete else None):
            if type(record) is Seal:
                self.seal = record  # The offset stays before it, since a writer that finds the disk full rewrites it.
                break
            self.offset = base + end
            yield record

        if not is_complete:
            return
        if self.seal is None:
            # Only sealing shortens a segment, so one without a seal should still have its whole size.
            size = base + len(data)
            if size < (self._allocated_size or 0) and len(self.damage) == earlier_damage:
                self._report(size, "the segment is cut short")
        elif self.seal.then == records.NEXT_SEGMENT and self._is_next_segment_missing():
            self._report(None, "the next segment is missing")

    def _is_at_gap(self) -> bool:
        return self._is_segment_missing() or self._is_next_segment_missing()

    def _is_segment_missing(self) -> bool:
        """Whether the present segment is gone, with no compacted one in its place."""
        return self._segment_not_found == self.segment and self._is_followed_by_ordinary_segment()

    def _is_next_segment_missing(self) -> bool:
        """Whether the numbers jump after the present segment, with no compacted one to account for it."""
        return self._is_followed_by_ordinary_segment() and self._later_segments[0] > self.segment + SEGMENT_STEP

    def _is_followed_by_ordinary_segment(self) -> bool:
        return bool(self._later_segments) and not is_compacted(self._later_segments[0])

    def _report(self, offset: int | None, problem: str) -> None:
        if len(self.damage) < _MAX_DAMAGE_LISTED:
            place = "" if offset is None else f" at byte {offset}"
            self.damage.append(f"{self.stream.segment_path(self.segment)}{place}: {problem}")


class LenientReader(Reader):
    """A reader for reports, which show what they can. It notes an OSError as damage, and passes over the segment."""

    def records(self) -> Iterator[Record]:
        try:
            yield from super().records()
        except OSError as error:
            self._report(None, error.strerror or "unreadable")
            self.ended = True

    def _read_rest_of_segment(self, is_complete: bool) -> Iterator[Record]:
        try:
            yield from super()._read_rest_of_segment(is_complete)
        except OSError as error:
            self._report(None, error.strerror or "unreadable")


class Tally(NamedTuple):
    """The totals of one stream."""

    info: records.ProcessInfo
    spans_to_send: int  # The spans that have begun and are ours to send.
    failures: int
    dropped_unsent: int  # The spans that retention removed before they were delivered.
    notes: list[records.Note]  # Only those of the last segment, where a process notes how it ended.
    sealed: bool
    end: Position

    def unsent(self, stream: Stream) -> int:
        """How many spans on disk have yet to reach the stream's own destinations."""
        return self.beyond(stream.delivered(self.info.destinations))

    def beyond(self, cursor: Cursor) -> int:
        return 0 if cursor.done else max(self.spans_to_send - self.dropped_unsent - cursor.spans, 0)


def process_info(stream: Stream) -> records.ProcessInfo | None:
    """What the stream's first record says of its process, or None if that record cannot be read."""
    first = next(Reader(stream).records(), None)
    return first.info if type(first) is records.Process else None


def tally(stream: Stream) -> Tally:
    """A stream's totals. The last segment begins with those of all earlier ones, so they need not be read."""
    numbers = stream.segments()
    dropped_unsent = _dropped_unsent(stream, numbers[0]) if numbers and is_compacted(numbers[0]) else 0
    info = records.ProcessInfo()
    spans_to_send = failures = 0
    notes = []
    reader = Reader(stream, numbers[-1] if numbers else 0)
    for record in reader.records():
        if type(record) is records.Start:
            if records.is_ours_to_send(record.flags):
                spans_to_send += 1
        elif type(record) is records.Set:
            if record.attributes.get(schema.ERROR_ORIGIN) is True:
                failures += 1
        elif type(record) is records.Process:
            info = record.info
            spans_to_send = record.spans_to_send
            failures = record.failures
        elif type(record) is records.Note:
            notes.append(record)
    if reader.seal:
        spans_to_send = reader.seal.spans_to_send
        failures = reader.seal.failures
    return Tally(info, spans_to_send, failures, dropped_unsent, notes, reader.seal is not None, reader.position)


def _dropped_unsent(stream: Stream, compacted_segment: int) -> int:
    for record in Reader(stream, compacted_segment).records():
        if type(record) is records.Trim:
            return record.unsent
    return 0
