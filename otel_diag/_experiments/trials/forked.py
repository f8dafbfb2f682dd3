"""A helper that is a fork of the program, and so also has the ops, passes and patches that the program registered."""

from __future__ import annotations

import os
import signal
import socket
import sys
import warnings
from contextlib import suppress

from ..._base import unpatched
from ..._base.forking import fork
from ..._base.guard import recording_suppressed
from ..._base.own_imports import own_imports
from ..._conversion.replay import current_replay
from ..._platform import system
from ..._platform.base import Group
from ..._platform.linux import MeasuredGroup
from ..._tracing import watcher_link
from . import server
from .messages import Offer
from .worker import Worker


def start(worker: Worker, offer: Offer, end: socket.socket, path: str) -> None:
    def start_worker(connection: socket.socket, others: list[socket.socket], scratch: str) -> Group:
        if (pid := os.fork()) == 0:
            try:
                os.setpgid(0, 0)
                for other in others:
                    other.close()
                server.work(worker.answer, connection, scratch, signal.alarm)
            finally:
                unpatched.os._exit(0)
        with suppress(OSError):
            os.setpgid(pid, pid)
        return MeasuredGroup(pid)

    if _fork_away(end):
        try:
            worker.hold_files()
            server.serve(offer, end, path, start_worker)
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

    recording_suppressed.set(True)
    current_replay.set(None)
    watcher_link.leave()
    os.setsid()
    faulthandler.disable()
    system.disable_crash_reports()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {kept, nowhere}:
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = open(nowhere, "w", errors="replace")  # noqa: SIM115
    warnings.simplefilter("ignore")
