"""Runs one command in our own process group, so that it has the terminal, and passes signals on to it."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..._platform import system
from ..._settings import handover
from .. import attaching, untraced
from ..child import Child
from ..timeout import Timeout
from .group_probe import GroupProbe
from .out_of_memory import KillCounter
from .signals import DUMP_SIGNAL

if TYPE_CHECKING:
    from ..watched import WatcherReport

# These end a process that does not handle them, and are sent by others and not for a fault of ours.
_NAMES_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGPWR")
_REAL_TIME = range(getattr(signal, "SIGRTMIN", 0), getattr(signal, "SIGRTMAX", -1) + 1)
_PASSED_ON = {*(getattr(signal, name) for name in _NAMES_PASSED_ON if hasattr(signal, name)), *_REAL_TIME}
_WAITED_FOR = _PASSED_ON | {signal.SIGCHLD, signal.SIGALRM}
_SOONEST_ALARM = 0.001  # Zero would turn the timer off.
_KILLED_BY_SIGNAL = 128  # A shell adds the number of the signal to this.


class PosixChild(Child):
    """Make it before any thread starts, since every thread must block what `wait` takes."""

    max_folder_length = 64  # The whole path of a socket in the report folder must fit into 104 bytes.

    def __init__(self, *, forks: bool) -> None:
        self._forks = forks
        self._got_sigint = False
        self._ending_signal = 0
        self._report_folder = os.devnull  # It stays that while tracing is off.
        self._listener: socket.socket | None = None
        self._original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WAITED_FOR)
        self._group_probe = GroupProbe(forks=forks)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a blocked signal that has no handler.

    def prepare_watcher(self, report_folder: str, limit: Timeout) -> dict[str, str]:
        self._report_folder = report_folder
        self._kills = KillCounter()  # The command may be killed before the watcher has started to count.
        address = os.path.join(report_folder, "watcher")
        with suppress(OSError):
            self._listener = system.listen_at(address)  # Connections wait there until the watcher has started.
        variables = {handover.WATCHER_VARIABLE: address, handover.DUMP_SIGNAL_VARIABLE: str(DUMP_SIGNAL.value)}
        return variables | ({handover.PTRACER_VARIABLE: str(os.getpid())} if attaching.needs_permission() else {})

    def start(self, command: list[str], environment: Mapping[str, str]) -> None:
        # Python ignores these two, and the command would inherit that.
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.started_at = time.time_ns()

        def spawn(words: list[str]) -> int:
            return os.posix_spawnp(
                words[0], words, environment, setsigmask=self._original_mask, setsigdef=ignored_by_python
            )

        try:
            self.pid = spawn(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A file without a `#!` line is a script for the shell, as it is to `env`.
            self.pid = spawn(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]])

    def start_watcher(self) -> None:
        try:
            if self._forks:
                untraced.start_looking(self.pid, self._report_folder)
            from .watcher import Watcher

            self._watcher = Watcher(self._listener, self._kills, forks=self._forks)
        finally:
            if self._listener is not None:
                self._listener.close()

    def wait(self, limit: Timeout) -> int:
        if limit.seconds:
            seconds_left = limit.seconds - (time.time_ns() - self.started_at) / 1e9
            signal.setitimer(signal.ITIMER_REAL, min(max(seconds_left, _SOONEST_ALARM), 10**8))
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.ended_at = time.time_ns()
                code = os.waitstatus_to_exitcode(status)
                self.was_interrupted = code == -signal.SIGINT and (
                    self._got_sigint or signal.SIGINT in signal.sigpending()
                )
                return code
            number = signal.sigwait(_WAITED_FOR)
            self._got_sigint |= number == signal.SIGINT
            if number == signal.SIGALRM and limit.seconds:
                from .ending import Ending

                Ending(limit, self._report_folder).end_family(self.pid)
            elif number != signal.SIGCHLD and not self._has_reached_command(number):
                os.kill(self.pid, number)

    def _has_reached_command(self, number: int) -> bool:
        """Whether a signal that we got went to our whole group, and the command is still in that."""
        try:
            if not self._group_probe.also_got(number) or os.getpgid(self.pid) != os.getpgrp():
                return False
        except OSError:
            return False
        if number not in _REAL_TIME and number in signal.sigpending():
            signal.sigwait({number})  # It came again while we asked, and the probe has taken the two for one.
        return True

    def restore_signals(self) -> None:
        """The signals that were meant for the command that has ended are dropped."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for pending in signal.sigpending() & _WAITED_FOR:
            signal.sigwait({pending})
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._original_mask)

    def report(self) -> WatcherReport:
        return self._watcher.report()

    def exit_code(self, status: int) -> int:
        return status if status >= 0 else _KILLED_BY_SIGNAL - status

    @contextmanager
    def interrupted_by_sigterm(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self._ending_signal = signal.SIGTERM
            raise KeyboardInterrupt("SIGTERM")

        earlier = signal.getsignal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, interrupt if earlier is signal.SIG_DFL else earlier)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, earlier)

    def pass_interrupt_on(self) -> None:
        """A shell's loop stops only if its command dies of SIGINT."""
        if number := self._ending_signal or (self.was_interrupted and signal.SIGINT):
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):
                    stream.flush()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
