"""Sends a batch of spans from any number of streams. If the receiver will not take it, this finds the spans at fault.

A receiver that is down, or wrongly set up, answers just as it does to a bad span. So no span is given up until a
*witness*, which is another span sent alone, has shown that the receiver works.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from itertools import groupby

from .._base.unpatched import time
from .._journal.records import ProcessInfo
from .transport import Reply, RequestResult, Transport

BATCH_BYTES = 1 << 20

# A storage gives these answers both when it is down and when it cannot store one of the spans.
_AMBIGUOUS_STATUSES = (500, 503, "INTERNAL", "UNKNOWN", "UNAVAILABLE")
_FAILURES_BEFORE_SEARCH = 3
# A search that meets this many failures in a row stops, since the receiver may have gone down meanwhile.
_MAX_FAILURES_IN_SEARCH = 48
_WITNESSES = 8
_REPEATS = 3  # A receiver that fails by chance seldom takes this many requests in a row.
# A span that seems to be at fault is tried again after each of these pauses, in seconds.
_PAUSES_BEFORE_GIVING_UP = (0.0, 0.05, 0.1, 0.2)

# This has the fields of a `Position` and compares like one. The real class is too slow to build for each span.
PlainPosition = tuple[int, int, int]


class Fate(enum.Enum):
    WAITING = enum.auto()
    DELIVERED = enum.auto()
    REJECTED = enum.auto()  # It is refused for good, and counted.


class Outgoing:
    """An encoded span, with the position of its end in its stream."""

    __slots__ = ("data", "fate", "position", "process")

    def __init__(self, process: ProcessInfo, data: bytes, position: PlainPosition) -> None:
        self.process = process
        self.data = data
        self.position = position
        self.fate = Fate.WAITING


class _Interrupted(Exception):
    """Ends a search, because of a reply that has nothing to do with the spans or because the caller is leaving."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class BatchSender:
    """Sends batches to one destination, sets the fate of their spans, and keeps the totals."""

    def __init__(self, transport: Callable[[], Transport]) -> None:
        self.sent = self.rejected = 0
        self.rejection = ""  # The receiver's reason for the last spans that it rejected.
        # The times are those of `time.monotonic`.
        self.delivered_at = time.monotonic()
        self.failing_since: float | None = None
        self.last_failure: Reply | None = None  # None if the last request was delivered.
        self._transport = transport
        self._going_on: Callable[[], bool] = lambda: True
        self._failures_in_a_row = 0
        self._ambiguous_failures = 0  # The last ones among those.

    @property
    def needs_witnesses(self) -> bool:
        """Whether the batch keeps failing. All of its spans may be at fault, so it should be given more."""
        is_refused = self.last_failure is not None and self.last_failure.verdict is RequestResult.REFUSED
        return is_refused or self._ambiguous_failures >= _FAILURES_BEFORE_SEARCH

    def send(self, batch: list[Outgoing], going_on: Callable[[], bool]) -> Reply | None:
        """Returns the failure that stopped it, if one did. Spans may be left waiting even if none did."""
        self._going_on = going_on
        for spans in _requests(batch):
            reply = self._request(spans)
            try:
                if reply.verdict is RequestResult.REFUSED:
                    return self._search_refused(spans, _waiting(batch), reply)
                if _is_ambiguous(reply) and (self.needs_witnesses or reply.verdict is RequestResult.FAILED):
                    return self._search_ambiguous(_waiting(batch), reply)
            except _Interrupted as interruption:
                return interruption.reply
            if reply.verdict is not RequestResult.DELIVERED:
                return reply
            if not going_on():
                break
        return None

    def _request(self, spans: list[Outgoing]) -> Reply:
        transport = self._transport()
        groups = (list(group) for _, group in groupby(spans, key=lambda span: id(span.process)))
        parts = [transport.pack(group[0].process, [span.data for span in group]) for group in groups]
        reply = transport.post(b"".join(parts))
        if reply.verdict is not RequestResult.DELIVERED:
            self.last_failure = reply
            self._failures_in_a_row += 1
            self.failing_since = self.failing_since or time.monotonic()
            self._ambiguous_failures = self._ambiguous_failures + 1 if _is_ambiguous(reply) else 0
            return reply
        self.last_failure = self.failing_since = None
        self._failures_in_a_row = self._ambiguous_failures = 0
        self.delivered_at = time.monotonic()
        spans = _waiting(spans)
        # A partial success says how many spans were rejected, but not which.
        rejected = min(max(reply.rejected, 0), len(spans))
        self._reject(spans[:rejected], reply)
        for span in spans[rejected:]:
            span.fate = Fate.DELIVERED
        self.sent += len(spans) - rejected
        return reply

    def _reject(self, spans: list[Outgoing], reply: Reply) -> None:
        for span in spans:
            span.fate = Fate.REJECTED
            self.rejected += 1
            self.rejection = reply.detail

    def _is_taken(self, spans: list[Outgoing], failure: Reply) -> bool:
        """Makes one request of the search for the cause of `failure`."""
        if not self._going_on():
            raise _Interrupted(failure._replace(verdict=RequestResult.RETRY))
        reply = self._request(spans)
        if reply.verdict not in (RequestResult.DELIVERED, RequestResult.REFUSED) and not _is_ambiguous(reply):
            raise _Interrupted(reply)
        return reply.verdict is RequestResult.DELIVERED

    def _failing_alone(self, parts: list[list[Outgoing]], failure: Reply) -> Iterator[Outgoing]:
        """Sends the parts, halving each that fails, and yields the spans that fail on their own."""
        stack = parts[::-1]
        while stack and self._failures_in_a_row < _MAX_FAILURES_IN_SEARCH:
            spans = stack.pop()
            if not spans or self._is_taken(spans, failure):
                continue
            if len(spans) == 1:
                yield spans[0]
            else:
                stack += _halves(spans)[::-1]

    def _search_refused(self, refused: list[Outgoing], batch: list[Outgoing], failure: Reply) -> Reply | None:
        """For a receiver that says that the request is at fault."""
        if len(batch) == 1 or not any(self._is_taken([each], failure) for each in _witnesses(batch)):
            return failure._replace(verdict=RequestResult.FAILED)
        for span in self._failing_alone(_halves(_waiting(refused)), failure):
            reply = self.last_failure
            if reply is None or reply.verdict is not RequestResult.REFUSED:
                return reply
            self._reject([span], reply)
        return None

    def _search_ambiguous(self, batch: list[Outgoing], failure: Reply) -> Reply | None:
        """For an answer that an outage would give too. Witnesses go before the search, and between the last tries."""
        witnesses = _witnesses(batch)
        if len(witnesses) < 2:
            return failure
        # Each attempt begins with another witness, since that too may be at fault.
        first = witnesses.pop((self._ambiguous_failures // 2 - 1) % len(witnesses))
        if not self._is_taken([first], failure):
            return failure
        held_back = witnesses[-len(_PAUSES_BEFORE_GIVING_UP) :]
        others = [span for span in _waiting(batch) if span not in held_back]
        suspects = list(self._failing_alone(list(_requests(others)), failure))
        for pause in _PAUSES_BEFORE_GIVING_UP:
            witness = held_back.pop() if held_back else None
            if witness and not self._is_taken([witness], failure):
                suspects.append(witness)
                witness = None
            # Without a new witness, one that has been delivered goes again. A receiver merges the identical copies.
            if suspects and not witness and not all(self._is_taken([first], failure) for _ in range(_REPEATS)):
                return failure
            if suspects:
                time.sleep(pause)
                suspects = [span for span in suspects if not self._is_taken([span], failure)]
        self._reject(suspects, failure)
        return None


def _is_ambiguous(reply: Reply) -> bool:
    return reply.status in _AMBIGUOUS_STATUSES and reply.retry_after is None


def _waiting(spans: list[Outgoing]) -> list[Outgoing]:
    return [span for span in spans if span.fate is Fate.WAITING]


def _halves(spans: list[Outgoing]) -> list[list[Outgoing]]:
    middle = len(spans) // 2
    return [spans[:middle], spans[middle:]]


def _requests(spans: list[Outgoing]) -> Iterator[list[Outgoing]]:
    """Cuts spans into requests of about BATCH_BYTES. A larger span goes alone, to stay under gRPC's 4 MiB."""
    request: list[Outgoing] = []
    size = 0
    for span in spans:
        if request and (size >= BATCH_BYTES or len(span.data) > BATCH_BYTES):
            yield request
            request = []
            size = 0
        request.append(span)
        size += len(span.data)
    if request:
        yield request


def _witnesses(spans: list[Outgoing]) -> list[Outgoing]:
    """The smallest span, which is the least likely to be at fault, and then some from all over the batch."""
    smallest = min(spans, key=lambda span: len(span.data))
    step = max(len(spans) // _WITNESSES, 1)
    return [smallest, *(span for span in spans[::-step] if span is not smallest)][:_WITNESSES]
