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

_GRPC_PORT = 4317
_HTTP_PORT = 4318
_SCHEME_PORTS = {"http": 80, "https": 443}
_DEFAULT_TIMEOUT = 10.0
# These are the names of the official Python exporters.
_PROTOCOL_OF_EXPORTER = {"otlp_proto_http": "http/protobuf", "otlp_proto_grpc": "grpc"}


@dataclass(frozen=True)
class Destination:
    """One place to which spans are sent, and how to reach it.

    The URL and the headers may hold secrets, so `repr` leaves them out and `str` shows only the safe part of the URL.
    """

    protocol: str  # "grpc", "http/protobuf" or "console"
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    compression: str = "none"
    timeout: float = _DEFAULT_TIMEOUT
    insecure: bool | None = None
    certificate: str | None = None
    client_key: str | None = None
    client_certificate: str | None = None
    is_local_jaeger: bool = False  # The Jaeger of `otel-diag up` is reached directly, never through a proxy.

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
        """The port to connect to, or None if the endpoint is not a valid address."""
        try:
            if not self.host:
                return None
            return self._address.port or _SCHEME_PORTS["https" if self.uses_tls else "http"]
        except ValueError:
            return None

    @property
    def is_on_loopback(self) -> bool:
        return self.port is not None and self.host in LOOPBACK

    @property
    def uses_tls(self) -> bool:
        scheme = self.url.partition("://")[0].lower()
        if scheme == "https":
            return True
        if self.protocol == "grpc" and self.insecure is not None:
            return not self.insecure
        return scheme != "http"

    @property
    def key(self) -> str:
        """Names this destination in the journal, without revealing it."""
        address = without_credentials(self.url).replace("//localhost:", "//127.0.0.1:")
        return hashlib.sha256(f"{self.protocol} {address}".encode(errors="replace")).hexdigest()[:16]


def destinations(settings: Settings) -> list[Destination]:
    """The destinations that the settings choose: the console, an OTLP endpoint, both or neither."""
    if "none" in settings.exporter:
        return []
    found = [Destination("console")] if "console" in settings.exporter else []
    # An endpoint implies OTLP, unless it is only the environment's and the exporters are listed without OTLP.
    is_endpoint_given = settings.sources.get("endpoint") == GIVEN
    is_otlp_implied = settings.endpoint and (is_endpoint_given or not settings.exporter)
    if settings.otlp_exporters or is_otlp_implied:
        found.append(_otlp_destination(settings))
    return found


def _otlp_destination(settings: Settings) -> Destination:
    chosen = next(filter(None, map(_PROTOCOL_OF_EXPORTER.get, settings.exporter)), settings.protocol)
    if settings.sources.get("protocol") == GIVEN:
        chosen = settings.protocol
    default_port = _GRPC_PORT if chosen == "grpc" else _HTTP_PORT
    url = settings.endpoint or f"http://localhost:{default_port}"
    protocol = chosen or ("grpc" if re.search(rf":{_GRPC_PORT}(/|$)", url) else "http/protobuf")
    source = settings.sources.get("endpoint", "")
    # OpenTelemetry takes the variable for traces as a whole URL, and the general one as a base.
    is_whole_url = source == "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" or (source == GIVEN and url.endswith(TRACES_PATH))
    if protocol == "grpc":
        url = url.rstrip("/")
    elif not is_whole_url:
        url = url.rstrip("/") + TRACES_PATH
    return Destination(
        protocol=protocol,
        url=url,
        headers={name.lower(): value for name, value in settings.headers.items()},
        compression=settings.compression,
        timeout=settings.timeout or _DEFAULT_TIMEOUT,
        insecure=settings.insecure,
        certificate=settings.certificate,
        client_key=settings.client_key,
        client_certificate=settings.client_certificate,
        is_local_jaeger=source == GIVEN and settings.endpoint == read_state().get("endpoint"),
    )
