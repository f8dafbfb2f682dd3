"""Reads a stream's records in order, whether its writer is alive or not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .. import _schema as schema
from . import records as r
from .folders import Position, Stream
from .framing import HEADER_SIZE, read_header, scan

_MOST_DAMAGE_LISTED = 100


class Reader:
    """Each call of `records` goes on where the last one stopped. `ended` says that no more will come."""

    def __init__(self, stream: Stream, first_segment: int = 0) -> None:
        self.stream = stream
        self.segment, self.offset = first_segment, 0
        self.ended = False
        self.stops_at_gaps = False  # While the writer lives, which may still hold what has been deleted.
        self.seal: r.Seal | None = None
        self.damage: list[str] = []
        self._allocated: int | None = None
        self._later: list[int] = []
        self._missing: int | None = None

    @property
    def position(self) -> Position:
        return Position(self.segment, self.offset)

    def records(self) -> Iterator[r.Record]:
        while not self.ended:
            # Asked before reading: what is read after a writer has died or moved on is all there is.
            alive = self.stream.is_alive()
            if not self._later:
                self._later = [number for number in self.stream.segments() if number > self.segment][::-1]
            final = bool(self._later) or not alive
            yield from self._read_on(final)
            if self._later and alive and self.stops_at_gaps and self._is_at_gap():
                self._later = []
                return
            if self._later:
                self.segment, self.offset, self.seal = self._later.pop(), 0, None
            else:
                self.ended = final or (self.seal is not None and self.seal.then != r.NEXT_SEGMENT)
                return

    def _read_on(self, final: bool) -> Iterator[r.Record]:
        base = self.offset
        try:
            data = self.stream.read(self.segment, base, growing=not final)
        except FileNotFoundError:  # Retention has been here, perhaps; look again for what it left.
            self._missing = self.segment
            self._later = [number for number in self.stream.segments() if number > self.segment][::-1]
            if self._later and self._later[-1] % 2 == 0:
                self._report(None, "the segment is missing")
            return
        except OSError as error:
            self._report(None, error.strerror or "unreadable")
            return
        start, reported = 0, len(self.damage)
        if base == 0:
            self._allocated = read_header(data, self.stream.segment_path(self.segment))
            if self._allocated is None:
                self._report(0, "the header is damaged")
            self.offset = start = HEADER_SIZE
        for record, end in scan(data, start, (lambda at, why: self._report(base + at, why)) if final else None):
            if type(record) is r.Seal:
                self.seal = record  # Not stepped over: a writer that finds the disk full rewrites it.
                break
            self.offset = base + end
            yield record
        if final and self.seal is None and len(self.damage) == reported and base + len(data) < (self._allocated or 0):
            self._report(base + len(data), "the segment is cut short")
        if final and self.seal and self.seal.then == r.NEXT_SEGMENT and self._is_followed_by_gap():
            self._report(None, "the next segment is missing")

    def _is_at_gap(self) -> bool:
        return self._is_followed_by_gap() or (self._later[-1] % 2 == 0 and self._missing == self.segment)

    def _is_followed_by_gap(self) -> bool:
        return bool(self._later) and self._later[-1] % 2 == 0 and self._later[-1] > self.segment + 2

    def _report(self, offset: int | None, problem: str) -> None:
        if len(self.damage) < _MOST_DAMAGE_LISTED:
            place = "" if offset is None else f" at byte {offset}"
            self.damage.append(f"{self.stream.segment_path(self.segment)}{place}: {problem}")


class Tally(NamedTuple):
    info: r.ProcessInfo
    spans_to_send: int  # Spans begun that are ours to send.
    failures: int
    dropped_unsent: int
    notes: list[r.Note]  # Of the last segment, where a process notes how it ended.
    sealed: bool

    def unsent(self, stream: Stream, key: str | None = None) -> int:
        cursor = stream.cursor(key) if key else stream.delivered(self.info.destinations)
        return 0 if cursor.done else max(self.spans_to_send - self.dropped_unsent - cursor.spans, 0)


def process_info(stream: Stream) -> r.ProcessInfo | None:
    first = next(Reader(stream).records(), None)
    return first.info if type(first) is r.Process else None


def tally(stream: Stream) -> Tally:
    """A stream's totals, at the cost of reading one segment."""
    numbers = stream.segments()
    info, spans_to_send, failures, dropped, notes = r.ProcessInfo(), 0, 0, 0, []
    if numbers and numbers[0] % 2:
        trims = (record for record in Reader(stream, numbers[0]).records() if type(record) is r.Trim)
        dropped = next(trims, r.Trim(0, 0)).unsent
    reader = Reader(stream, numbers[-1] if numbers else 0)
    for record in reader.records():
        if type(record) is r.Start:
            spans_to_send += r.is_ours_to_send(record.flags)
        elif type(record) is r.Set:
            failures += record.attributes.get(schema.ERROR_ORIGIN) is True
        elif type(record) is r.Process:
            info, spans_to_send, failures = record.info, record.spans_to_send, record.failures
        elif type(record) is r.Note:
            notes.append(record)
    if reader.seal:
        spans_to_send, failures = reader.seal.spans_to_send, reader.seal.failures
    return Tally(info, spans_to_send, failures, dropped, notes, reader.seal is not None)
