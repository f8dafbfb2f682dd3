"""Sends a test span and, if it does not arrive, finds out why. It talks only to the endpoint and the Jaeger given."""

from __future__ import annotations

import os
import socket
import ssl
import time
from dataclasses import replace
from urllib.parse import urlsplit

from .. import _schema as schema
from .._export.connect import transport_for
from .._export.transport import Reply, Verdict
from .._jaeger import api
from .._journal import records as r
from .._journal.spans import SiteData, SpanData
from .._settings.destination import TRACES_PATH, Destination
from .._settings.table import Settings
from .._tracing.resource import describe_process
from . import Problem

_SECONDS = 5.0
_HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"


def check_delivery(destination: Destination, settings: Settings, jaeger: str | None) -> Problem | None:
    to = replace(destination, timeout=min(destination.timeout, _SECONDS))
    if to.port is None:
        return Problem(f"the endpoint {to} is no address", "write it as http://HOST:PORT")
    process = describe_process("", True, settings, [], ["otel-diag", "doctor"])
    process.resource["service.name"] = "otel-diag doctor"
    start = r.Start(os.urandom(8), time.time_ns(), 0, os.urandom(16), None, r.SAMPLED, None, [])
    span = SpanData(start, SiteData("test span", {schema.KIND: schema.KIND_CALL}, []), process)
    span.end = start.time + 1000
    try:
        transport = transport_for(to)
        reply = transport.send(process, [transport.encode(span)])
        transport.close()
    except (ImportError, LookupError) as error:
        return Problem(f"the exporter cannot be set up: {error}", "install what it names")
    if reply.verdict is not Verdict.DELIVERED or reply.rejected:
        return _explain(to, reply, settings.sources.get("endpoint", ""))
    if jaeger and not api.is_jaeger(jaeger):
        return Problem(f"no Jaeger answers at {jaeger}", "set OTEL_DIAG_JAEGER_URL to the address of its UI")
    if jaeger and api.wait_for(jaeger, start.trace, [start.span], 3 * _SECONDS):
        return Problem(f"{to} took the span, but it never reached {jaeger}", "look at the collector's log and exporter")
    return None


def _explain(to: Destination, reply: Reply, source: str) -> Problem:
    if reply.status in (401, "UNAUTHENTICATED"):
        sent = f"refuses the credentials in {', '.join(to.headers)}" if to.headers else "wants credentials"
        return Problem(f"{to} {sent} (401)", "set OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20TOKEN")
    if reply.status in (403, "PERMISSION_DENIED") and not _proxy_variable(to):
        return Problem(f"{to} does not allow this sender to write traces (403)", "ask for a token that has that right")
    if "://" not in to.url and (to.protocol != "grpc" or not to.insecure):
        meaning = "gRPC then assumes TLS" if to.protocol == "grpc" else "HTTP needs one"
        return Problem(f"the endpoint has no scheme; {meaning}", f"write it as http://{to.host}:{to.port}")
    if variable := _proxy_variable(to):
        if to.is_on_loopback:
            return Problem(f"{variable} sends requests for {to.host} to a proxy", f"add {to.host} to no_proxy")
        return Problem(
            f"sending through the proxy in {variable} failed: {reply.detail}",
            f"correct it, or add {to.host} to no_proxy",
        )
    return _check_connection(to) or _check_protocol(to) or _check_path(to, reply, source) or _otherwise(to, reply)


def _otherwise(to: Destination, reply: Reply) -> Problem:
    if reply.rejected:
        return Problem(f"{to} rejected the span: {reply.detail}", "look at the receiver's log")
    cure = (
        "try again; spans wait on disk meanwhile"
        if reply.verdict is Verdict.RETRY
        else "check that it is an OTLP receiver"
    )
    return Problem(f"{to} failed: {reply.detail}", cure)


def _proxy_variable(to: Destination) -> str | None:
    from requests.utils import should_bypass_proxies

    if to.is_local_jaeger or should_bypass_proxies(f"http://{to.host}:{to.port}", None):
        return None
    if to.protocol == "grpc":
        names = ["grpc_proxy", "https_proxy", "http_proxy"]
    else:
        names = [spelt for name in (f"{urlsplit(to.url).scheme}_proxy", "all_proxy") for spelt in (name, name.upper())]
    return next((name for name in names if os.environ.get(name)), None)


