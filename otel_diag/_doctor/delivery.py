"""Sends a test span and, if it does not arrive, finds out why. It talks only to the endpoint and the Jaeger given."""

from __future__ import annotations

import os
import socket
import ssl
import time
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import urlsplit

from .. import _schema as schema
from .._jaeger import JaegerError, api
from .._journal import records
from .._journal.spans import SiteData, SpanData
from .._settings.destination import TRACES_PATH, Destination
from .._settings.table import Settings
from .._shipping.connect import transport_for
from .._shipping.http_route import proxy_variable
from .._shipping.transport import Reply, RequestResult
from .._tracing.resource import describe_process
from . import Problem

_TIMEOUT_SECONDS = 5.0
_ARRIVAL_SECONDS = 15.0  # A collector may hold a span in a batch for a while before it passes it on to Jaeger.

_SPAN_ID_BYTES = 8
_TRACE_ID_BYTES = 16
_TEST_SPAN_NANOSECONDS = 1000

# Both protocols are offered in a TLS handshake, because a gRPC server may refuse a client that does not offer HTTP/2.
_ALPN_PROTOCOLS = ["h2", "http/1.1"]
_HTTP1_REQUEST = b"GET / HTTP/1.0\r\n\r\n"
# An HTTP/2 client opens with this preface and an empty SETTINGS frame. A server answers with a SETTINGS frame too.
_HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
_FRAME_TYPE_FIELD = slice(3, 4)
_SETTINGS_FRAME = b"\x04"
_ANSWER_BYTES = 64  # The start of an answer is enough to tell its protocol.


def check_delivery(destination: Destination, settings: Settings, jaeger: str | None) -> Problem | None:
    """Sends a test span, and reads it back from the Jaeger at the address `jaeger` if there is one."""
    to = replace(destination, timeout=min(destination.timeout, _TIMEOUT_SECONDS))
    if to.port is None:
        return Problem(f"the endpoint {to} is no address", "write it as http://HOST:PORT")
    process = describe_process(run="", top=True, settings=settings, destinations=[], command=["otel-diag", "doctor"])
    process.resource["service.name"] = "otel-diag doctor"
    trace_id = os.urandom(_TRACE_ID_BYTES)
    span_id = os.urandom(_SPAN_ID_BYTES)
    span = _test_span(process, trace_id, span_id)
    try:
        transport = transport_for(to)
        reply = transport.send(process, [transport.encode(span)])
        transport.close()
    except (ImportError, LookupError) as error:
        return Problem(f"the exporter cannot be set up: {error}", "install what it names")
    if reply.verdict is not RequestResult.DELIVERED or reply.rejected:
        return _explain_failure(to, reply, settings.sources.get("endpoint", ""))
    if not jaeger:
        return None
    if not api.is_jaeger(jaeger):
        return Problem(f"no Jaeger answers at {jaeger}", "set OTEL_DIAG_JAEGER_URL to the address of its UI")
    try:
        missing_count = api.wait_for(jaeger, trace_id, [span_id], _ARRIVAL_SECONDS)
    except JaegerError as error:
        return Problem(str(error), f"look at the log of the Jaeger at {jaeger}")
    if missing_count:
        return Problem(f"{to} took the span, but it never reached {jaeger}", "look at the collector's log and exporter")
    return None


def _test_span(process: records.ProcessInfo, trace_id: bytes, span_id: bytes) -> SpanData:
    """A sampled root span without arguments."""
    now = time.time_ns()
    start = records.Start(
        span=span_id, time=now, site=0, trace=trace_id, parent=None, flags=records.SAMPLED, node=None, arguments=[]
    )
    span = SpanData(start, SiteData("test span", {schema.KIND: schema.KIND_CALL}, []), process)
    span.end = now + _TEST_SPAN_NANOSECONDS
    return span


def _explain_failure(to: Destination, reply: Reply, endpoint_source: str) -> Problem:
    """Runs the checks in turn, and gives the first problem found. Those that need no new connection come first.

    `endpoint_source` names the variable or flag that set the endpoint.
    """
    return (
        _check_authorisation(to, reply)
        or _check_scheme(to)
        or _check_proxy(to, reply)
        or _check_connection(to)
        or _check_tls(to)
        or _check_protocol(to)
        or _check_path(to, reply, endpoint_source)
        or _unexplained(to, reply)
    )


def _check_authorisation(to: Destination, reply: Reply) -> Problem | None:
    # The status is a number over HTTP, and a name over gRPC.
    if reply.status in (HTTPStatus.UNAUTHORIZED, "UNAUTHENTICATED"):
        complaint = f"refuses the credentials in {', '.join(to.headers)}" if to.headers else "wants credentials"
        return Problem(f"{to} {complaint} (401)", "set OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20TOKEN")
    # Where there is a proxy, this refusal may be the proxy's own.
    if reply.status in (HTTPStatus.FORBIDDEN, "PERMISSION_DENIED") and not proxy_variable(to):
        return Problem(f"{to} does not allow this sender to write traces (403)", "ask for a token that has that right")
    return None


def _check_scheme(to: Destination) -> Problem | None:
    is_grpc = to.protocol == "grpc"
    if "://" in to.url or (is_grpc and to.insecure):
        return None
    consequence = "gRPC then assumes TLS" if is_grpc else "HTTP needs one"
    return Problem(f"the endpoint has no scheme; {consequence}", f"write it as http://{to.host}:{to.port}")


