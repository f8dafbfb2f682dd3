"""Where spans go, worked out from the standard exporter settings."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from .local_jaeger import read_state
from .table import GIVEN, Settings, without_credentials

TRACES_PATH = "/v1/traces"
LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Destination:
    protocol: str  # "grpc", "http/protobuf" or "console"
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    compression: str = "none"
    timeout: float = 10.0
    insecure: bool | None = None
    certificate: str | None = None
    client_key: str | None = None
    client_certificate: str | None = None
    is_local_jaeger: bool = False  # Reached directly, whatever the proxy variables say.

    def __str__(self) -> str:
        return without_credentials(self.url).partition("?")[0] or "the console"

    @property
    def _address(self) -> SplitResult:
        return urlsplit(self.url if "://" in self.url else f"//{self.url}")

    @property
    def host(self) -> str:
        return self._address.hostname or ""

    @property
    def port(self) -> int | None:
        """None if the endpoint is no address."""
        try:
            return (self._address.port or (443 if self.uses_tls else 80)) if self.host else None
        except ValueError:
            return None

    @property
    def is_on_loopback(self) -> bool:
        return self.port is not None and self.host in LOOPBACK

    @property
    def uses_tls(self) -> bool:
        scheme = self.url.partition("://")[0].lower()
        plain = scheme == "http" if self.insecure is None or self.protocol != "grpc" else self.insecure
        return scheme == "https" or not plain

    @property
    def key(self) -> str:
        """Names this destination in the journal, without revealing it."""
        address = without_credentials(self.url).replace("//localhost:", "//127.0.0.1:")
        return hashlib.sha256(f"{self.protocol} {address}".encode(errors="replace")).hexdigest()[:16]


def destinations(settings: Settings) -> list[Destination]:
    if "none" in settings.exporter:
        return []
    found = [Destination("console")] if "console" in settings.exporter else []
    endpoint_given = settings.sources.get("endpoint") == GIVEN
    if "otlp" in settings.exporter or (settings.endpoint and (endpoint_given or not settings.exporter)):
        found.append(_otlp(settings))
    return found


def _otlp(settings: Settings) -> Destination:
    url = settings.endpoint or f"http://localhost:{4317 if settings.protocol == 'grpc' else 4318}"
    protocol = settings.protocol or ("grpc" if re.search(r":4317(/|$)", url) else "http/protobuf")
    source = settings.sources.get("endpoint", "")
    complete = source == "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" or (source == GIVEN and url.endswith(TRACES_PATH))
    if protocol == "grpc":
        url = url.rstrip("/")
    elif not complete:
        url = url.rstrip("/") + TRACES_PATH
    return Destination(
        protocol,
        url,
        {name.lower(): value for name, value in settings.headers.items()},
        settings.compression,
        settings.timeout or 10.0,
        settings.insecure,
        settings.certificate,
        settings.client_key,
        settings.client_certificate,
        source == GIVEN and settings.endpoint == read_state().get("endpoint"),
    )
