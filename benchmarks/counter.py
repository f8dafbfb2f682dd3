"""A loopback receiver that counts the spans of OTLP, Datadog's agent protocol and Sentry's envelopes."""

from __future__ import annotations

import gzip
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def spans_in(path: str, body: bytes) -> int:
    if path == "/v1/traces":
        resources = ExportTraceServiceRequest.FromString(body).resource_spans
        return sum(len(scope.spans) for resource in resources for scope in resource.scope_spans)
    if path.endswith("/traces"):
        traces = msgspec.msgpack.decode(body)
        return sum(map(len, traces[1] if "v0.5" in path else traces))
    return sum(map(int, re.findall(rb'"item_count": ?(\d+)', body)))


@dataclass
class Counter:
    url: str = ""
    spans: int = 0


@contextmanager
def counting_receiver() -> Iterator[Counter]:
    counter, counting = Counter(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self, status: int, body: bytes, kind: str = "application/json") -> None:
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            self.answer(404, b"")

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            with counting:
                counter.spans += spans_in(self.path, gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body)
            self.answer(200, b"", "application/x-protobuf") if self.path == "/v1/traces" else self.answer(200, b"{}")

        do_PUT = do_POST

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        counter.url = f"http://127.0.0.1:{server.server_port}"
        yield counter
        server.shutdown()
