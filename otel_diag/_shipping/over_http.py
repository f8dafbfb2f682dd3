"""Sends OTLP over HTTP, with the official exporter's settings."""

from __future__ import annotations

import json
import math
import re
import zlib
from typing import Any

import h11

from .._base.own_imports import own_imports
from .._base.unpatched import time
from .._settings.destination import Destination
from .._version import __version__
from .http_connection import MAX_RESPONSE_BYTES, HttpConnection, Response, TlsFailure
from .http_route import proxy_for
from .transport import Reply, RequestResult, Transport, as_text, provided_credentials, read_response

_RETRYABLE = (429, 502, 503, 504)  # OTLP names these statuses as temporary.
_ABOUT_THE_REQUEST = (400, 413)  # The request is malformed, or too large.
_FASTEST_COMPRESSION = 1
_WINDOW_BITS = {"deflate": zlib.MAX_WBITS, "gzip": zlib.MAX_WBITS + 16}
_MAX_CAUSES = 10
_READABLE_TEXT = re.compile(r"[ -~]{8,200}")
# These errors of TLS only say that the connection broke.
_BROKEN_TLS_CONNECTION = ("SSLEOFError", "SSLZeroReturnError", "SSLSyscallError")


class HttpTransport(Transport):
    """Posts protobuf requests to a collector's URL."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._proxy = proxy_for(destination)
        self._connection: HttpConnection | _SessionConnection | None = None
        self._headers = {"user-agent": f"otel-diag/{__version__}", **destination.headers}
        self._headers["content-type"] = "application/x-protobuf"
        if destination.compression != "none":
            self._headers["content-encoding"] = destination.compression
        session = provided_credentials("HTTP")
        if session or (self._proxy and self._proxy.scheme != "http"):
            self._connection = _SessionConnection(destination, session)
        else:
            try:
                # This reads files and imports modules, which is better done now than in the shipper's thread.
                self._connection = HttpConnection(destination, self._proxy)
            except (TlsFailure, ValueError):
                pass  # `post` meets the same error, and reports it.

    def post(self, request: bytes) -> Reply:
        destination = self._destination
        if not destination.url.lower().startswith(("http://", "https://")):
            return Reply(RequestResult.FAILED, "the endpoint does not begin with http:// or https://")
        if destination.compression != "none":
            compressor = zlib.compressobj(_FASTEST_COMPRESSION, wbits=_WINDOW_BITS[destination.compression])
            request = compressor.compress(request) + compressor.flush()
        try:
            self._connection = self._connection or HttpConnection(destination, self._proxy)
            return _reply_for(self._connection.post(self._headers, request))
        except h11.LocalProtocolError:
            # The error's own text would show the header's value, which may be a secret.
            return Reply(RequestResult.FAILED, "a configured header is not valid in HTTP")
        except h11.RemoteProtocolError:
            return Reply(RequestResult.RETRY, "the response is cut short, or is not HTTP")
        except (OSError, ValueError, TlsFailure) as error:
            return self._reply_for_error(_root_cause(error))

    def _reply_for_error(self, error: BaseException) -> Reply:
        kind = type(error).__name__
        detail = as_text(getattr(error, "strerror", None) or str(error) or kind)
        if isinstance(error, TlsFailure) or (kind.startswith("SSL") and kind not in _BROKEN_TLS_CONNECTION):
            return Reply(RequestResult.FAILED, f"TLS failed: {detail}")
        if isinstance(error, ValueError):
            return Reply(RequestResult.FAILED, detail)
        return Reply(RequestResult.RETRY, f"the proxy failed: {detail}" if self._proxy else detail)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()


class _SessionConnection:
    """Posts with the program's `requests`, for a credential provider's session and for SOCKS and HTTPS proxies."""

    def __init__(self, destination: Destination, session: Any) -> None:
        with own_imports:
            import requests

        self._destination = destination
        self._session: Any = session or requests.Session()

    def post(self, headers: dict[str, str], body: bytes) -> Response:
        to = self._destination
        h11.Request(method="POST", target="/", headers=[("host", to.host), *headers.items()])  # It checks the headers.
        with self._session.post(
            to.url,
            data=body,
            headers=headers,
            timeout=to.timeout,
            verify=to.certificate or True,
            cert=(to.client_certificate, to.client_key) if to.client_key else to.client_certificate,
            allow_redirects=False,
            stream=True,
        ) as response:
            received = next(response.iter_content(MAX_RESPONSE_BYTES), b"")
            return Response(response.status_code, response.reason or "", dict(response.headers.lower_items()), received)

    def close(self) -> None:
        self._session.close()


def _reply_for(response: Response) -> Reply:
    status = response.status
    body = response.body
    content_type = as_text(response.headers.get("content-type", "").partition(";")[0].lower())
    detail = f"HTTP {status} {as_text(response.reason)}".rstrip()
    if 200 <= status < 300:
        try:
            if "html" in content_type or body.lstrip().startswith(b"<"):
                raise ValueError(content_type)  # A web page has answered, so no collector has the spans.
            return _read_json(body) if "json" in content_type and body else read_response(body)
        except (ValueError, TypeError, AttributeError):
            return Reply(
                RequestResult.FAILED,
                f"{detail} with {content_type or 'a body'} that is no OTLP response",
                status=status,
            )
    if status in _RETRYABLE:
        return Reply(
            RequestResult.RETRY, detail, retry_after=_retry_delay(response.headers.get("retry-after")), status=status
        )
    if status in _ABOUT_THE_REQUEST:
        # The body may be protobuf, JSON or text. In each, the longest readable stretch is likely to be the message.
        reason = max(_READABLE_TEXT.findall(body.decode("latin-1")), key=len, default="")
        return Reply(RequestResult.REFUSED, f"{detail}: {reason}" if reason else detail, status=status)
    return Reply(RequestResult.FAILED, detail, status=status)


def _read_json(body: bytes) -> Reply:
    """Reads an `ExportTraceServiceResponse` in its JSON form."""
    partial = json.loads(body).get("partialSuccess") or {}
    message = str(partial.get("errorMessage", ""))
    return Reply(RequestResult.DELIVERED, as_text(message), rejected=int(partial.get("rejectedSpans", 0)))


def _retry_delay(retry_after: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date. None if it is missing or not valid."""
    if not retry_after:
        return None
    try:
        if retry_after[0].isdigit():
            seconds = float(retry_after)
        else:
            with own_imports:
                from email.utils import parsedate_to_datetime
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, TypeError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _root_cause(error: BaseException) -> BaseException:
    """The innermost exception. The outer ones of `requests` repeat the address, which may hold a token."""
    for _ in range(_MAX_CAUSES if type(error).__module__.startswith("requests") else 0):
        error = error.__cause__ or error.__context__ or error
    return error
