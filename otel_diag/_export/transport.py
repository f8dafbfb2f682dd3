"""What the shipper asks of a destination, and how it reads the answer."""

from __future__ import annotations

import enum
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._journal.records import ProcessInfo
from .._journal.spans import SpanData
from .encoding import encode_request, encode_span


class Verdict(enum.Enum):
    DELIVERED = enum.auto()
    RETRY = enum.auto()  # OTLP says that this will pass.
    REFUSED = enum.auto()  # Something in the request is at fault.
    FAILED = enum.auto()  # Something in the set-up is.


class Reply(NamedTuple):
    verdict: Verdict
    detail: str = ""
    rejected: int = 0
    retry_after: float | None = None
    status: int | str | None = None


class Transport(ABC):
    def encode(self, span: SpanData) -> bytes:
        return encode_span(span)

    def send(self, process: ProcessInfo, spans: Sequence[bytes]) -> Reply:
        return self.post(encode_request(process, spans))

    @abstractmethod
    def post(self, request: bytes) -> Reply: ...

    def close(self) -> None:  # noqa: B027
        """Drops the connection; the next request makes a new one."""


def read_response(body: bytes) -> Reply:
    """An `ExportTraceServiceResponse`; ValueError if it is none."""
    if body in (b"", b"\x0a\x00"):  # The usual answers, read without importing protobuf.
        return Reply(Verdict.DELIVERED)
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        partial = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:
        raise ValueError("not an OTLP response") from None
    return Reply(Verdict.DELIVERED, partial.error_message[:200], max(partial.rejected_spans, 0))


def provided_credentials(protocol: str) -> Any:
    """What the credential provider named in the official exporters' variables gives, or None."""
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}"
    name = os.environ.get(f"{prefix}_TRACES_CREDENTIAL_PROVIDER") or os.environ.get(f"{prefix}_CREDENTIAL_PROVIDER")
    if not name:
        return None
    from importlib.metadata import entry_points

    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return entry.load()()
    raise LookupError(f"no credential provider named {name!r} is installed")
