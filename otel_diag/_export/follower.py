"""Delivers one stream to one destination, a batch at a time, and remembers how far it got."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from .._journal import records
from .._journal.assembler import Assembler
from .._journal.folders import Cursor, Position, Stream
from .._journal.memory import HeldStream
from .._journal.reader import Reader
from .._journal.spans import BoundedSpan, SpanData
from .transport import Reply, Transport, Verdict

BATCH_BYTES = 1 << 20

# Decides from a span's first record whether it is to be sent.
Wanted = Callable[[records.Start], bool]
# This has the fields of a `Position` and compares like one. The real class is too slow to build for each span.
_PlainPosition = tuple[int, int, int]


def is_ours_to_send(start: records.Start) -> bool:
    return records.is_ours_to_send(start.flags)


class Follower:
    """Reads a stream as it grows, and sends the spans that end after `cursor` to the destination `key`.

    It always reads from the stream's beginning, since a span that ends after the cursor may have begun before it.
    """

    def __init__(self, stream: Stream, key: str, cursor: Cursor, wanted: Wanted = is_ours_to_send) -> None:
        self.stream = stream
        self.cursor = cursor
        self.reader = Reader(stream)
        self.reader.stops_at_gaps = not isinstance(stream, HeldStream)
        self.assembler = Assembler(BoundedSpan)
        self.caught_up = 0.0  # All that was written before this moment has been delivered.
        self.sent = self.rejected = 0
        self.skipped = 0  # The spans that ended before the cursor.
        self.rejection = ""  # The receiver's reason for the last spans that it rejected.
        self.remembers = True  # The cursor could always be saved.
        self._key = key
        self._wanted = wanted

        # A pass reads all that has been written so far, and may fill many batches. This is None between passes.
        self._pass: Iterator[tuple[SpanData, _PlainPosition]] | None = None
        self._pass_began = 0.0
        self._read_up_to = cursor.position
        self._has_read_all = False  # The stream has ended, and no span of it is held back.

        self._batch: list[tuple[bytes, _PlainPosition]] = []  # Encoded spans, each with the position of its end.
        # The batch goes in requests of this many spans each. The last number is for the next request.
        self._request_sizes: list[int] = []

    def read_from(self, stream: Stream) -> None:
        """Goes on in another copy of the same stream."""
        self.stream = self.reader.stream = stream
        self.reader.ended = False
        self.reader.stops_at_gaps = False
        self._has_read_all = False

    def advance(self, transport: Transport, sends_unfinished: bool) -> Reply | None:
        """Makes one request, or returns None when there is nothing to send.

        Unless `sends_unfinished`, the spans that a dead writer left open are held back.
        """
        self._fill_batch(transport, sends_unfinished)
        reply = self._send(transport) if self._batch else None
        if not self._batch and self._pass is None:
            self._move_cursor(self._read_up_to, spans=0, rejected=0, done=self._has_read_all)
            self.caught_up = self._pass_began
        return reply

    def _read_spans(self, sends_unfinished: bool) -> Iterator[tuple[SpanData, _PlainPosition]]:
        """One pass: each wanted span that has ended since the last, with the position of its end."""
        reader = self.reader
        for span in self.assembler.finished(reader.records()):
            if self._wanted(span.start):
                yield span, (reader.segment, reader.offset, 0)
        self._read_up_to = max(self._read_up_to, reader.position)
        # A stream whose folder has been deleted seems to have ended, but its writer may be alive.
        if not reader.ended or not self.stream.segments():
            return
        # A writer that went on in memory sends the spans that are open here by itself.
        if reader.seal is None or reader.seal.then != records.IN_MEMORY:
            if self.assembler.open and not sends_unfinished:
                return
            for count, span in enumerate(self.assembler.unfinished(self.stream.death()), 1):
                if self._wanted(span.start):
                    yield span, (reader.segment, reader.offset, count)
        self._has_read_all = True

    def _fill_batch(self, transport: Transport, sends_unfinished: bool) -> None:
        """Reads and encodes spans until the batch is full or the pass ends. A batch being sent is left as it is."""
        size = sum(len(encoded) for encoded, _ in self._batch)
        if self._request_sizes or size >= BATCH_BYTES:
            return
        if self._pass is None:
            self._pass = self._read_spans(sends_unfinished)
            self._pass_began = time.monotonic()
        delivered = self.cursor.position
        try:
            for span, position in self._pass:
                if position > delivered:
                    encoded = transport.encode(span)
                    self._batch.append((encoded, position))
                    size += len(encoded)
                    if size >= BATCH_BYTES:
                        return
                else:
                    self.skipped += 1
        except BaseException:
            self._pass = None  # A generator that has raised cannot go on.
            raise
        self._pass = None

    def _send(self, transport: Transport) -> Reply:
        """Sends the next part of the batch. A refused part is halved, until the span at fault is alone and given up."""
        if not self._request_sizes:
            # The span that filled the batch goes alone if it is large, so that a request stays under gRPC's 4 MiB.
            ends_in_large_span = len(self._batch) > 1 and len(self._batch[-1][0]) > BATCH_BYTES
            self._request_sizes = [1, len(self._batch) - 1] if ends_in_large_span else [len(self._batch)]
        count = self._request_sizes[-1]
        process = self.assembler.process
        reply = transport.send(process, [encoded for encoded, _ in self._batch[:count]])
        if reply.verdict is Verdict.REFUSED:
            # If the receiver refuses an empty request too, the fault is not in these spans, and we must keep them.
            probe = transport.send(process, [])
            if probe.verdict is not Verdict.DELIVERED:
                return probe if probe.verdict is Verdict.RETRY else reply._replace(verdict=Verdict.FAILED)
            if count > 1:
                self._request_sizes[-1:] = [count - count // 2, count // 2]
                return reply
            reply = Reply(Verdict.DELIVERED, reply.detail, rejected=1)
        if reply.verdict is Verdict.DELIVERED:
            rejected = min(reply.rejected, count)
            self.sent += count - rejected
            self.rejected += rejected
            if rejected:
                self.rejection = reply.detail
            _, last_position = self._batch[count - 1]
            self._move_cursor(Position(*last_position), count, rejected)
            del self._batch[:count]
            self._request_sizes.pop()
        return reply

    def _move_cursor(self, position: Position, spans: int, rejected: int, *, done: bool = False) -> None:
        old = self.cursor
        self.cursor = Cursor(max(position, old.position), old.spans + spans, old.rejected + rejected, done)
        if self.cursor != old:
            try:
                self.stream.save_cursor(self._key, self.cursor)
            except OSError:
                self.remembers = False
