"""Sends OTLP over HTTP, with the official exporter's settings."""

from __future__ import annotations

import gzip
import json
import math
import re
import sys
import zlib
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from .._settings.destination import Destination
from .._unpatched import time
from .._version import __version__
from . import own_requests
from .transport import Reply, Transport, Verdict, as_text, provided_credentials, read_response

if TYPE_CHECKING:
    import requests

_RETRYABLE = (429, 502, 503, 504)  # OTLP names these statuses as temporary.
_ABOUT_THE_REQUEST = (400, 413)  # The request is malformed, or too large.
_LARGEST_RESPONSE = 64 << 10
_FASTEST_COMPRESSION = 1
_MAX_CAUSES = 10
_READABLE_TEXT = re.compile(r"[ -~]{8,200}")


class HttpTransport(Transport):
    """Posts protobuf requests to a collector's URL."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        # A provider's session is made with the program's `requests`, and raises the exceptions of that.
        provided = provided_credentials("HTTP")
        self._requests = sys.modules["requests"] if provided else own_requests.requests
        self._session: requests.Session = provided or self._requests.Session()
        if destination.is_local_jaeger:
            self._session.trust_env = False  # No proxy from the environment may come in between.
        self._headers = {"user-agent": f"otel-diag/{__version__}", **destination.headers}
        self._headers["content-type"] = "application/x-protobuf"
        if destination.compression != "none":
            self._headers["content-encoding"] = destination.compression

    def post(self, request: bytes) -> Reply:
        destination = self._destination
        if not destination.url.lower().startswith(("http://", "https://")):
            return Reply(Verdict.FAILED, "the endpoint does not begin with http:// or https://")
        if destination.compression == "gzip":
            request = gzip.compress(request, _FASTEST_COMPRESSION)
        elif destination.compression != "none":
            request = zlib.compress(request, _FASTEST_COMPRESSION)
        errors = self._requests.exceptions
        own_requests.set_deadline(destination.timeout)
        try:
            with self._session.post(
                destination.url,
                data=request,
                headers=self._headers,
                timeout=destination.timeout,
                verify=destination.certificate or True,
                cert=_client_certificate(destination),
                allow_redirects=False,
                stream=True,
            ) as response:
                return _reply_for(response, _read_body(response))
        except errors.InvalidHeader:
            # The error's own text would show the header's value, which may be a secret.
            return Reply(Verdict.FAILED, "a configured header is not valid in HTTP")
        except errors.SSLError as error:
            return Reply(Verdict.FAILED, f"TLS failed: {_root_cause(error)}")
        except errors.ProxyError as error:
            return Reply(Verdict.RETRY, f"the proxy failed: {_root_cause(error)}")
        except (errors.ConnectionError, errors.Timeout, errors.ChunkedEncodingError) as error:
            return Reply(Verdict.RETRY, _root_cause(error))
        except (OSError, ValueError) as error:
            return Reply(Verdict.FAILED, _root_cause(error))

    def close(self) -> None:
        self._session.close()


def _client_certificate(destination: Destination) -> tuple[str, str] | str | None:
    """The `cert` argument of `requests`: the certificate's file, with that of its key if there is one."""
    if destination.client_certificate and destination.client_key:
        return destination.client_certificate, destination.client_key
    return destination.client_certificate


def _read_body(response: requests.Response) -> bytes:
    """Reads only the beginning of a long body, since a wrong endpoint may send any amount."""
    body = b""
    for chunk in response.iter_content(_LARGEST_RESPONSE):
        body += chunk
        if len(body) >= _LARGEST_RESPONSE:
            break
    return body


def _reply_for(response: requests.Response, body: bytes) -> Reply:
    status = response.status_code
    content_type = as_text(response.headers.get("content-type", "").partition(";")[0].lower())
    detail = f"HTTP {status} {as_text(response.reason or '')}".rstrip()
    if 200 <= status < 300:
        try:
            if "html" in content_type or body.lstrip().startswith(b"<"):
                raise ValueError(content_type)  # A web page has answered, so no collector has the spans.
            return _read_json(body) if "json" in content_type and body else read_response(body)
        except (ValueError, TypeError, AttributeError):
            return Reply(
                Verdict.FAILED, f"{detail} with {content_type or 'a body'} that is no OTLP response", status=status
            )
    if status in _RETRYABLE:
        return Reply(
            Verdict.RETRY, detail, retry_after=_retry_delay(response.headers.get("retry-after")), status=status
        )
    if status in _ABOUT_THE_REQUEST:
        # The body may be protobuf, JSON or text. In each, the longest readable stretch is likely to be the message.
        reason = max(_READABLE_TEXT.findall(body.decode("latin-1")), key=len, default="")
        return Reply(Verdict.REFUSED, f"{detail}: {reason}" if reason else detail, status=status)
    return Reply(Verdict.FAILED, detail, status=status)


def _read_json(body: bytes) -> Reply:
    """Reads an `ExportTraceServiceResponse` in its JSON form."""
    partial = json.loads(body).get("partialSuccess") or {}
    message = str(partial.get("errorMessage", ""))
    return Reply(Verdict.DELIVERED, as_text(message), rejected=int(partial.get("rejectedSpans", 0)))


def _retry_delay(retry_after: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date. None if it is missing or not valid."""
    try:
        text = retry_after or ""
        seconds = float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, TypeError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _root_cause(error: BaseException) -> str:
    """The text of the innermost exception. The outer ones repeat the address, which may hold a token."""
    for _ in range(_MAX_CAUSES):
        error = error.__cause__ or error.__context__ or error
    return as_text(getattr(error, "strerror", None) or str(error) or type(error).__name__)