def _check_proxy(to: Destination, reply: Reply) -> Problem | None:
    variable = proxy_variable(to)
    if variable is None:
        return None
    if to.is_on_loopback:
        return Problem(f"{variable} sends requests for {to.host} to a proxy", f"add {to.host} to no_proxy")
    cause = f"sending through the proxy in {variable} failed: {reply.detail}"
    return Problem(cause, f"correct it, or add {to.host} to no_proxy")


def _check_connection(to: Destination) -> Problem | None:
    try:
        _connect(to).close()
    except socket.gaierror:
        return Problem(f"the host {to.host} is not known", "correct the endpoint")
    except OSError as error:
        cause = f"nothing listens on {to.host}:{to.port} ({error.strerror or 'no answer'})"
        return Problem(cause, "start the collector (or `otel-diag up`), or correct the port")
    return None


def _check_tls(to: Destination) -> Problem | None:
    """Checks that the endpoint and the server agree on whether to use TLS, and then that the server is trusted."""
    if _speaks_tls(to):
        if to.uses_tls:
            return _check_certificate(to)
        cause = f"the endpoint asks for plain text, but {to.host}:{to.port} speaks TLS"
        return Problem(cause, "begin the endpoint with https://")
    if to.uses_tls:
        cause = f"the endpoint asks for TLS, but {to.host}:{to.port} speaks plain text"
        return Problem(cause, "begin the endpoint with http://")
    return None


def _check_certificate(to: Destination) -> Problem | None:
    for file in (to.certificate, to.client_key, to.client_certificate):
        if file and not os.access(file, os.R_OK):
            return Problem(f"{file} cannot be read", "correct the path in its OTEL_EXPORTER_OTLP_ variable")
    try:
        context = ssl.create_default_context(cafile=to.certificate)
        context.set_alpn_protocols(_ALPN_PROTOCOLS)
        _connect(to, context).close()
    except ssl.SSLCertVerificationError as error:
        cause = f"the certificate of {to.host} is not trusted: {error.verify_message}"
        cure = "set OTEL_EXPORTER_OTLP_CERTIFICATE to its authority's PEM file, and use a name that it lists"
        return Problem(cause, cure)
    except OSError:
        pass  # The reply to the test span says more about any other failure.
    return None


def _check_protocol(to: Destination) -> Problem | None:
    """Checks whether the port belongs to Jaeger's UI, or to the receiver for the other OTLP protocol."""
    scheme = "https" if to.uses_tls else "http"
    if api.is_jaeger(f"{scheme}://{to.host}:{to.port}"):
        cause = f"port {to.port} is Jaeger's UI, which takes no spans"
        return Problem(cause, "use its OTLP port: 4318 for HTTP, or 4317 for gRPC")
    speaks_http1 = _answer_to(to, _HTTP1_REQUEST).startswith(b"HTTP/1")
    if to.protocol == "grpc" and speaks_http1:
        cause = f"the protocol is gRPC, but port {to.port} speaks HTTP"
        return Problem(cause, "set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the gRPC port (4317)")
    if to.protocol != "grpc" and not speaks_http1 and _speaks_http2(to):
        cause = f"the protocol is HTTP, but port {to.port} speaks gRPC"
        return Problem(cause, "set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, or use the HTTP port (4318)")
    return None


def _check_path(to: Destination, reply: Reply, endpoint_source: str) -> Problem | None:
    """Checks the path of the URL, if an HTTP server has answered and refused the span for good."""
    if to.protocol == "grpc" or reply.status is None or reply.verdict is not RequestResult.FAILED:
        return None
    path = urlsplit(to.url).path.rstrip("/")
    if path.endswith(TRACES_PATH * 2):
        return Problem(f"{TRACES_PATH} is doubled in {to}", f"remove it from {endpoint_source}, to which it is added")
    if not path.endswith(TRACES_PATH):
        return Problem(f"{TRACES_PATH} is missing from {to}", f"add it to {endpoint_source}, which is used as it is")
    return None


def _unexplained(to: Destination, reply: Reply) -> Problem:
    """Passes on the reply itself, when no check has found the cause."""
    if reply.rejected:
        return Problem(f"{to} rejected the span: {reply.detail}", "look at the receiver's log")
    cause = f"{to} failed: {reply.detail}"
    if reply.verdict is RequestResult.RETRY:
        return Problem(cause, "try again; spans wait on disk meanwhile")
    return Problem(cause, "check that it is an OTLP receiver")


def _speaks_tls(to: Destination) -> bool:
    try:
        _connect(to, _unverified_context()).close()
    except OSError as error:
        # An alert is a message of TLS, which a server sends if it wants a certificate from us.
        return "ALERT" in str(error)
    return True


def _speaks_http2(to: Destination) -> bool:
    return _answer_to(to, _HTTP2_OPENING)[_FRAME_TYPE_FIELD] == _SETTINGS_FRAME


def _answer_to(to: Destination, request: bytes) -> bytes:
    """The first bytes with which the server answers these, or no bytes if the connection fails."""
    try:
        with _connect(to, _unverified_context() if to.uses_tls else None) as connection:
            connection.sendall(request)
            return connection.recv(_ANSWER_BYTES)
    except OSError:
        return b""


def _connect(to: Destination, context: ssl.SSLContext | None = None) -> socket.socket:
    plain = socket.create_connection((to.host, to.port), _TIMEOUT_SECONDS)
    return context.wrap_socket(plain, server_hostname=to.host) if context else plain


def _unverified_context() -> ssl.SSLContext:
    """TLS that trusts any server. It serves only to learn what a port speaks, and carries no header and no span."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(_ALPN_PROTOCOLS)
    return context
