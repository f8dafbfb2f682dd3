"""Delivers one stream to one destination, a batch at a time, and remembers how far it got."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from .._journal import records as r
from .._journal.assembler import Assembler
from .._journal.folders import Cursor, Position, Stream
from .._journal.memory import HeldStream
from .._journal.reader import Reader
from .._journal.spans import BoundedSpan, SpanData
from .transport import Reply, Transport, Verdict

BATCH_BYTES = 1 << 20

Wanted = Callable[[r.Start], bool]
_Place = tuple[int, int, int]  # A `Position`, which is too slow to build for each span.


def is_ours_to_send(start: r.Start) -> bool:
    return r.is_ours_to_send(start.flags)


class Follower:
    def __init__(self, stream: Stream, key: str, cursor: Cursor, wanted: Wanted = is_ours_to_send) -> None:
        self.stream, self.cursor = stream, cursor
        self.reader = Reader(stream)
        self.reader.stops_at_gaps = not isinstance(stream, HeldStream)
        self.assembler = Assembler(BoundedSpan)
        self.caught_up = 0.0  # All that was written before this moment has been delivered.
        self.sent = self.rejected = self.skipped = 0
        self.rejection = ""
        self.remembers = True
        self._key, self._wanted = key, wanted
        self._spans: Iterator[tuple[SpanData, _Place]] | None = None
        self._read_from = 0.0
        self._reached = cursor.position
        self._complete = False
        self._queue: list[tuple[bytes, _Place]] = []
        self._parts: list[int] = []  # Lengths of the requests into which a refused batch has been split.

    def read_from(self, stream: Stream) -> None:
        """Goes on in another copy of the same stream."""
        self.stream = self.reader.stream = stream
        self.reader.ended = self.reader.stops_at_gaps = self._complete = False

    def advance(self, transport: Transport, may_close: bool) -> Reply | None:
        """Makes one request, or returns None when there is nothing to send."""
        self._fill(transport, may_close)
        reply = self._send(transport) if self._queue else None
        if not self._queue and self._spans is None:
            self._move(self._reached, 0, 0, done=self._complete)
            self.caught_up = self._read_from
        return reply

    def _read(self, may_close: bool) -> Iterator[tuple[SpanData, _Place]]:
        reader = self.reader
        for span in self.assembler.finished(reader.records()):
            if self._wanted(span.start):
                yield span, (reader.segment, reader.offset, 0)
        self._reached = max(self._reached, reader.position)
        if not reader.ended or not self.stream.segments():  # A deleted folder says nothing about its writer.
            return
        # A writer that went on in memory sends the spans that are open here by itself.
        if reader.seal is None or reader.seal.then != r.IN_MEMORY:
            if self.assembler.open and not may_close:
                return
            for count, span in enumerate(self.assembler.unfinished(self.stream.death()), 1):
                if self._wanted(span.start):
                    yield span, (reader.segment, reader.offset, count)
        self._complete = True

    def _fill(self, transport: Transport, may_close: bool) -> None:
        size = sum(len(encoded) for encoded, _ in self._queue)
        if self._parts or size >= BATCH_BYTES:
            return
        if self._spans is None:
            self._spans, self._read_from = self._read(may_close), time.monotonic()
        delivered = self.cursor.position
        try:
            for span, position in self._spans:
                if position > delivered:
                    encoded = transport.encode(span)
                    self._queue.append((encoded, position))
                    size += len(encoded)
                    if size >= BATCH_BYTES:
                        return
                else:
                    self.skipped += 1
        except BaseException:
            self._spans = None
            raise
        self._spans = None

    def _send(self, transport: Transport) -> Reply:
        if not self._parts:
            # The span that filled the batch goes alone if it is large, so that a request stays under gRPC's 4 MiB.
            large = len(self._queue) > 1 and len(self._queue[-1][0]) > BATCH_BYTES
            self._parts = [1, len(self._queue) - 1] if large else [len(self._queue)]
        count, process = self._parts[-1], self.assembler.process
        reply = transport.send(process, [encoded for encoded, _ in self._queue[:count]])
        if reply.verdict is Verdict.REFUSED:
            # A receiver that refuses an empty request too has nothing against these spans.
            probe = transport.send(process, [])
            if probe.verdict is not Verdict.DELIVERED:
                return probe if probe.verdict is Verdict.RETRY else reply._replace(verdict=Verdict.FAILED)
            if count > 1:
                self._parts[-1:] = [count - count // 2, count // 2]
                return reply
            reply = Reply(Verdict.DELIVERED, reply.detail, rejected=1)
        if reply.verdict is Verdict.DELIVERED:
            rejected = min(reply.rejected, count)
            self.sent, self.rejected = self.sent + count - rejected, self.rejected + rejected
            self.rejection = reply.detail if rejected else self.rejection
            self._move(Position(*self._queue[count - 1][1]), count, rejected)
            del self._queue[:count], self._parts[-1]
        return reply

    def _move(self, position: Position, spans: int, rejected: int, *, done: bool = False) -> None:
        old = self.cursor
        self.cursor = Cursor(max(position, old.position), old.spans + spans, old.rejected + rejected, done)
        if self.cursor != old:
            try:
                self.stream.save_cursor(self._key, self.cursor)
            except OSError:
                self.remembers = False
