"""The watcher's end of the socket to one Python: its messages, its dump, and its examination as it dies."""

from __future__ import annotations

import os
import signal
import socket
import threading
import time

from ..._platform import system
from ..._settings import handover
from .. import attaching, child_reports, dumps, native_stacks
from ..dumps import FATAL_HEADER
from ..watched import MAX_DUMP_SIZE, WatchedProcess
from . import thread_dumps
from .out_of_memory import KillCounter
from .signals import is_running, signal_processes, thread_ids

_SECONDS_BETWEEN_MEMORY_READINGS = 0.25
_SECONDS_FOR_A_HEADER = 0.02
_CHUNK = 65536


class Connection(threading.Thread):
    """Reads one process's messages and its dump."""

    def __init__(
        self, connection: socket.socket, kills: KillCounter, sources: dict[str, str], report_folder: str
    ) -> None:
        super().__init__()
        self.process = WatchedProcess(started=time.time_ns())
        self._socket = connection
        self._kills = kills
        self._sources = sources
        self._report_folder = report_folder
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
        if memory := system.memory(self.process.pid):
            self.process.peak_memory = max(self.process.peak_memory, memory.peak)

    def _read_message(self) -> None:
        line = b""
        descriptors: list[int] = []
        while not line.endswith(b"\n") and (upcoming := self._peek()):
            data, attached, _, _ = socket.recv_fds(self._socket, upcoming.find(b"\n") + 1 or len(upcoming), 1)
            line += data
            descriptors += attached
        if self.process.take_message(line, self._sources):
            self._copy_dump_to(descriptors[0] if descriptors else None)

    def _copy_dump_to(self, descriptor: int | None) -> None:
        if self._programs_file is not None:
            os.close(self._programs_file)
        self._programs_file = descriptor

    def _read_dump(self, data: bytes) -> None:
        process = self.process
        text = data.decode("utf-8", "replace")
        has_just_crashed = FATAL_HEADER in text and FATAL_HEADER not in process.dump
        if has_just_crashed or not process.dump:
            process.ended = time.time_ns()
            process.has_other_threads = len(thread_ids(process.pid)) > 1
            self._measure_memory()
        if has_just_crashed:
            self._examine_crash()
        elif FATAL_HEADER in text:
            self._end_with_first_signal()
        # faulthandler ignores the request while it writes a stack. A thread that runs no Python has none to write, and
        # may be past the end of its dump by the time that we read that.
        is_time_to_ask = has_just_crashed or dumps.AFTER_THE_STACKS in text
        if is_time_to_ask and not (process.native or process.asked_dump) and self._programs_file is None:
            self._ask_for_other_threads()
        if len(process.dump) < MAX_DUMP_SIZE:
            process.dump += text
        # The stacks that SIGTERM brings are for us alone. The program has asked only for those of a crash.
        if self._programs_file is not None and FATAL_HEADER in process.dump:
            try:
                with open(self._programs_file, "wb", closefd=False) as file:
                    file.write(data)
            except OSError:
                pass  # faulthandler would have passed over this too.
        self._socket.recv(len(data))

    def _examine_crash(self) -> None:
        """Reads the native stacks, while the process waits for us to read on."""
        process = self.process
        if process.replaced_handlers:
            time.sleep(_SECONDS_FOR_A_HEADER)
            if dumps.fatal_signal(self._peek().decode("utf-8", "replace")) in process.replaced_handlers:
                self._copy_dump_to(None)
        if attaching.has_pystack():
            process.native, process.native_problem = native_stacks.read([process.pid], after_crash=True)[process.pid]

    def _ask_for_other_threads(self) -> None:
        """To read a running thread can end the process in SIGSEGV, so we ask only if that would change nothing."""
        pid = self.process.pid
        time.sleep(_SECONDS_FOR_A_HEADER)  # The thread that crashed runs until it has filled the socket.
        signal_name = dumps.fatal_signal(self.process.dump + self._peek().decode("utf-8", "replace"))
        threads = thread_ids(pid)
        if len(threads) > 1 and (signal_name == "SIGSEGV" or not any(is_running(pid, each) for each in threads)):
            earlier = child_reports.thread_dumps(self._report_folder).get(pid, "")
            thread_dumps.ask(pid, thread_dumps.thread_to_ask(pid))
            self.process.asked_dump = child_reports.thread_dumps(self._report_folder).get(pid, "")[len(earlier) :]

    def _end_with_first_signal(self) -> None:
        """The program has asked for all threads, and faulthandler has tripped over one that was running."""
        if name := dumps.fatal_signal(self.process.dump):
            signal_processes([self.process.pid], signal.Signals[name])
