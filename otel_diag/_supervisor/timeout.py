"""Ends a command whose time is up, after learning where each of its Pythons is."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._memory import status_fields
from . import child_reports
from .attaching import DUMP_SIGNAL

if TYPE_CHECKING:
    from .native_stacks import Stacks

SECONDS_FOR_DUMPS = 0.3
_SECONDS_BEFORE_SIGKILL = 3.0
_POLL_SECONDS = 0.05


class Timeout:
    """The time limit of a command, and what was seen when it ran out."""

    def __init__(self, seconds: float, report_folder: str) -> None:
        self.seconds = seconds
        self.time = 0  # When it ran out.
        self.killed: dict[int, signal.Signals] = {}  # The processes that it ended, with the last signal sent.
        self.native: dict[int, Stacks] = {}
        self.dumps: dict[int, str] = {}  # Those that were asked for by a signal.
        self._report_folder = report_folder
        self._births: dict[int, str | None] = {}

    def end_family(self, command_pid: int) -> None:
        from .._processes import birth_of, family_of
        from . import native_stacks

        self.time = time.time_ns()
        known_pythons = self._pythons()
        self.native = native_stacks.read([pid for pid in family_of(command_pid) if pid in known_pythons])
        self._births = family_of(command_pid)
        self._terminate(to_ask=[pid for pid, stacks in self.native.items() if not stacks.threads])

        deadline = time.monotonic() + _SECONDS_BEFORE_SIGKILL
        is_settled = False
        while not is_settled and time.monotonic() < deadline:
            is_settled = not self._living()
            time.sleep(_POLL_SECONDS)
            # A pool replaces its workers as they die, and the new ones are orphans once the pool has died too.
            for pid in self._pythons() - known_pythons - set(self._births):
                self._births[pid] = birth_of(pid)
                _send([pid], signal.SIGTERM)
                is_settled = False
        survivors = self._living()
        _send(survivors, signal.SIGKILL)
        self.killed |= dict.fromkeys(survivors, signal.SIGKILL)
        self.dumps = child_reports.thread_dumps(self._report_folder)

    def _pythons(self) -> set[int]:
        return set(child_reports.thread_dumps(self._report_folder))

    def _living(self) -> list[int]:
        from .._processes import is_alive

        return [pid for pid, birth in self._births.items() if is_alive(pid, birth)]

    def _terminate(self, to_ask: list[int]) -> None:
        """Sends SIGTERM to all, and to some the signal that asks for their stacks.

        That signal wakes a process from a sleep in C, and it would then go on with its work. So the two arrive
        together, except where SIGTERM would end the process in the middle of its answer.
        """
        to_ask = [pid for pid in self._living() if pid in to_ask]
        together = list(filter(_catches_sigterm, to_ask))
        if ahead := set(to_ask).difference(together):
            _send(ahead, DUMP_SIGNAL)
            time.sleep(SECONDS_FOR_DUMPS)
        self.killed = dict.fromkeys(self._living(), signal.SIGTERM)
        _send(together, signal.SIGSTOP)
        _send(together, DUMP_SIGNAL)
        _send(self.killed, signal.SIGTERM)
        _send(together, signal.SIGCONT)


def _send(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue  # It has just ended, or has become another user's.


def _catches_sigterm(pid: int) -> bool:
    fields = status_fields(pid, b"SigCgt")
    return fields is not None and bool(int(fields[0], 16) & 1 << (signal.SIGTERM - 1))
