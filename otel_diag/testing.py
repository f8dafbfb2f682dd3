"""Collects the spans that a block records, for tests. Nothing is written or sent meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

try:
    from opentelemetry.sdk.trace import ReadableSpan
except ImportError as _error:
    # A copy that `otel-diag run` has lent comes without its dependencies.
    raise ImportError("otel_diag.testing gives the SDK's spans, so it needs the package opentelemetry-sdk") from _error

from ._base.blocks import own_block as _own_block
from ._journal import framing as _framing
from ._journal import records as _records
from ._journal.assembler import Assembler as _Assembler
from ._journal.spans import BoundedSpan as _BoundedSpan
from ._shipping.readable import readable as _readable
from ._tracing.state import tracing as _tracing
from ._version import __version__ as _version

__all__ = ["capture"]


class _ListJournal:
    """A journal that collects spans in a list. It encodes and decodes them first, so a test sees what is stored."""

    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []
        self.spans_to_send = 0
        self.failures = 0
        self.closed = False
        self._assembler = _Assembler(_BoundedSpan)
        self._assembler.process = _records.ProcessInfo(resource={"service.name": "test"}, version=_version)
        self._lock = threading.RLock()

    def write(self, record: tuple[Any, ...], site: Any = None) -> None:
        site_data = _framing.frame(site.record) if site else b""
        data = site_data + _framing.frame(record)
        with self._lock:
            records = (each for each, _ in _framing.scan(data, 0, None))
            self.spans += map(_readable, self._assembler.finished(records))


@_own_block
def capture() -> Iterator[list[ReadableSpan]]:
    """A `with` block for tests, which turns tracing on in this process and yields a list.

    Each span is added to the list as it ends, as the SDK's `ReadableSpan`. Nothing is written or sent meanwhile. The
    pytest fixture `diag_spans` is that list.
    """
    journal = _ListJournal()
    with _tracing.capture_into(journal):
        yield journal.spans
