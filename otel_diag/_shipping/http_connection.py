"""One HTTP/1.1 connection that the program's mocks and monkey patches do not reach.

h11 speaks the protocol, over the C modules below `socket` and `ssl`. Those two modules are what gevent patches and what
tests mock, and importing `ssl` would break a later `gevent.monkey.patch_all()`.
"""

from __future__ import annotations

import _socket
import os
from typing import Any, NamedTuple
from urllib.parse import SplitResult, quote, urlsplit, urlunsplit

import h11

from .._base.unpatched import time
from .._platform import system
from .._settings.destination import Destination
from . import http_route

MAX_RESPONSE_BYTES = 64 << 10  # A wrong endpoint may send any amount.
_CHUNK_BYTES = 64 << 10

# The addresses of each host and port, with the id of the process that has looked them up.
_addresses: dict[tuple[bytes, int], tuple[int, list[Any]]] = {}


class Socket(_socket.socket):
    """TLS keeps a weak reference to its socket, which the class in C does not allow."""


class Response(NamedTuple):
    """An HTTP response, with the names of its headers in lower case and only the beginning of a long body."""

    status: int
    reason: str
    headers: dict[str, str]
    body: bytes


class TlsFailure(Exception):
    """The certificates or the handshake are at fault, so retrying will not help."""


