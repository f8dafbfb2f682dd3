"""Asks Jaeger whether it is ready, and reads traces back through `/api/v3` alone."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import urlsplit

from .._settings.destination import LOOPBACK, TRACES_PATH


def get(url: str) -> bytes | None:
    return _request("GET", url, timeout=60)


def takes_spans(endpoint: str) -> bool:
    return _request("POST", endpoint + TRACES_PATH, json={}, timeout=5) is not None


def _request(method: str, url: str, **options: Any) -> bytes | None:
    """The body of a successful answer."""
    import requests

    with requests.Session() as session:
        session.trust_env = urlsplit(url).hostname not in LOOPBACK  # No proxy stands between us and this machine.
        try:
            response = session.request(method, url, **options)
        except requests.RequestException:
            return None
    return response.content if response.ok else None


def is_jaeger(base: str) -> bool:
    return (get(f"{base}/api/v3/services") or b"").lstrip().startswith(b"{")


def spans_in(body: bytes | None) -> Iterator[dict[str, Any]]:
    """An answer is a series of JSON documents."""
    text, decoder = (body or b"").decode(errors="replace").strip(), json.JSONDecoder()
    while text.startswith("{"):
        document, end = decoder.raw_decode(text)
        text = text[end:].lstrip()
        for resource in document.get("result", {}).get("resourceSpans", ()):
            for scope in resource.get("scopeSpans", ()):
                yield from scope.get("spans", ())


def span_ids(base: str, trace: bytes) -> set[bytes]:
    return {bytes.fromhex(span["spanId"]) for span in spans_in(get(f"{base}/api/v3/traces/{trace.hex()}"))}


def wait_for(base: str, trace: bytes, spans: Collection[bytes], seconds: float) -> int:
    """Returns how many of the spans are still missing once `seconds` have passed without a new one."""
    missing, deadline = set(spans), time.monotonic() + seconds
    while missing and time.monotonic() < deadline:
        if arrived := missing & span_ids(base, trace):
            missing, deadline = missing - arrived, time.monotonic() + seconds
        if missing:
            time.sleep(0.1)
    return len(missing)
