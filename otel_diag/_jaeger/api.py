"""Asks Jaeger whether it is ready, and reads traces back through `/api/v3` alone."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import urlsplit

from .._settings.destination import LOOPBACK, TRACES_PATH
from . import JaegerError

_READ_SECONDS = 60  # A large trace is slow to fetch.
_PROBE_SECONDS = 5
_GLANCE_SECONDS = 2
_POLL_SECONDS = 0.1
_FIRST_THAT_SCROLLS = (2, 15)


def get(url: str, seconds: float = _READ_SECONDS) -> bytes | None:
    """The body at this address, or None if the request fails."""
    return _request("GET", url, timeout=seconds)


def has_trace(base: str, trace: bytes) -> bool:
    """False too if Jaeger does not say so at once. Only the start of the answer is read."""
    return _request("GET", _trace_url(base, trace), timeout=_GLANCE_SECONDS, stream=True) is not None


def scrolls_to_a_span(base: str) -> bool:
    """Whether the UI scrolls to a linked span, as it does from Jaeger 2.15 on. One of no known version is taken to."""
    version = re.search(rb'"gitVersion": ?"v(\d+)\.(\d+)', get(f"{base}/", _PROBE_SECONDS) or b"")
    return version is None or (int(version[1]), int(version[2])) >= _FIRST_THAT_SCROLLS


def _trace_url(base: str, trace: bytes) -> str:
    return f"{base}/api/v3/traces/{trace.hex()}"


def takes_spans(endpoint: str) -> bool:
    """Whether an OTLP receiver is ready there. It is asked with an export that holds no span."""
    return _request("POST", endpoint + TRACES_PATH, json={}, timeout=_PROBE_SECONDS) is not None


def _request(method: str, url: str, **options: Any) -> bytes | None:
    """The body of a successful answer, or None."""
    import requests

    with requests.Session() as session:
        # The environment may name a proxy, which must not get the requests for this machine.
        session.trust_env = urlsplit(url).hostname not in LOOPBACK
        try:
            with session.request(method, url, **options) as response:
                body = b"" if options.get("stream") else response.content
        except requests.RequestException:
            return None
    return body if response.ok else None


def is_jaeger(base: str) -> bool:
    """Whether Jaeger's API answers at this address. Another web server may answer too, but not with a JSON object."""
    body = get(f"{base}/api/v3/services", _PROBE_SECONDS) or b""
    return body.lstrip().startswith(b"{")


def spans_in(body: bytes | None) -> Iterator[dict[str, Any]]:
    """The spans in an answer of the API, which is a series of JSON documents."""
    text = (body or b"").decode(errors="replace").strip()
    decoder = json.JSONDecoder()
    while text.startswith("{"):
        try:
            document, end = decoder.raw_decode(text)
        except ValueError:
            raise JaegerError("Jaeger's answer was cut short; try again") from None
        text = text[end:].lstrip()
        for resource in document.get("result", {}).get("resourceSpans", ()):
            for scope in resource.get("scopeSpans", ()):
                yield from scope.get("spans", ())


def span_ids(base: str, trace: bytes) -> set[bytes]:
    """The ids of the spans that Jaeger holds of this trace."""
    body = get(_trace_url(base, trace))
    return {bytes.fromhex(span["spanId"]) for span in spans_in(body)}


def wait_for(base: str, trace: bytes, spans: Collection[bytes], seconds: float) -> int:
    """Waits until Jaeger has all these spans, or `seconds` pass without a new one. Returns how many are missing."""
    missing = set(spans)
    deadline = time.monotonic() + seconds
    while missing and time.monotonic() < deadline:
        if arrived := missing & span_ids(base, trace):
            missing -= arrived
            deadline = time.monotonic() + seconds
        if missing:
            time.sleep(_POLL_SECONDS)
    return len(missing)
