"""Runs one command in our own process group, so that it has the terminal, and passes signals on to it."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

# These end a process that does not handle them, and are sent by others and not for a fault of ours.
_NAMES_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGPWR")
_REAL_TIME = range(signal.SIGRTMIN, signal.SIGRTMAX + 1) if hasattr(signal, "SIGRTMIN") else ()
_PASSED_ON = {*(getattr(signal, name) for name in _NAMES_PASSED_ON if hasattr(signal, name)), *_REAL_TIME}
_WAITED_FOR = _PASSED_ON | {signal.SIGCHLD, signal.SIGALRM}
_SOONEST_ALARM = 0.001  # Zero would turn the timer off.


class Child:
    """The command's process. Make it before any thread starts, since every thread must block what `wait` takes."""

    def __init__(self) -> None:
        self.pid = 0
        self.started_at = self.ended_at = 0
        self.was_interrupted = False  # We ourselves got SIGINT, and it has ended the command or our own work.
        self._got_sigint = False
        self._ending_signal = 0
        self._original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WAITED_FOR)
        self._group_probe = _GroupProbe()
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a blocked signal that has no handler.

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

    def wait(self, timeout: float | None, on_timeout: Callable[[], None]) -> int:
        """Waits for the command to end. Returns its exit code, or minus the signal that killed it."""
        if timeout:
            seconds_left = timeout - (time.time_ns() - self.started_at) / 1e9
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
            if number == signal.SIGALRM and timeout:
                on_timeout()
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
        """Lets signals reach this process again, less those that were meant for the command that has ended."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for pending in signal.sigpending() & _WAITED_FOR:
            signal.sigwait({pending})
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._original_mask)

    def _interrupt(self, *_: object) -> None:
        self.was_interrupted = True
        raise KeyboardInterrupt

    @contextmanager
    def interrupted_by_sigterm(self) -> Iterator[None]:
        """For long work of our own. SIGTERM then stops it as Ctrl-C does, and ends this process after the report."""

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
        """Ends this process by SIGINT, if one has cut the run short. A shell's loop stops only for such a death."""
        if number := self._ending_signal or (self.was_interrupted and signal.SIGINT):
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):
                    stream.flush()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


class _GroupProbe:
    """An idle process in our group. If a signal has reached it, then it went to the group, and so to the command."""

    def __init__(self) -> None:
        self._socket, probes_socket = socket.socketpair()
        if os.fork() == 0:
            try:
                self._socket.close()
                while question := probes_socket.recv(1):
                    number = question[0]
                    got_it = number in signal.sigpending() and signal.sigwait({number})
                    probes_socket.send(b"y" if got_it else b"n")
            finally:
                os._exit(0)
        probes_socket.close()

    def also_got(self, number: int) -> bool:
        time.sleep(0.01)  # The members of a group are signalled one after another.
        try:
            self._socket.send(bytes([number]))
            return self._socket.recv(1) == b"y"
        except OSError:
            return False
