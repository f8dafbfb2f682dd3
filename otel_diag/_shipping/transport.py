"""What the shipper asks of a destination, and how it reads the answer."""

from __future__ import annotations

import enum
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.own_imports import own_imports
from .._journal.records import ProcessInfo
from .._journal.spans import SpanData
from .encoding import encode_request, encode_span

_MAX_DETAIL_LENGTH = 300
# These are an empty response and one with an empty `partial_success`. We know them without importing protobuf.
_USUAL_RESPONSES = (b"", b"\x0a\x00")


class RequestResult(enum.Enum):
    """What came of a request, which decides what is done with its spans."""

    DELIVERED = enum.auto()
    RETRY = enum.auto()  # The failure is one that OTLP counts as temporary.
    REFUSED = enum.auto()  # Something in the request is at fault.
    FAILED = enum.auto()  # Something in the set-up is at fault, such as the address or the credentials.


class Reply(NamedTuple):
    """The outcome of one request, in the same terms for every protocol."""

    verdict: RequestResult
    detail: str = ""  # This is shown to the user, so a receiver's words must have passed through `as_text`.
    rejected: int = 0  # The spans that the receiver rejected, though it took the request.
    retry_after: float | None = None  # The seconds that the receiver asked us to wait.
    status: int | str | None = None  # The HTTP status, or the name of the gRPC code.


class Transport(ABC):
    """Carries spans to one destination. A subclass supplies `post`, and reports failures in its reply."""

    def encode(self, span: SpanData) -> bytes:
        return encode_span(span)

    def pack(self, process: ProcessInfo, spans: Sequence[bytes]) -> bytes:
        """A request with spans of one process, each as `encode` gave it. Several such, joined, are one request too."""
        return encode_request(process, spans)

    def send(self, process: ProcessInfo, spans: Sequence[bytes]) -> Reply:
        return self.post(self.pack(process, spans))

    @abstractmethod
    def post(self, request: bytes) -> Reply:
        """Sends one encoded request, without retrying."""

    def close(self) -> None:  # noqa: B027
        """Drops the connection; the next request makes a new one."""


def as_text(words: str) -> str:
    """A receiver's words on one short line, where no character can act on a terminal."""
    return ascii(" ".join(words.split()))[1:-1][:_MAX_DETAIL_LENGTH]


def read_response(body: bytes) -> Reply:
    """Reads an `ExportTraceServiceResponse`, or raises ValueError if the body is not one."""
    if body in _USUAL_RESPONSES:
        return Reply(RequestResult.DELIVERED)
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        partial = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:
        raise ValueError("not an OTLP response") from None
    return Reply(RequestResult.DELIVERED, as_text(partial.error_message), partial.rejected_spans)


def provided_credentials(protocol: str) -> Any:
    """What the credential provider named in the official exporters' variables gives, or None."""
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}"
    name = os.environ.get(f"{prefix}_TRACES_CREDENTIAL_PROVIDER") or os.environ.get(f"{prefix}_CREDENTIAL_PROVIDER")
    if not name:
        return None
    with own_imports:
        from importlib.metadata import entry_points

    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return entry.load()()
    raise LookupError(f"no credential provider named {name!r} is installed")
