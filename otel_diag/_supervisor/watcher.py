"""A process of `run`'s that holds a socket to each Python below it, and so learns how each one ends.

A dying process waits until its dump has been read. That is why the watcher is a process and a session of its own: it
goes on reading even if `run` is stopped or killed. `_tracing/watcher_link.py` is the other end.
"""

from __future__ import annotations

import json
import os
import select
import socket
import threading
import time
from typing import Any

import msgspec

from .._journal.deaths import ThreadStack
from .._journal.records import Attributes
from .._memory import memory_of
from .._settings import handover
from .._values.places import read_source
from . import attaching, native_stacks
from .dumps import FATAL_HEADER
from .out_of_memory import KillCounter

_SECONDS_BETWEEN_MEMORY_READINGS = 0.25
_SECONDS_BETWEEN_KILL_COUNTS = 1.0
_SECONDS_FOR_REPORT = native_stacks.TIME_LIMIT + 5
_CHUNK = 65536
_LARGEST_DUMP = 1 << 20


class WatchedProcess(msgspec.Struct):
    """What the watcher has learnt about one Python. The times are nanoseconds since 1970."""

    started: int
    pid: int = 0
    parent_pid: int = 0
    command: list[str] = []
    parent: str = ""  # Its TRACEPARENT.
    peak_memory: int = 0
    imports: list[tuple[str, str, str]] = []  # Each is a package's name, its version and, for a tool, its folder.

    ended: int = 0  # When it crashed or its socket closed. It is 0 while the process lives.
    exiting: bool = False  # It has reached Python's exit handlers.
    exited_at: list[tuple[str, int, str]] = []  # The stack of the SystemExit that left its script.
    out_of_memory_at: list[tuple[str, int, str]] | None = None  # That of an uncaught MemoryError.
    last_printed: Attributes = {}  # The last exception that it printed, as the attributes of an event.
    has_warned: bool = False  # An integration has recorded a warning that bears on the model.
    has_recorded_ending: bool = False  # Its uncaught exception is in its own journal.
    is_helper: bool = False  # otel_diag has forked it for its own work.
    was_killed_for_memory: bool = False
    dump: str = ""
    native: list[ThreadStack] = []
    native_problem: str = ""


class WatcherReport(msgspec.Struct):
    """All that the watcher has learnt."""

    processes: list[WatchedProcess] = []
    has_unclaimed_kill: bool = False  # The system has just killed for memory a process that was no Python of ours.
    sources: dict[str, str] = {}  # The text of the user's files, as it was when they were imported.


class Watcher:
    """`run`'s handle on the watcher. Make it before any thread starts, since it forks."""

    def __init__(self, listener: socket.socket | None) -> None:
        """The watcher takes the connections that come to `listener`. Without one, its report is empty."""
        self._control, watchers_end = socket.socketpair()
        with watchers_end:
            if listener is not None and os.fork() == 0:
                try:
                    os.setsid()
                    _close_all_but(listener.fileno(), watchers_end.fileno())
                    _Server(listener, watchers_end).serve()
                finally:
                    os._exit(0)

    def report(self) -> WatcherReport:
        """Asks for the report, once the command has ended. It is empty if the watcher does not answer."""
        try:
            with self._control:
                self._control.settimeout(_SECONDS_FOR_REPORT)
                self._control.shutdown(socket.SHUT_WR)
                return msgspec.convert(json.load(self._control.makefile("rb")), WatcherReport)
        except (OSError, ValueError):
            return WatcherReport()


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

    def __init__(self, listener: socket.socket, control: socket.socket) -> None:
        self._listener = listener
        self._control = control
        self._kills = KillCounter()
        self._connections: list[_Connection] = []
        self._sources: dict[str, str] = {}

    def serve(self) -> None:
        while True:
            ready, _, _ = select.select([self._listener, self._control], [], [], _SECONDS_BETWEEN_KILL_COUNTS)
            self._kills.poll()
            if self._listener in ready:
                connection = _Connection(self._listener.accept()[0], self._kills, self._sources)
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


class _Connection(threading.Thread):
    """Reads one process's messages and its dump."""

    def __init__(self, connection: socket.socket, kills: KillCounter, sources: dict[str, str]) -> None:
        super().__init__()
        self.process = WatchedProcess(started=time.time_ns())
        self._socket = connection
        self._kills = kills
        self._sources = sources
        self._programs_file: int | None = None  # Where the program has asked faulthandler to write.

    def has_hung_up(self) -> bool:
        try:
            return self._socket.send(b"") != 0
        except OSError:
            return True

    def run(self) -> None:
        process = self.process
        try:
            while upcoming := self._peek():
                if upcoming.startswith(handover.MESSAGE_MARK):
                    self._read_message()
                else:
                    self._read_dump(upcoming.partition(handover.MESSAGE_MARK)[0])
        finally:
            self._copy_dump_to(None)
            self._socket.close()
        process.ended = process.ended or time.time_ns()
        process.was_killed_for_memory = not process.exiting and not process.dump and self._kills.claim()

    def _peek(self) -> bytes:
        """What waits to be read, which stays in the socket so that the sender stays held."""
        self._socket.settimeout(_SECONDS_BETWEEN_MEMORY_READINGS)
        while True:
            try:
                return self._socket.recv(_CHUNK, socket.MSG_PEEK)
            except TimeoutError:
                self._measure_memory()

    def _measure_memory(self) -> None:
        if memory := memory_of(self.process.pid):
            self.process.peak_memory = max(self.process.peak_memory, memory.peak)

    def _read_message(self) -> None:
        line = b""
        descriptors: list[int] = []
        while not line.endswith(b"\n") and (upcoming := self._peek()):
            data, attached, _, _ = socket.recv_fds(self._socket, upcoming.find(b"\n") + 1 or len(upcoming), 1)
            line += data
            descriptors += attached
        try:
            message: dict[str, Any] = json.loads(line[len(handover.MESSAGE_MARK) :])
        except ValueError:
            return  # A signal's dump has cut into it, or the process died while it was sending.
        for name, value in message.items():
            if name == "copy_dump":
                self._copy_dump_to(descriptors[0] if descriptors else None)
            elif name == "imported":
                self.process.imports.append(value)
            elif name == "imported_file":
                self._sources[value] = read_source(value) or ""
            elif name in WatchedProcess.__struct_fields__:  # A later release may say more.
                setattr(self.process, name, value)

    def _copy_dump_to(self, descriptor: int | None) -> None:
        if self._programs_file is not None:
            os.close(self._programs_file)
        self._programs_file = descriptor

    def _read_dump(self, data: bytes) -> None:
        process = self.process
        text = data.decode("utf-8", "replace")
        if not process.dump or FATAL_HEADER in text:
            process.ended = time.time_ns()
            self._measure_memory()
        if FATAL_HEADER in text and attaching.has_pystack():
            process.native, process.native_problem = native_stacks.read([process.pid], after_crash=True)[process.pid]
        if len(process.dump) < _LARGEST_DUMP:
            process.dump += text
        # The stacks that SIGTERM brings are for us alone. The program has asked only for those of a crash.
        if self._programs_file is not None and FATAL_HEADER in process.dump:
            try:
                with open(self._programs_file, "wb", closefd=False) as file:
                    file.write(data)
            except OSError:
                pass  # faulthandler would have passed over this too.
        self._socket.recv(len(data))
