"""A thread of `run`'s that follows the file of each Python below it, and learns from the system how each one ends.

`_tracing/watcher_link.py` writes the files.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from contextlib import suppress

from ..._settings import handover
from ..dumps import FATAL_HEADER
from ..watched import MAX_DUMP_SIZE, WatchedProcess, WatcherReport

assert sys.platform == "win32"

import msvcrt  # noqa: E402

from ..._platform.windows import HANDLE_MARK  # noqa: E402
from ..._platform.windows_api import Job, Process, memory_of  # noqa: E402

_POLL_SECONDS = 0.03
_SECONDS_FOR_A_LAUNCHER = 1.0
_EXCEPTION_HEADER = "Windows fatal exception: "
# faulthandler gives any other exception as "code 0x...".
_EXCEPTION_CODES = {
    "access violation": 0xC0000005,
    "float divide by zero": 0xC000008E,
    "float overflow": 0xC0000091,
    "int divide by zero": 0xC0000094,
    "integer overflow": 0xC0000095,
    "page error": 0xC0000006,
    "stack overflow": 0xC00000FD,
}


class _Python:
    """One process's file. `handle` is None if the process had ended before we could open it."""

    def __init__(self, path: str, handle: Process | None) -> None:
        self.process = WatchedProcess(started=time.time_ns())
        self.handle = handle
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._unread = b""
        self._dump = ""
        self._programs_file: int | None = None  # Where the program has asked faulthandler to write.

    def follow(self, sources: dict[str, str]) -> None:
        if self._file.closed:
            return
        status = self.handle.exit_code() if self.handle else None
        self._unread += self._file.read()
        while self._unread:
            dump, mark, rest = self._unread.partition(handover.MESSAGE_MARK)
            self._take_dump(dump)
            line, end, later = rest.partition(b"\n")
            self._unread = later if end else mark + rest
            if not end:
                break
            message, _, handle = line.partition(HANDLE_MARK)
            if self.process.take_message(mark + message, sources):
                self._copy_dump_to(msvcrt.open_osfhandle(int(handle), os.O_WRONLY | os.O_TEXT) if handle else None)
        if self.handle is None or status is not None:
            self._end(status)

    def _take_dump(self, data: bytes) -> None:
        self._dump = (self._dump + data.decode("utf-8", "replace"))[-MAX_DUMP_SIZE:]
        if self._programs_file is not None and data:
            with suppress(OSError):  # faulthandler would have passed over this too.
                os.write(self._programs_file, data)

    def _copy_dump_to(self, descriptor: int | None) -> None:
        if self._programs_file is not None:
            os.close(self._programs_file)
        self._programs_file = descriptor

    def _end(self, status: int | None) -> None:
        process = self.process
        process.ended = (self.handle and self.handle.ended_at()) or time.time_ns()
        if self.handle and (memory := memory_of(self.handle.handle)):
            process.peak_memory = max(process.peak_memory, memory.peak)
        # faulthandler writes a dump for each exception as it is raised, also if native code then handles it.
        *_, header, last = ["", *re.split(f"({_EXCEPTION_HEADER}|{FATAL_HEADER})", self._dump)]
        title = last.partition("\n")[0]
        code = int(title[5:], 16) if re.fullmatch("code 0x[0-9a-f]+", title) else _EXCEPTION_CODES.get(title)
        process.status = code if status is None and not process.exiting else status
        if header == FATAL_HEADER or (header and code == process.status):
            process.dump = FATAL_HEADER + last
        self.close()

    def close(self) -> None:
        self._copy_dump_to(None)
        self._file.close()


class Watcher(threading.Thread):
    """The files' paths begin with `address`."""

    def __init__(self, job: Job, address: str) -> None:
        super().__init__(daemon=True)
        self._job = job
        self._folder, self._prefix = os.path.split(address)
        self._is_stopping = threading.Event()
        self._others: dict[int, Process] = {}  # The job's processes that have no file, or not yet.
        self._pythons: dict[str, _Python] = {}
        self._sources: dict[str, str] = {}

    def run(self) -> None:
        while not self._is_stopping.wait(_POLL_SECONDS):
            with suppress(OSError):
                self._look()

    def _look(self) -> None:
        ended = [pid for pid, process in self._others.items() if process.exit_code() is not None]
        known = {each.process.pid for each in self._pythons.values() if each.handle}
        for pid in set(self._job.pids()) - known - set(self._others):
            with suppress(OSError):
                self._others[pid] = Process(pid)
        for name in os.listdir(self._folder):
            if name.startswith(self._prefix) and name not in self._pythons:
                self._pythons[name] = _Python(os.path.join(self._folder, name), self._open(int(name.split("-")[2])))
        for python in self._pythons.values():
            python.follow(self._sources)
        for pid in self._others.keys() & ended:
            self._others.pop(pid).close()

    def _open(self, pid: int) -> Process | None:
        with suppress(OSError):
            return self._others.pop(pid, None) or Process(pid)
        return None

    def report(self) -> WatcherReport:
        self._is_stopping.set()
        self.join()
        with suppress(OSError):
            self._look()
        for python in self._pythons.values():
            python.close()
        processes = sorted((each.process for each in self._pythons.values()), key=lambda each: each.started)
        return WatcherReport([each for each in processes if each.pid], sources=self._sources)

    def python_behind(self, pid: int, status: int) -> int:
        """The `python.exe` of a virtual environment, `py.exe` and a console script only start the real Python."""
        processes = [each.process for each in self._pythons.values()]
        pids = {each.pid for each in processes}
        tops = [each for each in processes if each.started == min(other.started for other in processes)]
        is_only_python = all(each in tops or each.started < tops[0].ended for each in processes)
        if pid in pids or not tops or not is_only_python or tops[0].status != status:
            return pid
        return tops[0].pid
