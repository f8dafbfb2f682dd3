"""What a live run has open, read as the journal grows and in memory that does not."""

from __future__ import annotations

import time
from collections import deque
from typing import Any

from .._journal.folders import streams_of
from .._journal.reader import Reader
from .._journal.spans import Assembler, SpanData
from .run import describe_node, is_node, node_label


class Watch:
    def __init__(self, run: str) -> None:
        self._run = run
        self._streams: dict[str, tuple[Reader, Assembler]] = {}

    def update(self) -> bool:
        """Reads what is new, and says whether any process is still writing."""
        for stream in streams_of(self._run):
            if stream.name not in self._streams and stream.segments():
                self._streams[stream.name] = Reader(stream), Assembler(bounded=True)
        for reader, assembler in self._streams.values():
            deque(assembler.finished(reader.records()), maxlen=0)
        return not all(reader.ended for reader, _ in self._streams.values())

    def open_work(self) -> list[dict[str, Any]]:
        """Open spans and running steps, in tree order."""
        spans = {
            key: span for reader, held in self._streams.values() if not reader.ended for key, span in held.open.items()
        }
        below: dict[bytes | None, list[SpanData]] = {}
        for span in sorted(spans.values(), key=lambda each: each.start.time):
            parent = span.start.ancestor or span.start.parent
            below.setdefault(parent if parent in spans else None, []).append(span)
        now, found = time.time_ns(), []
        pending = [(span, 0) for span in below.get(None, [])[::-1]]
        while pending:
            span, depth = pending.pop()
            node = describe_node(span) if is_node(span) else None
            entries = [(node_label(node) if node else span.name, span.start.time, depth)]
            entries += [(f"step {each.name}", each.time, depth + 1) for each in span.running_steps]
            for name, since, level in entries:
                found.append({"name": name, "depth": level, "pid": span.process.pid, "seconds": (now - since) / 1e9})
            pending += [(each, depth + 1) for each in below.get(span.start.span, [])[::-1]]
        return found
