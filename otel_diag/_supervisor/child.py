"""Runs one command in our own process group, so that it has the terminal, and passes signals on to it."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable, Mapping

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_WAITED_FOR = _PASSED_ON | {signal.SIGCHLD, signal.SIGALRM}
# A terminal sends these to the whole group, so the command may have got them already.
_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


class Child:
    """The command's process. Make it before any thread starts, since every thread must block what `wait` takes."""

    def __init__(self) -> None:
        self.pid = 0
        self.started_at = self.ended_at = 0
        self._original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WAITED_FOR)
        self._group_probe = _GroupProbe()
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a blocked signal that has no handler.

    def start(self, command: list[str], environment: Mapping[str, str]) -> None:
        # Python ignores these two, and the command would inherit that.
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.started_at = time.time_ns()
        self.pid = os.posix_spawnp(
            command[0], command, environment, setsigmask=self._original_mask, setsigdef=ignored_by_python
        )

    def wait(self, timeout: float | None, on_timeout: Callable[[], None]) -> int:
        """Waits for the command to end. Returns its exit code, or minus the signal that killed it."""
        if timeout:
            signal.setitimer(signal.ITIMER_REAL, min(timeout, 10**8))
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.ended_at = time.time_ns()
                return os.waitstatus_to_exitcode(status)
            number = signal.sigwait(_WAITED_FOR)
            if number == signal.SIGALRM and timeout:
                on_timeout()
            elif number != signal.SIGCHLD and not (number in _FROM_TERMINAL and self._group_probe.also_got(number)):
                os.kill(self.pid, number)

    def restore_signals(self) -> None:
        """Lets signals reach this process again, less those that were meant for the command that has ended."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for pending in signal.sigpending() & _WAITED_FOR:
            signal.sigwait({pending})
        signal.pthread_sigmask(signal.SIG_SETMASK, self._original_mask)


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
