"""A real OTLP receiver on loopback, whose answers a test can choose."""

import gzip
import ssl
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

GRPC_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "UNIMPLEMENTED",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


@dataclass
class Answer:
    status: int = 200
    rejected: int = 0
    page: bytes | None = None
    headers: dict = field(default_factory=dict)

    def body(self):
        response = service.ExportTraceServiceResponse()
        if self.rejected:
            response.partial_success.rejected_spans = self.rejected
            response.partial_success.error_message = "too old"
        return self.page or response.SerializeToString()


def value_of(value):
    kind = value.WhichOneof("value")
    return [value_of(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def attributes_of(message):
    return {each.key: value_of(each.value) for each in message.attributes}


def spans_of(request):
    return [
        SimpleNamespace(
            raw=span,
            name=span.name,
            id=span.span_id,
            parent=span.parent_span_id,
            trace=span.trace_id,
            failed=span.status.code == 2,
            attributes=attributes_of(span),
            events=[SimpleNamespace(name=event.name, attributes=attributes_of(event)) for event in span.events],
            resource=resource_attributes,
        )
        for resource in request.resource_spans
        for resource_attributes in [attributes_of(resource.resource)]
        for scope in resource.scope_spans
        for span in scope.spans
    ]


class Receiver:
    """`answer(spans)` decides on each request. Spans are kept if it says 200."""

    def __init__(self, protocol="http", certificate=None, client_authority=None):
        self.protocol, self.spans, self.requests = protocol, [], []
        self.answer = lambda spans: Answer()
        self.pages = {}  # What a GET gives, by the start of its path.
        self.closing = threading.Event()
        self.port = (self._serve_grpc if protocol == "grpc" else self._serve_http)(certificate, client_authority)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc" if protocol == "grpc" else "http/protobuf",
        }

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span

    def root(self):
        """The span that `run` has put around its command."""
        (span,) = (span for span in self.spans if "diag.command" in span.attributes)
        return span

    def hang(self):
        self.answer = lambda spans: self.closing.wait() and Answer(503)

    def heal(self):
        self.answer = lambda spans: Answer()

    def take(self, body, headers, path):
        spans = spans_of(service.ExportTraceServiceRequest.FromString(body))
        self.requests.append(SimpleNamespace(size=len(body), headers=headers, path=path, time=time.monotonic()))
        answer = self.answer(spans)
        if answer.status == 200 and not answer.page:
            self.spans += spans[answer.rejected :]
        return answer

    def _serve_http(self, certificate, client_authority):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                size = int(self.headers["content-length"])
                body = self.rfile.read(size)
                if len(body) < size:  # The sender was killed.
                    self.close_connection = True
                    return
                unpack = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}
                headers = {name.lower(): value for name, value in self.headers.items()}
                answer = Answer(404)
                if urlsplit(self.path).path == "/v1/traces":  # A proxy gets the whole URL.
                    answer = receiver.take(unpack[headers.get("content-encoding")](body), headers, self.path)
                self.send_response(answer.status)
                kind = "text/html" if answer.page else "application/x-protobuf"
                for name, value in {
                    "content-type": kind,
                    "content-length": len(answer.body()),
                    **answer.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(answer.body())

            def do_GET(self):
                page = next((body for start, body in receiver.pages.items() if self.path.startswith(start)), None)
                self.send_response(501 if page is None else 200)
                self.send_header("content-length", str(len(page or b"")))
                self.end_headers()
                self.wfile.write(page or b"")

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            if client_authority:
                client_authority.configure_trust(context)
                context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return server.server_port

    def _serve_grpc(self, certificate, client_authority):
        from google.rpc import error_details_pb2

        def export(body, context):
            answer = self.take(body, dict(context.invocation_metadata()), None)
            if answer.status == 429:
                retry = error_details_pb2.RetryInfo(retry_delay={"seconds": answer.headers.get("retry-after", 0)})
                context.set_trailing_metadata([("google.rpc.retryinfo-bin", retry.SerializeToString())])
            if answer.status != 200:
                context.abort(grpc.StatusCode[GRPC_CODES[answer.status]], "too large" if answer.status == 413 else "no")
            return answer.body()

        server = grpc.server(ThreadPoolExecutor(8))
        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        name = "opentelemetry.proto.collector.trace.v1.TraceService"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])
        if certificate:
            keys = [(certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())]
            roots = client_authority and client_authority.cert_pem.bytes()
            port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials(keys, roots, bool(roots)))
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self._stop = lambda: server.stop(0).wait()
        return port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._stop()
