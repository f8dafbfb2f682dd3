"""A helper process that has the program's model, and does trials in a worker that may crash or hang.

The helper is a fork of the program, so it also has the ops, the passes and the patches that the program registered.
It is no child of the program's, holds none of its files open, and writes only to a temporary folder.
"""

from __future__ import annotations

import itertools
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from ..._base import unpatched
from ..._base.forking import fork
from ..._base.guard import recording_suppressed
from ..._base.memory_usage import available_memory, memory_of
from ..._base.own_imports import own_imports
from ..._codec import from_json, to_json
from ..._conversion.replay import current_replay
from ..._settings import handover
from ..._tracing import watcher_link
from ..._tracing.state import tracing
from . import messages
from .link import Link
from .messages import Offer, Reply, Request
from .worker import Worker

_POLL_SECONDS = 0.2
_MAX_IDLE_SECONDS = 5.0
_STARTED = b"started\n"  # The worker has made its cut, so a crash from now on is the converter's.

_numbers = itertools.count()


def offer_to_run(worker: Worker, offer: Offer, kind: str = handover.TRIALS) -> str | None:
    """Leaves a helper that waits for `run`. Returns the path of its socket, whose removal dismisses the helper."""
    folder = os.environ.get(handover.FOLDER_VARIABLE, "")
    available, memory = available_memory(), memory_of()
    if not handover.is_run_alive(folder) or (available is not None and memory is not None and available < memory.now):
        return None
    path = os.path.join(folder, f"{kind}-{os.getpid()}-{next(_numbers)}")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(path)
            listener.listen()
        except OSError:
            return None  # The report folder belongs to another user.
        start_helper(worker, offer, listener, partial(_await_run, listener, path))
    return path


def link_to(worker: Worker, offer: Offer) -> Link:
    """Starts a helper for this process's own questions. Raises Gone if that fails."""
    ours, theirs = socket.socketpair()
    with theirs:
        ours.setblocking(True)  # The program may have set a default timeout.
        theirs.setblocking(True)
        start_helper(worker, offer, theirs, lambda: theirs)
    return Link(ours)


def _await_run(listener: socket.socket, path: str) -> socket.socket | None:
    while os.path.exists(path) and handover.is_run_alive(os.path.dirname(path)):
        if select.select([listener], [], [], _POLL_SECONDS)[0]:
            return listener.accept()[0]
    return None


def start_helper(
    worker: Worker, offer: Offer, kept: socket.socket, connect: Callable[[], socket.socket | None]
) -> None:
    """`connect` is called in the helper, where `kept` is the only file that stays open."""
    config = tracing.ensure_config()
    offer.pid, offer.seconds = os.getpid(), config.settings.trial_time
    offer.opts_out_of_sending = config.opts_out_of_sending
    if _fork_away(kept):
        try:
            worker.hold_files()
            if connection := connect():
                connection.sendall(to_json(offer) + b"\n")
                _serve(connection, worker)
        finally:
            unpatched.os._exit(0)


def _fork_away(kept: socket.socket) -> bool:
    """True in the helper. Forking twice leaves the program no child that it could wait for."""
    try:
        pid = fork()
    except (OSError, RuntimeError):
        return False
    if pid:
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
        return False
    try:
        _leave_program(kept.fileno())
        if os.fork() == 0:
            return True
    except BaseException:
        pass  # Whatever happens, this copy must not go on as the program.
    # Our hook on `os._exit` would record the failure again, as the ending of this process.
    unpatched.os._exit(0)


def _leave_program(kept: int) -> None:
    with own_imports:
        import faulthandler
        import resource

    recording_suppressed.set(True)
    current_replay.set(None)
    watcher_link.leave()
    os.setsid()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold the weights.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {kept, nowhere}:
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = open(nowhere, "w", errors="replace")  # noqa: SIM115
    warnings.simplefilter("ignore")


def _serve(connection: socket.socket, worker: Worker) -> None:
    """Answers requests until the search hangs up, which it may do at any time."""
    scratch = tempfile.mkdtemp(prefix="otel-diag-trials-")
    process = None
    try:
        for line in connection.makefile("rb"):
            if process is not None and from_json(line, type=Request).wants_new_worker:
                process.end()
                process = None
            process = process or _WorkerProcess(worker, scratch, connection)
            reply = process.ask(line, connection)
            if process.has_ended:
                process = None
            connection.sendall(reply)
    finally:
        if process is not None:
            process.end()
        shutil.rmtree(scratch, ignore_errors=True)


class _WorkerProcess:
    """One worker serves many trials, so that the converter's imports and caches are made only once."""

    def __init__(self, worker: Worker, scratch: str, connection: socket.socket) -> None:
        self.has_ended = False
        self._socket, workers_end = socket.socketpair()
        self._pid = os.fork()
        if self._pid == 0:
            connection.close()
            self._socket.close()
            _work(worker, workers_end, scratch)
        workers_end.close()
        with suppress(OSError):
            os.setpgid(self._pid, self._pid)

    def ask(self, line: bytes, connection: socket.socket) -> bytes:
        deadline = time.monotonic() + from_json(line, type=Request).seconds
        self._socket.sendall(line)
        received = b""
        while not received.removeprefix(_STARTED).endswith(b"\n"):
            if not self._wait(connection, deadline):
                self.end()
                return to_json(Reply(messages.TIMED_OUT)) + b"\n"
            if not (data := self._socket.recv(1 << 16)):
                code = self.end()
                outcome = messages.CRASHED if received.startswith(_STARTED) else messages.INVALID
                return to_json(Reply(outcome, signal.Signals(-code).name if code < 0 else f"exit code {code}")) + b"\n"
            received += data
        return received.removeprefix(_STARTED)

    def _wait(self, connection: socket.socket, deadline: float) -> bool:
        """False if the time is up, if the search has moved on, or if the worker has stopped using the CPU."""
        used = None
        while (seconds := deadline - time.monotonic()) > 0 and used != (used := _cpu_time_of_group(self._pid)):
            if ready := select.select([self._socket, connection], [], [], min(seconds, _MAX_IDLE_SECONDS))[0]:
                return self._socket in ready
        return False

    def end(self) -> int:
        """Ends the worker, with any compiler that it has started."""
        self.has_ended = True
        self._socket.close()
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _cpu_time_of_group(group: int) -> int:
    if not os.path.isdir("/proc"):
        return time.monotonic_ns()
    ticks = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15])) if fields and int(fields[2]) == group else 0
    return ticks


def _work(worker: Worker, connection: socket.socket, scratch: str) -> NoReturn:
    try:
        os.setpgid(0, 0)
        for line in connection.makefile("rb"):
            request = from_json(line, type=Request)
            signal.alarm(int(request.seconds) + 2)  # This ends a worker whose server has been killed.
            reply = worker.answer(request, scratch, lambda: connection.sendall(_STARTED))
            signal.alarm(0)
            connection.sendall(to_json(reply) + b"\n")
    finally:
        unpatched.os._exit(0)