class HttpConnection:
    """Posts to a destination's URL, directly or through an HTTP proxy. It connects at the first request."""

    def __init__(self, destination: Destination, proxy: SplitResult | None) -> None:
        self._destination = destination
        self._proxy = proxy
        self._tls_context: Any = _tls_context(destination) if destination.uses_tls else None
        self._socket: Socket | None = None
        self._tls: Any = None
        self._protocol = h11.Connection(h11.CLIENT)
        self._deadline = 0.0

        url = urlsplit(destination.url)
        host = url.netloc.rpartition("@")[2]
        host = host if host.isascii() else host.encode("idna").decode()
        self._target = quote(urlunsplit(("", "", url.path or "/", url.query, "")), safe="%/?&=:@!$'()*+,;")
        self._headers = {"host": host}
        from_netrc = None if destination.is_local_jaeger else http_route.login_in_netrc(destination.host)
        if login := http_route.login_in(url) or from_netrc:
            self._headers["authorization"] = login
        proxy_login = http_route.login_in(proxy) if proxy else None
        self._proxy_headers = {"proxy-authorization": proxy_login} if proxy_login else {}
        if proxy and not destination.uses_tls:
            self._target = f"http://{host}{self._target}"
            self._headers |= self._proxy_headers

    def post(self, headers: dict[str, str], body: bytes) -> Response:
        """The destination's timeout is one deadline for the whole request, however slowly its bytes keep moving."""
        self._deadline = time.monotonic() + self._destination.timeout
        all_headers = self._headers | headers | {"content-length": str(len(body))}
        encoded = [(name.encode(), value.encode()) for name, value in all_headers.items()]
        request = h11.Request(method="POST", target=self._target, headers=encoded)
        try:
            if self._socket is None or self._was_closed_by_server(self._socket):
                self._connect()
            return self._exchange(request, body)
        finally:
            if self._protocol.our_state is self._protocol.their_state is h11.DONE:
                self._protocol.start_next_cycle()
            else:
                self.close()

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = self._tls = None

    @staticmethod
    def _was_closed_by_server(idle: Socket) -> bool:
        idle.setblocking(False)
        try:
            idle.recv(1, _socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def _connect(self) -> None:
        self.close()
        self._protocol = h11.Connection(h11.CLIENT)
        destination = self._destination
        if destination.port is None:
            raise ValueError("the endpoint is not a valid address")
        if self._proxy is None:
            self._open_socket(destination.host, destination.port)
        else:
            self._open_socket(self._proxy.hostname or "", self._proxy.port or 80)
        if self._tls_context is not None:
            if self._proxy is not None:
                self._open_tunnel()
            self._start_tls()

    def _open_socket(self, host: str, port: int) -> None:
        """Tries each address of the host in turn, as `localhost` may have two."""
        name = host.encode() if host.isascii() else host.encode("idna")
        looked_up_by, addresses = _addresses.get((name, port), (0, []))
        # On macOS, a forked child can crash in a resolver that its parent has used.
        if system.can_fork or looked_up_by in (0, os.getpid()):
            addresses = _socket.getaddrinfo(name, port, 0, _socket.SOCK_STREAM)
            _addresses[name, port] = os.getpid(), addresses
        for number, (family, kind, protocol, _, address) in enumerate(addresses, 1):
            try:
                self._socket = Socket(family, kind, protocol)
                self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
                self._within_deadline().connect(address)
                return
            except OSError:
                self.close()
                if number == len(addresses):
                    raise

    def _open_tunnel(self) -> None:
        host = self._destination.host
        address = f"[{host}]:{self._destination.port}" if ":" in host else f"{host}:{self._destination.port}"
        headers = [("host", address), *self._proxy_headers.items()]
        response = self._exchange(h11.Request(method="CONNECT", target=address, headers=headers), b"")
        if self._protocol.our_state is not h11.SWITCHED_PROTOCOL:
            raise ConnectionError(f"it answered HTTP {response.status} {response.reason}")
        self._protocol = h11.Connection(h11.CLIENT)

    def _start_tls(self) -> None:
        self._tls = self._tls_context._wrap_socket(self._within_deadline(), False, self._destination.host)
        self._tls.do_handshake()

    def _exchange(self, request: h11.Request, body: bytes) -> Response:
        events = (request, h11.Data(body), h11.EndOfMessage())
        try:
            self._send(b"".join(self._protocol.send(event) or b"" for event in events))
        except (BrokenPipeError, ConnectionResetError):
            pass  # A server may refuse a large request, and hang up before it has read all of it.
        head = None
        received = b""
        while len(received) < MAX_RESPONSE_BYTES:
            event = self._protocol.next_event()
            if event is h11.NEED_DATA:
                data = self._receive()
                if not data and head is None:
                    raise ConnectionError("the connection was closed without a response")
                self._protocol.receive_data(data)
            elif isinstance(event, h11.Response):
                head = event
            elif isinstance(event, h11.Data):
                received += event.data
            elif not isinstance(event, h11.InformationalResponse):
                break
        if head is None:
            raise ConnectionError("the server left HTTP for another protocol")
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        return Response(head.status_code, head.reason.decode("latin-1"), headers, received)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            plain = self._within_deadline()
            rest = rest[self._tls.write(rest) if self._tls else plain.send(rest) :]

    def _receive(self) -> bytes:
        plain = self._within_deadline()
        return bytes(self._tls.read(_CHUNK_BYTES)) if self._tls else plain.recv(_CHUNK_BYTES)

    def _within_deadline(self) -> Socket:
        seconds_left = self._deadline - time.monotonic()
        if seconds_left <= 0 or self._socket is None:
            raise TimeoutError("timed out")
        self._socket.settimeout(seconds_left)
        return self._socket


def _tls_context(destination: Destination) -> Any:
    """A client context, which checks the certificate and the host's name."""
    import _ssl

    context: Any = _ssl._SSLContext(_ssl.PROTOCOL_TLS_CLIENT)
    named = http_route.named_authorities(destination)
    try:
        if named is None:
            context.set_default_verify_paths()
        authorities = named or http_route.public_authorities()
        context.load_verify_locations(*(None, authorities) if os.path.isdir(authorities) else (authorities,))
        if destination.client_certificate:
            context.load_cert_chain(destination.client_certificate, destination.client_key)
    except OSError as error:
        files = ", ".join(filter(None, (named, destination.client_certificate, destination.client_key)))
        raise TlsFailure(f"cannot use {files or 'the trusted authorities'}: {error.strerror}") from None
    return context
