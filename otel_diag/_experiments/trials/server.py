"""The work of a helper process: it has trials done by a worker, which may crash or hang."""

from __future__ import annotations

import os
import select
import shutil
import socket
import tempfile
import time
from collections.abc import Callable

from ..._codec import from_json, to_json
from ..._platform import system
from ..._platform.base import Group
from ..._settings import handover
from . import messages
from .messages import Offer, Reply, Request

_POLL_SECONDS = 0.2
_MAX_IDLE_SECONDS = 5.0
_STARTED = b"started\n"  # The worker has made its cut, so a crash from now on is the converter's.

# It takes the worker's end of a connection, the sockets that the worker must not keep, and the temporary folder.
StartWorker = Callable[[socket.socket, list[socket.socket], str], Group]
AnswerRequest = Callable[[Request, str, Callable[[], None]], Reply]


def serve(offer: Offer, end: socket.socket, path: str, start_worker: StartWorker) -> None:
    """Answers requests until the search hangs up, which it may do at any time. With a path, `end` listens there."""
    connection = _await_run(end, path) if path else end
    if connection is None:
        return
    connection.sendall(to_json(offer) + b"\n")
    scratch = tempfile.mkdtemp(prefix="otel-diag-trials-")
    process = None
    try:
        for line in connection.makefile("rb"):
            request = from_json(line, type=Request)
            if process is not None and (request.wants_new_worker or request.action == messages.END_WORKER):
                process.end()
                process = None
            if request.action == messages.END_WORKER:
                connection.sendall(to_json(Reply()) + b"\n")
                continue
            process = process or _WorkerProcess(start_worker, scratch, connection)
            reply = process.ask(line, connection)
            if process.has_ended:
                process = None
            connection.sendall(reply)
    finally:
        if process is not None:
            process.end()
        shutil.rmtree(scratch, ignore_errors=True)


def _await_run(listener: socket.socket, path: str) -> socket.socket | None:
    while os.path.exists(path) and handover.is_run_alive(os.path.dirname(path)):
        if select.select([listener], [], [], _POLL_SECONDS)[0] and (connection := system.accept(listener, path)):
            connection.setblocking(True)
            return connection
    return None


class _WorkerProcess:
    """One worker serves many trials, so that the converter's imports and caches are made only once."""

    def __init__(self, start: StartWorker, scratch: str, connection: socket.socket) -> None:
        self.has_ended = False
        self._socket, workers_end = socket.socketpair()
        with workers_end:
            self._group = start(workers_end, [connection, self._socket], scratch)

    def ask(self, line: bytes, connection: socket.socket) -> bytes:
        deadline = time.monotonic() + from_json(line, type=Request).seconds
        self._socket.sendall(line)
        received = b""
        while not received.removeprefix(_STARTED).endswith(b"\n"):
            if not self._wait(connection, deadline):
                self.end()
                return to_json(Reply(messages.TIMED_OUT)) + b"\n"
            if not (data := self._receive()):
                status = self.end()
                outcome = messages.CRASHED if received.startswith(_STARTED) else messages.INVALID
                return to_json(Reply(outcome, system.fatal_name(status) or f"exit code {status}")) + b"\n"
            received += data
        return received.removeprefix(_STARTED)

    def _receive(self) -> bytes:
        try:
            return self._socket.recv(1 << 16)
        except ConnectionError:
            return b""

    def _wait(self, connection: socket.socket, deadline: float) -> bool:
        """False if the time is up, if the search has moved on, or if the worker has stopped using the CPU."""
        used = None
        while (seconds := deadline - time.monotonic()) > 0 and used != (used := self._group.cpu_time()):
            if ready := select.select([self._socket, connection], [], [], min(seconds, _MAX_IDLE_SECONDS))[0]:
                return self._socket in ready
        return False

    def end(self) -> int:
        """Ends the worker, with any compiler that it has started."""
        self.has_ended = True
        status = self._group.end()
        self._socket.close()
        return status


def work(answer: AnswerRequest, connection: socket.socket, scratch: str, set_alarm: Callable[[int], object]) -> None:
    """The worker's side. `set_alarm` ends this process after so many seconds, and 0 calls that off."""
    for line in connection.makefile("rb"):
        request = from_json(line, type=Request)
        set_alarm(int(request.seconds) + 2)  # This ends a worker whose server has been killed.
        reply = answer(request, scratch, lambda: connection.sendall(_STARTED))
        set_alarm(0)
        connection.sendall(to_json(reply) + b"\n")
