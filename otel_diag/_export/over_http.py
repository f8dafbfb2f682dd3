"""OTLP over HTTP, with the official exporter's settings."""

from __future__ import annotations

import gzip
import json
import logging
import math
import re
import time
import zlib
from email.utils import parsedate_to_datetime

import requests

from .._guard import recording_suppressed
from .._settings.destination import Destination
from .._version import __version__
from .transport import Reply, Transport, Verdict, provided_credentials, read_response

_RETRYABLE = (429, 502, 503, 504)
_ABOUT_THE_REQUEST = (400, 413)
_LARGEST_RESPONSE = 64 << 10

# A program that logs at DEBUG would otherwise print a line for each of our requests.
logging.getLogger("urllib3.connectionpool").addFilter(lambda record: not recording_suppressed.get())


class HttpTransport(Transport):
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._session: requests.Session = provided_credentials("HTTP") or requests.Session()
        self._session.trust_env &= not destination.is_local_jaeger
        self._headers = {"user-agent": f"otel-diag/{__version__}", **destination.headers}
        self._headers["content-type"] = "application/x-protobuf"
        if destination.compression != "none":
            self._headers["content-encoding"] = destination.compression

    def post(self, request: bytes) -> Reply:
        to = self._destination
        if not to.url.lower().startswith(("http://", "https://")):
            return Reply(Verdict.FAILED, "the endpoint does not begin with http:// or https://")
        if to.compression != "none":
            request = gzip.compress(request, 1) if to.compression == "gzip" else zlib.compress(request, 1)
        try:
            with self._session.post(
                to.url,
                data=request,
                headers=self._headers,
                timeout=to.timeout,
                verify=to.certificate or True,
                cert=(to.client_certificate, to.client_key)
                if to.client_certificate and to.client_key
                else to.client_certificate,
                allow_redirects=False,
                stream=True,
            ) as response:
                body = b""
                for chunk in response.iter_content(_LARGEST_RESPONSE):
                    body += chunk
                    if len(body) >= _LARGEST_RESPONSE:
                        break
                return _judge(response, body)
        except requests.exceptions.InvalidHeader:
            return Reply(Verdict.FAILED, "a configured header is not valid in HTTP")  # Its text would show the value.
        except requests.exceptions.SSLError as error:
            return Reply(Verdict.FAILED, f"TLS failed: {_root_cause(error)}")
        except requests.exceptions.ProxyError as error:
            return Reply(Verdict.RETRY, f"the proxy failed: {_root_cause(error)}")
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError) as error:
            return Reply(Verdict.RETRY, _root_cause(error))
        except (OSError, ValueError) as error:
            return Reply(Verdict.FAILED, _root_cause(error))

    def close(self) -> None:
        self._session.close()


def _judge(response: requests.Response, body: bytes) -> Reply:
    status, kind = response.status_code, response.headers.get("content-type", "").partition(";")[0].lower()
    detail = f"HTTP {status} {response.reason or ''}".rstrip()
    if 200 <= status < 300:
        try:
            if "html" in kind or body.lstrip().startswith(b"<"):
                raise ValueError(kind)
            return _read_json(body) if "json" in kind and body else read_response(body)
        except (ValueError, TypeError, AttributeError):
            return Reply(Verdict.FAILED, f"{detail} with {kind or 'a body'} that is no OTLP response", status=status)
    if status in _RETRYABLE:
        return Reply(Verdict.RETRY, detail, retry_after=_seconds(response.headers.get("retry-after")), status=status)
    if status in _ABOUT_THE_REQUEST:
        reason = max(re.findall(r"[ -~]{8,200}", body.decode("latin-1")), key=len, default="")
        return Reply(Verdict.REFUSED, f"{detail}: {reason}" if reason else detail, status=status)
    return Reply(Verdict.FAILED, detail, status=status)


def _read_json(body: bytes) -> Reply:
    partial = json.loads(body).get("partialSuccess") or {}
    return Reply(Verdict.DELIVERED, str(partial.get("errorMessage", ""))[:200], int(partial.get("rejectedSpans", 0)))


def _seconds(retry_after: str | None) -> float | None:
    try:
        text = retry_after or ""
        seconds = float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, TypeError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _root_cause(error: BaseException) -> str:
    """The outer layers repeat the address, which may hold a token."""
    for _ in range(10):
        error = error.__cause__ or error.__context__ or error
    return ascii(getattr(error, "strerror", None) or str(error) or type(error).__name__)[1:-1][:200]
