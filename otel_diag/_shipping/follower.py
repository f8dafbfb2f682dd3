"""Reads the spans of one stream that a destination lacks, and remembers how far they have been delivered."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain

from .. import _schema as schema
from .._base.unpatched import time
from .._journal import fixes, records
from .._journal.assembler import Assembler
from .._journal.folders import Cursor, Position, Stream, Stretch
from .._journal.memory import HeldStream
from .._journal.reader import Reader
from .._journal.spans import BoundedSpan, SpanData
from .batch import Fate, Outgoing, PlainPosition
from .transport import Transport

# Decides from a span's first record whether it is to be sent.
Wanted = Callable[[records.Start], bool]


def is_ours_to_send(start: records.Start) -> bool:
    return records.is_ours_to_send(start.flags)


class Follower:
    """Reads a stream as it grows, and offers the spans that end after `cursor` for the destination `key`.

    It always reads from the stream's beginning, since a span that ends after the cursor may have begun before it.
    """

    def __init__(self, stream: Stream, key: str, cursor: Cursor, wanted: Wanted = is_ours_to_send) -> None:
        self.stream = stream
        self.cursor = cursor
        self.reader = Reader(stream)
        self.reader.stops_at_gaps = not isinstance(stream, HeldStream)
        self.assembler = Assembler(BoundedSpan)
        self.outgoing: list[Outgoing] = []  # The spans beyond the cursor that have been read, in order.
        self.caught_up = 0.0  # All that was written before this moment has been delivered.
        self.skipped = 0  # The spans that ended before the cursor.
        self.is_saved = True  # The cursor on disk is up to date.
        self.repeats_everything = False  # Even what the writer has sent from memory is offered.
        self._key = key
        self._wanted = wanted

        # A pass reads all that has been written so far, and may fill many batches. This is None between passes.
        self._pass: Iterator[tuple[SpanData, PlainPosition]] | None = None
        self._pass_began = 0.0
        self._last_whole_pass_began = 0.0
        self._read_up_to = cursor.position
        self._has_read_all = False  # The stream has ended, and no span of it is held back.
        self._sent_from_memory: list[Stretch] = []
        self._sent_from_memory_as_of = -1  # The segment at which that list was loaded.

    def read_from(self, stream: Stream) -> None:
        """Goes on in another copy of the same stream."""
        self.stream = self.reader.stream = stream
        self.reader.ended = False
        self.reader.stops_at_gaps = False
        self._has_read_all = False

    def read(self, transport: Transport, room: int, sends_unfinished: bool) -> int:
        """Adds about `room` bytes of spans to `outgoing`, or as many as there are, and returns their size.

        Unless `sends_unfinished`, the spans that a dead writer left open are held back. After any exception, the next
        call goes on at the same span.
        """
        if self._pass is None:
            self._pass = self._read_spans(sends_unfinished)
            self._pass_began = time.monotonic()
        spans = self._pass
        self._pass = None  # A generator that has raised cannot go on, so the next call would begin a new pass.
        delivered = self.cursor.position
        size = 0
        for span, position in spans:
            if position <= delivered:
                self.skipped += 1
                continue
            if span.status == records.ERROR and fixes.is_awaited(self.stream):
                self._pass = chain([(span, position)], spans)
                return size
            try:
                if span.status == records.ERROR and (fix := fixes.text_for_span(self.stream, span.start.span)):
                    span.update({schema.FIX: fix})
                outgoing = Outgoing(span.process, transport.encode(span), position)
                if position[0] != self._sent_from_memory_as_of and not self.repeats_everything:
                    self._sent_from_memory = self.stream.sent_from_memory(self._key)
                    self._sent_from_memory_as_of = position[0]
            except BaseException:
                self._pass = chain([(span, position)], spans)
                raise
            if self._sent_from_memory and any(start < position <= end for start, end in self._sent_from_memory):
                outgoing.fate = Fate.DELIVERED
            self.outgoing.append(outgoing)
            size += len(outgoing.data)
            if size >= room:
                self._pass = spans
                return size
        self._last_whole_pass_began = self._pass_began
        return size

    def _read_spans(self, sends_unfinished: bool) -> Iterator[tuple[SpanData, PlainPosition]]:
        """One pass: each wanted span that has ended since the last, with the position of its end."""
        reader = self.reader
        for span in self.assembler.finished(reader.records()):
            if self._wanted(span.start):
                yield span, (reader.segment, reader.offset, 0)
        self._read_up_to = max(self._read_up_to, reader.position)
        # A stream whose folder has been deleted seems to have ended, but its writer may be alive.
        if not reader.ended or not self.stream.segments():
            return
        # A writer that went on in memory has sent the spans that are open here by itself, if it had a destination.
        ends_in_memory = reader.seal is not None and reader.seal.then == records.IN_MEMORY
        if self.assembler.open and not (ends_in_memory and self.assembler.process.destinations):
            if not sends_unfinished:
                return
            for count, span in enumerate(self.assembler.unfinished(self.stream.death()), 1):
                if self._wanted(span.start):
                    yield span, (reader.segment, reader.offset, count)
        self._has_read_all = True

    def move_cursor(self) -> None:
        """Moves the cursor over the spans whose fate is known, up to the first that still waits, and saves it."""
        old = self.cursor
        fates = [each.fate for each in self.outgoing]
        settled = fates.index(Fate.WAITING) if Fate.WAITING in fates else len(fates)
        position = Position(*self.outgoing[settled - 1].position) if settled else old.position
        del self.outgoing[:settled]
        is_up_to_date = not self.outgoing and self._pass is None
        if is_up_to_date:
            position = max(position, self._read_up_to)
            self.caught_up = self._last_whole_pass_began
        rejected = old.rejected + fates[:settled].count(Fate.REJECTED)
        self.cursor = Cursor(position, old.spans + settled, rejected, done=is_up_to_date and self._has_read_all)
        if self.cursor != old or not self.is_saved:
            try:
                self.stream.save_cursor(self._key, self.cursor)
                self.is_saved = True
            except OSError:
                self.is_saved = False

    @property
    def settled_beyond_cursor(self) -> int:
        return sum(each.fate is not Fate.WAITING for each in self.outgoing)
