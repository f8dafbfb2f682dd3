"""Collects the spans that a block records, for tests. Nothing is written or sent meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from ._export.readable import readable as _readable
from ._journal import framing as _framing
from ._journal import records as _records
from ._journal.spans import Assembler as _Assembler
from ._record import runtime as _runtime
from ._version import __version__ as _version

__all__ = ["capture"]


class _ListJournal:
    """Takes records the whole way that they go on disk, so that a test sees what a collector would."""

    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []
        self.owed = self.failures = 0
        self.closed = False
        self._assembler = _Assembler(bounded=True)
        self._assembler.process = _records.ProcessInfo(resource={"service.name": "test"}, version=_version)
        self._turn = threading.RLock()

    def write(self, record: tuple[Any, ...], site: Any = None) -> None:
        data = (_framing.frame(site.record) if site else b"") + _framing.frame(record)
        with self._turn:
            records = (each for each, _ in _framing.scan(data, 0, None))
            self.spans += map(_readable, self._assembler.finished(records))


@contextmanager
def capture() -> Iterator[list[ReadableSpan]]:
    """Turns tracing on in this process, and yields a list to which each span is added as it ends."""
    runtime, journal = _runtime.runtime, _ListJournal()
    before = runtime.sink, runtime.given, _runtime.current.get()
    runtime.sink = journal
    _runtime.current.set(None)
    runtime.load(again=True)
    try:
        yield journal.spans
    finally:
        runtime.sink, runtime.given, outer = before
        _runtime.current.set(outer)
        runtime.load(again=True)
