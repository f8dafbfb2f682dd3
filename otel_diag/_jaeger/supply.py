"""Makes sure that a Jaeger has a trace, by sending it the spans that it lacks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._journal.folders import Cursor, Position, streams_of
from .._journal.reader import tally
from .._journal.records import ProcessInfo
from .._journal.spans import SpanData
from .._report.text.wording import counted
from .._settings.destination import Destination
from .._shipping.batch import BATCH_BYTES
from .._shipping.connect import transport_for
from .._shipping.transport import RequestResult, Transport
from . import JaegerError, api

# Jaeger gets this many seconds to show one more of the spans that it was sent.
_STALL_TIMEOUT = 20.0


def supply(jaeger: str, destination: Destination, trace: bytes, spans: Iterable[SpanData]) -> int:
    """Sends the ended spans of `trace` that Jaeger lacks, sampled or not, and waits until all can be read there.

    Returns how many such spans there are, with those that Jaeger already had.
    """
    present = api.span_ids(jaeger, trace)
    sent_ids: list[bytes] = []
    span_count = 0

    def missing() -> Iterator[SpanData]:
        nonlocal span_count
        for span in spans:
            if span.start.trace == trace and span.end is not None:
                span_count += 1
                if span.start.span not in present:
                    sent_ids.append(span.start.span)
                    yield span

    transport = transport_for(destination)
    for process, batch in _batches(missing(), transport):
        reply = transport.send(process, batch)
        if reply.verdict is not RequestResult.DELIVERED:
            raise JaegerError(f"cannot send to {destination}: {reply.detail}; for the cause, try: otel-diag doctor")
    transport.close()
    if lacking := api.wait_for(jaeger, trace, sent_ids, _STALL_TIMEOUT):
        raise JaegerError(
            f"{destination} took the spans, but the Jaeger at {jaeger} still lacks {counted(lacking, 'span')}"
        )
    return span_count


def mark_delivered(run: str, destination: Destination) -> None:
    """Notes that the whole run has reached `destination`, so that `otel-diag send` does not repeat it."""
    for stream in streams_of(run):
        try:
            past_the_end = Position(max(stream.segments(), default=0) + 1)
            stream.save_cursor(destination.key, Cursor(past_the_end, tally(stream).spans_to_send, done=True))
        except OSError:
            continue  # The run is a read-only copy.


def _batches(spans: Iterable[SpanData], transport: Transport) -> Iterator[tuple[ProcessInfo, list[bytes]]]:
    """Encoded spans by process. A `Follower` cannot make these, because a copy's spans are in no journal."""
    pending: dict[int, tuple[ProcessInfo, list[bytes]]] = {}
    pending_bytes = 0
    for span in spans:
        encoded = transport.encode(span)
        if pending_bytes + len(encoded) > BATCH_BYTES:
            yield from pending.values()
            pending = {}
            pending_bytes = 0
        _, batch = pending.setdefault(id(span.process), (span.process, []))
        batch.append(encoded)
        pending_bytes += len(encoded)
    yield from pending.values()
