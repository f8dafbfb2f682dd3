"""What a live run has open, read as its journal grows."""

from __future__ import annotations

import time

from ..._codec import Struct
from ..._journal.assembler import Assembler
from ..._journal.folders import streams_of
from ..._journal.reader import LenientReader, Reader
from ..._journal.spans import BoundedSpan
from .span_facts import RecordedNode, is_node


class OpenEntry(Struct):
    """An open span or a running step, as the JSON of `otel-diag show --follow` gives it."""

    name: str
    depth: int
    pid: int
    seconds: float


class Watch:
    """Follows a run. It keeps only the spans that are open, so its memory does not grow with the journal."""

    def __init__(self, run: str) -> None:
        self._run = run
        self.quiet_since = time.monotonic()  # No process has recorded anything since this time.
        self._streams: dict[str, tuple[Reader, Assembler[BoundedSpan]]] = {}

    def update(self) -> bool:
        """Reads what is new, and returns whether any process is still writing."""
        for stream in streams_of(self._run):
            if stream.name not in self._streams and stream.segments():
                self._streams[stream.name] = (LenientReader(stream), Assembler(BoundedSpan))
        for reader, assembler in self._streams.values():
            position = reader.position
            for _ in assembler.finished(reader.records()):
                pass
            if reader.position != position:
                self.quiet_since = time.monotonic()
        return not all(reader.ended for reader, _ in self._streams.values())

    @property
    def writers(self) -> list[int]:
        """The ids of the processes that are still recording."""
        return [reader.stream.pid for reader, _ in self._streams.values() if not reader.ended]

    @property
    def supervisor(self) -> tuple[int, str] | None:
        """The id and the report folder of `otel-diag run`, if that is supervising the run."""
        for reader, assembler in self._streams.values():
            for note in assembler.notes if not reader.ended else ():
                if note.kind == "supervisor":
                    return reader.stream.pid, str(note.details.get("reports"))
        return None

    def open_entries(self) -> list[OpenEntry]:
        """The open spans and running steps, in tree order."""
        children = self._open_spans_by_parent()
        now = time.time_ns()
        entries = []
        pending = [(root, 0) for root in reversed(children.get(None, []))]
        while pending:
            span, depth = pending.pop()
            name = RecordedNode.of(span).label if is_node(span) else span.name
            entries.append(OpenEntry(name, depth, span.process.pid, (now - span.start.time) / 1e9))
            for step in span.running_steps:
                entries.append(OpenEntry(f"step {step.name}", depth + 1, span.process.pid, (now - step.time) / 1e9))
            pending += [(child, depth + 1) for child in reversed(children.get(span.start.span, []))]
        return entries

    def _open_spans_by_parent(self) -> dict[bytes | None, list[BoundedSpan]]:
        """Spans whose parent is not open are listed under None."""
        open_spans: dict[bytes, BoundedSpan] = {}
        for reader, assembler in self._streams.values():
            if not reader.ended:
                open_spans.update(assembler.open)
        children: dict[bytes | None, list[BoundedSpan]] = {}
        for span in sorted(open_spans.values(), key=lambda span: span.start.time):
            parent_id = span.parent_id if span.parent_id in open_spans else None
            children.setdefault(parent_id, []).append(span)
        return children
