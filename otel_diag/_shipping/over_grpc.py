"""Sends OTLP over gRPC, with the official exporter's settings."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import urlsplit

import grpc

from .._settings.destination import Destination
from .._version import __version__
from .transport import Reply, RequestResult, Transport, as_text, provided_credentials, read_response

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_COMPRESSION = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
# With a pool of its own, a new channel does not inherit the last one's wait before reconnecting.
_OPTIONS = (("grpc.primary_user_agent", f"otel-diag/{__version__}"), ("grpc.use_local_subchannel_pool", 1))


class GrpcTransport(Transport):
    """Calls a collector's trace service, over a channel that is opened at the first request."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._channel: grpc.Channel | None = None

    def _connect(self) -> grpc.Channel:
        destination = self._destination
        address = urlsplit(destination.url)
        target = address.netloc if address.scheme in ("http", "https") else destination.url
        compression = _COMPRESSION.get(destination.compression)
        if not destination.uses_tls:
            return grpc.insecure_channel(target, _OPTIONS, compression)
        files = (destination.certificate, destination.client_key, destination.client_certificate)
        credentials = provided_credentials("GRPC") or grpc.ssl_channel_credentials(
            *(Path(file).read_bytes() if file else None for file in files)
        )
        return grpc.secure_channel(target, credentials, _OPTIONS, compression)

    def post(self, request: bytes) -> Reply:
        destination = self._destination
        try:
            channel = self._channel = self._channel or self._connect()
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHOD)
            body = call(request, timeout=destination.timeout, metadata=tuple(destination.headers.items()))
            return read_response(body)
        except grpc.RpcError as error:
            reply = _reply_for(error)
            if reply.status == "UNAVAILABLE":
                self.close()  # The old channel would make our retry wait for its own backoff.
            return reply
        except OSError as error:
            return Reply(
                RequestResult.FAILED if isinstance(error, FileNotFoundError) else RequestResult.RETRY, str(error)
            )
        except ValueError as error:
            if "metadata" in str(error):
                # The error's own text would show the header's value, which may be a secret.
                return Reply(RequestResult.FAILED, "a configured header is not valid in gRPC")
            return Reply(RequestResult.FAILED, str(error))

    def close(self) -> None:
        channel = self._channel
        self._channel = None
        if channel is not None:
            channel.close()


def _reply_for(error: grpc.RpcError) -> Reply:
    code = error.code().name
    message = error.details() or ""
    detail = f"gRPC {code}: {as_text(message)}"
    delay = _retry_delay(error)
    if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and delay is not None):
        return Reply(RequestResult.RETRY, detail, retry_after=delay, status=code)
    # RESOURCE_EXHAUSTED stands for a spent quota as well as for a message that is too large.
    too_large = code == "RESOURCE_EXHAUSTED" and any(word in message.lower() for word in ("large", "size"))
    if too_large or code == "INVALID_ARGUMENT":
        return Reply(RequestResult.REFUSED, detail, status=code)
    return Reply(RequestResult.FAILED, detail, status=code)


def _retry_delay(error: grpc.RpcError) -> float | None:
    """The seconds that the server asks us to wait. Its RetryInfo may be a trailer of its own, or inside the status."""
    trailers = {item[0]: item[1] for item in error.trailing_metadata() or ()}  # type: ignore[index]
    retry_info = trailers.get("google.rpc.retryinfo-bin")
    status = trailers.get("grpc-status-details-bin")
    if retry_info is None and status is None:
        return None
    from google.protobuf.message import DecodeError
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

    try:
        for detail in status_pb2.Status.FromString(status or b"").details:
            if detail.type_url.endswith("google.rpc.RetryInfo"):
                retry_info = detail.value
        if retry_info is None:
            return None
        delay = error_details_pb2.RetryInfo.FromString(retry_info).retry_delay
    except DecodeError:
        return None
    return float(delay.seconds + delay.nanos / 1e9)
