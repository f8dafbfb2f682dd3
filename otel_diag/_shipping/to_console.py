"""Prints spans to stdout, as the SDK's console exporter does."""

from __future__ import annotations

from collections.abc import Sequence

from .._base.guard import original_stdout
from .._journal.records import ProcessInfo
from .._journal.spans import SpanData
from .readable import readable
from .transport import Reply, RequestResult, Transport


class ConsoleTransport(Transport):
    """Writes each span as JSON in place of sending it."""

    def encode(self, span: SpanData) -> bytes:
        return f"{readable(span).to_json()}\n".encode()

    def pack(self, process: ProcessInfo, spans: Sequence[bytes]) -> bytes:
        return b"".join(spans)

    def post(self, request: bytes) -> Reply:
        try:
            original_stdout.write(request.decode())
            original_stdout.flush()
        except (OSError, ValueError, AttributeError) as error:
            return Reply(RequestResult.FAILED, f"stdout cannot be written: {error}")
        return Reply(RequestResult.DELIVERED)
