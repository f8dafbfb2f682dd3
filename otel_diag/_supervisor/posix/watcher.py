"""A process of `run`'s that holds a socket to each Python below it, and so learns how each one ends.

A dying process waits until its dump has been read. That is why the watcher is a process and a session of its own: it
goes on reading even if `run` is stopped or killed. `_tracing/watcher_link.py` is the other end.
"""

from __future__ import annotations

import json
import os
import select
import socket
import sys
from typing import Any

import msgspec

from ..._settings.handover import untraced_environment
from .. import native_stacks, own_python
from ..watched import WatcherReport
from .connection import Connection
from .out_of_memory import KillCounter

_SECONDS_BETWEEN_KILL_COUNTS = 1.0
_SECONDS_FOR_REPORT = native_stacks.TIME_LIMIT + 5


class Watcher:
    """`run`'s handle on the watcher. If it forks, it must be made before any thread starts."""

    def __init__(self, listener: socket.socket | None, kills: KillCounter, *, forks: bool) -> None:
        """The watcher takes the connections that come to `listener`. Without one, its report is empty."""
        self._control, watchers_end = socket.socketpair()
        with watchers_end:
            if listener is not None:
                (_fork if forks else _spawn)(listener, watchers_end, kills)

    def report(self) -> WatcherReport:
        """Asks for the report, once the command has ended. It is empty if the watcher does not answer."""
        try:
            with self._control:
                self._control.settimeout(_SECONDS_FOR_REPORT)
                self._control.shutdown(socket.SHUT_WR)
                return msgspec.convert(json.load(self._control.makefile("rb")), WatcherReport)
        except (OSError, ValueError):
            return WatcherReport()


def _fork(listener: socket.socket, control: socket.socket, kills: KillCounter) -> None:
    if os.fork() == 0:
        try:
            os.setsid()
            _close_all_but(listener.fileno(), control.fileno())
            _Server(listener, control, kills).serve()
        finally:
            os._exit(0)


def _spawn(listener: socket.socket, control: socket.socket, kills: KillCounter) -> None:
    import subprocess

    kept = listener.fileno(), control.fileno()
    streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = own_python.command_for(__name__, *kept, *kills.counts)
    watcher = subprocess.Popen(command, env=untraced_environment(), pass_fds=kept, start_new_session=True, **streams)
    watcher.returncode = 0  # It may outlive us, and Python would warn of that.


def main() -> None:
    listener, control, *counts = map(int, sys.argv[2:])
    kills = KillCounter()
    kills.counts = counts
    _Server(socket.socket(fileno=listener), socket.socket(fileno=control), kills).serve()


def _close_all_but(*kept: int) -> None:
    """Whoever reads `run`'s output through a pipe must not have to wait for us."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor not in kept:
            try:
                os.close(descriptor)
            except OSError:
                continue  # It was the one through which the folder was listed.
    while os.open(os.devnull, os.O_RDWR) <= 2:
        pass


class _Server:
    """Takes connections until `run` asks for the report or dies."""

    def __init__(self, listener: socket.socket, control: socket.socket, kills: KillCounter) -> None:
        self._listener = listener
        self._report_folder = os.path.dirname(listener.getsockname())
        self._control = control
        self._kills = kills
        self._connections: list[Connection] = []
        self._sources: dict[str, str] = {}

    def serve(self) -> None:
        while True:
            ready, _, _ = select.select([self._listener, self._control], [], [], _SECONDS_BETWEEN_KILL_COUNTS)
            self._kills.poll()
            if self._listener in ready:
                connection = Connection(self._listener.accept()[0], self._kills, self._sources, self._report_folder)
                self._connections.append(connection)
                connection.start()
            elif ready:
                break
        self._listener.close()
        self._send_report()
        # A process that outlives `run` may still crash, and must then neither wait for us nor lose its own dump.
        for connection in self._connections:
            connection.join()

    def _send_report(self) -> None:
        for connection in self._connections:
            if connection.has_hung_up():
                connection.join()
        processes = [each.process for each in self._connections if each.process.pid and not each.process.is_helper]
        report = WatcherReport(processes, self._kills.claim(), dict(self._sources))
        try:
            with self._control:
                # The standard library's JSON can carry the surrogates of a file name that is not UTF-8.
                self._control.sendall(json.dumps(msgspec.to_builtins(report)).encode())
        except OSError:
            pass  # `run` has died.
