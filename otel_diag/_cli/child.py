"""Runs one command in our own process group, so that it has the terminal, and passes signals on to it."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable, Mapping

from .._processes import birth_of, family_of

# Ignored by default, so it harms no process that is not a Python of ours.
DUMP_SIGNAL = signal.SIGURG
_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_WATCHED = _PASSED_ON | {signal.SIGCHLD, signal.SIGALRM}
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_GRACE_SECONDS = 3.0


class Child:
    """Made before any thread starts, since every thread must block the signals that `wait` takes."""

    def __init__(self) -> None:
        self.pid = self.ended_at = 0
        self.killed: dict[int, signal.Signals] = {}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
        self._witness = _Witness()
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a blocked signal that has no handler.

    def start(self, command: list[str], environment: Mapping[str, str]) -> None:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.pid = os.posix_spawnp(command[0], command, environment, setsigmask=self._mask, setsigdef=ignored_by_python)

    def wait(self, timeout: float | None, before_kill: Callable[[], None]) -> int:
        """Returns the exit code, or minus the signal."""
        if timeout:
            signal.setitimer(signal.ITIMER_REAL, min(timeout, 10**8))
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.ended_at = time.time_ns()
                return os.waitstatus_to_exitcode(status)
            number = signal.sigwait(_WATCHED)
            if number == signal.SIGALRM and timeout:
                self._end_all(before_kill)
            elif number != signal.SIGCHLD and not (number in _FROM_KEYBOARD and self._witness.also_got(number)):
                os.kill(self.pid, number)

    def release_signals(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for pending in signal.sigpending() & _WATCHED:  # Meant for the command, which has ended.
            signal.sigwait({pending})
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _end_all(self, before_kill: Callable[[], None]) -> None:
        family = {pid: birth_of(pid) for pid in family_of(self.pid)}

        def send(number: signal.Signals) -> list[int]:
            living = [pid for pid, birth in family.items() if birth and birth_of(pid) == birth]
            for pid in living:
                try:
                    os.kill(pid, number)
                except OSError:
                    continue  # Gone, or no longer ours to signal.
            return living

        send(DUMP_SIGNAL)
        time.sleep(0.3)
        before_kill()
        self.killed = dict.fromkeys(send(signal.SIGTERM), signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and any(birth and birth_of(pid) == birth for pid, birth in family.items()):
            time.sleep(0.02)
        self.killed |= dict.fromkeys(send(signal.SIGKILL), signal.SIGKILL)


class _Witness:
    """An idle member of the process group. A signal that reached it has reached the command too."""

    def __init__(self) -> None:
        self._line, theirs = socket.socketpair()
        if os.fork() == 0:
            try:
                self._line.close()
                while asked := theirs.recv(1):
                    theirs.send(b"y" if asked[0] in signal.sigpending() and signal.sigwait({asked[0]}) else b"n")
            finally:
                os._exit(0)
        theirs.close()

    def also_got(self, number: int) -> bool:
        time.sleep(0.01)  # The members of a group are signalled one after another.
        try:
            self._line.send(bytes([number]))
            return self._line.recv(1) == b"y"
        except OSError:
            return False
