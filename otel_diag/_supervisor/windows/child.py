"""Runs one command in a job object, which holds every process that it starts."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ..._platform import system
from ..._settings import handover
from .. import child_reports
from ..child import Child
from ..timeout import Timeout

assert sys.platform == "win32"

from ..._platform.windows_api import Job  # noqa: E402

if TYPE_CHECKING:
    from ..watched import WatcherReport

_POLL_SECONDS = 0.02
_SECONDS_FOR_THE_STACKS = 1.0
_SECONDS_TO_DIE = 3.0
_CODE_AT_TIMEOUT = 124
_MAX_TIMER_SECONDS = 30 * 24 * 3600  # Windows cannot wait for more than 49 days.
_INTERRUPTS = (signal.SIGINT, signal.SIGBREAK)


class WindowsChild(Child):
    """The console gives Ctrl-C and Ctrl-Break to the command itself. If `run` is killed, the job kills the command."""

    def __init__(self) -> None:
        self._job = Job()
        self._got_interrupt = False
        self._report_folder = os.devnull  # It stays that while tracing is off.
        self._handlers = {number: signal.getsignal(number) for number in _INTERRUPTS}
        for number, handler in self._handlers.items():
            if handler is not signal.SIG_IGN:
                signal.signal(number, self._note_interrupt)

    def _note_interrupt(self, *_: object) -> None:
        self._got_interrupt = True

    def prepare_watcher(self, report_folder: str, limit: Timeout) -> dict[str, str]:
        self._report_folder = report_folder
        self._address = os.path.join(report_folder, f"watcher-{os.getpid()}")
        self.started_at = time.time_ns()
        deadline = self.started_at / 1e9 + limit.seconds if 0 < limit.seconds < _MAX_TIMER_SECONDS else ""
        return {handover.WATCHER_VARIABLE: self._address, handover.DEADLINE_VARIABLE: str(deadline)}

    def start(self, command: list[str], environment: Mapping[str, str]) -> None:
        # Windows itself would look beside our own Python first, and `python` would then never be the user's.
        program = shutil.which(command[0]) or shutil.which(f"{command[0]}.exe") or command[0]
        if not os.path.isfile(program):
            raise FileNotFoundError(errno.ENOENT, "not found")
        self.started_at = self.started_at or time.time_ns()
        if program.lower().endswith((".bat", ".cmd")):
            # cmd.exe reads the arguments of a batch file, by rules of its own.
            shell = subprocess.list2cmdline([os.environ.get("COMSPEC", "cmd.exe")])
            line = system.join([os.path.normpath(program), *command[1:]])
            self._job.start(f'{shell} /d /s /c "{line}"', env=environment, close_fds=False)
        else:
            self._job.start(command, executable=program, env=environment, close_fds=False)
        self.pid = self._job.process.pid

    def start_watcher(self) -> None:
        from .watcher import Watcher

        self._watcher = Watcher(self._job, self._address)
        self._watcher.start()

    def wait(self, limit: Timeout) -> int:
        process = self._job.process
        while process.poll() is None:
            if limit.seconds and not limit.time and time.time_ns() - self.started_at >= limit.seconds * 1e9:
                self._end_job(limit)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
        self.ended_at = time.time_ns()
        self._job.let_go()  # A server that the command has left behind goes on, as it would untraced.
        self.was_interrupted = self._got_interrupt and system.fatal_name(process.returncode) == "SIGINT"
        return process.returncode

    def _end_job(self, limit: Timeout) -> None:
        """Each Python writes its stacks by a timer of its own, which runs out now."""
        limit.time = time.time_ns()
        limit.killed = dict.fromkeys([self.pid, *self._job.pids()])
        deadline = time.monotonic() + _SECONDS_FOR_THE_STACKS
        is_complete = False
        while not is_complete and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS * 2)
            earlier, limit.dumps = limit.dumps, child_reports.thread_dumps(self._report_folder)
            is_complete = earlier == limit.dumps and all(limit.dumps.get(pid, "none") for pid in limit.killed)
        self._job.kill(_CODE_AT_TIMEOUT)
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while self._job.pids() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def restore_signals(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler if handler is signal.SIG_IGN else self._interrupt)

    def report(self) -> WatcherReport:
        report = self._watcher.report()
        self.pid = self._watcher.python_behind(self.pid, self._job.process.returncode) if self.pid else 0
        return report

    def exit_code(self, status: int) -> int:
        """Python takes an exit code as a signed number of 32 bits."""
        return status - (1 << 32) if status >= 1 << 31 else status
