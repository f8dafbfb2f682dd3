"""OTLP over gRPC, with the official exporter's settings."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import urlsplit

import grpc

from .._settings.destination import Destination
from .._version import __version__
from .transport import Reply, Transport, Verdict, provided_credentials, read_response

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_COMPRESSION = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
# With a pool of its own, a new channel does not inherit the last one's wait before reconnecting.
_OPTIONS = (("grpc.primary_user_agent", f"otel-diag/{__version__}"), ("grpc.use_local_subchannel_pool", 1))


class GrpcTransport(Transport):
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._channel: grpc.Channel | None = None

    def _connect(self) -> grpc.Channel:
        to = self._destination
        address = urlsplit(to.url)
        target = address.netloc if address.scheme in ("http", "https") else to.url
        if not to.uses_tls:
            return grpc.insecure_channel(target, _OPTIONS, _COMPRESSION.get(to.compression))
        files = (to.certificate, to.client_key, to.client_certificate)
        credentials = provided_credentials("GRPC") or grpc.ssl_channel_credentials(
            *(Path(file).read_bytes() if file else None for file in files)
        )
        return grpc.secure_channel(target, credentials, _OPTIONS, _COMPRESSION.get(to.compression))

    def post(self, request: bytes) -> Reply:
        to = self._destination
        try:
            channel = self._channel = self._channel or self._connect()
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHOD)
            return read_response(call(request, timeout=to.timeout, metadata=tuple(to.headers.items())))
        except grpc.RpcError as error:
            reply = _judge(error)
            if reply.status == "UNAVAILABLE":
                self.close()
            return reply
        except OSError as error:
            return Reply(Verdict.FAILED, str(error))
        except ValueError as error:
            invalid_header = "metadata" in str(error)  # Its text would show the value.
            return Reply(Verdict.FAILED, "a configured header is not valid in gRPC" if invalid_header else str(error))

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()


def _judge(error: grpc.RpcError) -> Reply:
    code, details = error.code().name, " ".join((error.details() or "").split())
    detail, delay = f"gRPC {code}: {ascii(details)[1:-1][:300]}", _retry_delay(error)
    if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and delay is not None):
        return Reply(Verdict.RETRY, detail, retry_after=delay, status=code)
    # RESOURCE_EXHAUSTED stands for a spent quota as well as for a message that is too large.
    too_large = code == "RESOURCE_EXHAUSTED" and any(word in details.lower() for word in ("large", "size"))
    return Reply(Verdict.REFUSED if too_large or code == "INVALID_ARGUMENT" else Verdict.FAILED, detail, status=code)


def _retry_delay(error: grpc.RpcError) -> float | None:
    trailers = {item[0]: item[1] for item in error.trailing_metadata() or ()}  # type: ignore[index]
    encoded, status = trailers.get("google.rpc.retryinfo-bin"), trailers.get("grpc-status-details-bin")
    if encoded is None and status is None:
        return None
    from google.protobuf.message import DecodeError
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

    try:
        for detail in status_pb2.Status.FromString(status or b"").details:
            if detail.type_url.endswith("google.rpc.RetryInfo"):
                encoded = detail.value
        if encoded is None:
            return None
        delay = error_details_pb2.RetryInfo.FromString(encoded).retry_delay
    except DecodeError:
        return None
    return float(delay.seconds + delay.nanos / 1e9)