def _connect(to: Destination, context: ssl.SSLContext | None = None) -> socket.socket:
    plain = socket.create_connection((to.host, to.port), _SECONDS)
    return context.wrap_socket(plain, server_hostname=to.host) if context else plain


def _unverified() -> ssl.SSLContext:
    """Only to learn what the port speaks: no header and no span goes over such a connection."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context


def _check_connection(to: Destination) -> Problem | None:
    try:
        _connect(to).close()
    except socket.gaierror:
        return Problem(f"the host {to.host} is not known", "correct the endpoint")
    except OSError as error:
        cause = f"nothing listens on {to.host}:{to.port} ({error.strerror or 'no answer'})"
        return Problem(cause, "start the collector (or `otel-diag up`), or correct the port")
    try:
        _connect(to, _unverified()).close()
        has_tls = True
    except OSError as error:
        has_tls = "ALERT" in str(error)  # It wants a certificate of ours.
    if has_tls != to.uses_tls:
        speaks, scheme = ("TLS", "https") if has_tls else ("plain text", "http")
        asks = "TLS" if to.uses_tls else "plain text"
        return Problem(
            f"the endpoint asks for {asks}, but {to.host}:{to.port} speaks {speaks}",
            f"begin the endpoint with {scheme}://",
        )
    return _check_certificate(to) if has_tls else None


def _check_certificate(to: Destination) -> Problem | None:
    for file in (to.certificate, to.client_key, to.client_certificate):
        if file and not os.access(file, os.R_OK):
            return Problem(f"{file} cannot be read", "correct the path in its OTEL_EXPORTER_OTLP_ variable")
    try:
        context = ssl.create_default_context(cafile=to.certificate)
        context.set_alpn_protocols(["h2", "http/1.1"])
        _connect(to, context).close()
    except ssl.SSLCertVerificationError as error:
        cause = f"the certificate of {to.host} is not trusted: {error.verify_message}"
        return Problem(
            cause, "set OTEL_EXPORTER_OTLP_CERTIFICATE to its authority's PEM file, and use a name that it lists"
        )
    except OSError:
        pass  # The reply to the test span says more.
    return None


def _answer_to(to: Destination, request: bytes) -> bytes:
    try:
        with _connect(to, _unverified() if to.uses_tls else None) as connection:
            connection.sendall(request)
            return connection.recv(64)
    except OSError:
        return b""


def _check_protocol(to: Destination) -> Problem | None:
    base = f"{'https' if to.uses_tls else 'http'}://{to.host}:{to.port}"
    if api.is_jaeger(base):
        return Problem(
            f"port {to.port} is Jaeger's UI, which takes no spans", "use its OTLP port: 4318 for HTTP, or 4317 for gRPC"
        )
    speaks_http1 = _answer_to(to, b"GET / HTTP/1.0\r\n\r\n").startswith(b"HTTP/1")
    if to.protocol == "grpc" and speaks_http1:
        return Problem(
            f"the protocol is gRPC, but port {to.port} speaks HTTP",
            "set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the gRPC port (4317)",
        )
    if to.protocol != "grpc" and not speaks_http1 and _answer_to(to, _HTTP2_OPENING)[3:4] == b"\x04":
        return Problem(
            f"the protocol is HTTP, but port {to.port} speaks gRPC",
            "set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, or use the HTTP port (4318)",
        )
    return None


def _check_path(to: Destination, reply: Reply, source: str) -> Problem | None:
    path = urlsplit(to.url).path.rstrip("/")
    if to.protocol == "grpc" or reply.status is None or reply.verdict is not Verdict.FAILED:
        return None
    if path.endswith(TRACES_PATH * 2):
        return Problem(f"{TRACES_PATH} is doubled in {to}", f"remove it from {source}, to which it is added")
    if not path.endswith(TRACES_PATH):
        return Problem(f"{TRACES_PATH} is missing from {to}", f"add it to {source}, which is used as it is")
    return None
