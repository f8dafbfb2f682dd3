"""Ends a command whose time is up, after learning where each of its Pythons is."""

from __future__ import annotations

import signal
import time
from typing import TYPE_CHECKING

from . import child_reports
from .attaching import DUMP_SIGNAL
from .signals import is_in_signal_set, signal_processes, signal_thread

if TYPE_CHECKING:
    from .native_stacks import Stacks
    from .thread_dumps import ThreadDumps

_SECONDS_BEFORE_SIGKILL = 3.0
_POLL_SECONDS = 0.05


class Timeout:
    """The time limit of a command, and what was seen when it ran out."""

    def __init__(self, seconds: float, report_folder: str) -> None:
        self.seconds = seconds
        self.time = 0  # When it ran out.
        self.killed: dict[int, signal.Signals] = {}  # The processes that it ended, with the last signal sent.
        self.native: dict[int, Stacks] = {}
        self.asked: dict[int, ThreadDumps] = {}  # The processes that were asked by a signal, for lack of native stacks.
        self._report_folder = report_folder
        self._births: dict[int, str | None] = {}

    def end_family(self, command_pid: int) -> None:
        from .._processes import birth_of, family_of
        from . import native_stacks
        from .thread_dumps import ThreadDumps

        self.time = time.time_ns()
        known_pythons = self._pythons()
        self.native = native_stacks.read([pid for pid in family_of(command_pid) if pid in known_pythons])
        self._births = family_of(command_pid)
        unread = [pid for pid in self._living() if pid in self.native and not self.native[pid].threads]
        self.asked = {pid: ThreadDumps(pid, self._report_folder) for pid in unread}
        self._terminate()

        deadline = time.monotonic() + _SECONDS_BEFORE_SIGKILL
        is_settled = False
        while not is_settled and time.monotonic() < deadline:
            is_settled = not self._living()
            time.sleep(_POLL_SECONDS)
            # A pool replaces its workers as they die, and the new ones are orphans once the pool has died too.
            for pid in self._pythons() - known_pythons - set(self._births):
                self._births[pid] = birth_of(pid)
                signal_processes([pid], signal.SIGTERM)
                is_settled = False
        survivors = self._living()
        signal_processes(survivors, signal.SIGKILL)
        self.killed |= dict.fromkeys(survivors, signal.SIGKILL)
        for pid, dumps in self.asked.items():
            dumps.take_answer(pid)

    def _pythons(self) -> set[int]:
        return child_reports.python_pids(self._report_folder)

    def _living(self) -> list[int]:
        from .._processes import is_alive

        return [pid for pid, birth in self._births.items() if is_alive(pid, birth)]

    def _terminate(self) -> None:
        """Sends SIGTERM to all, and to some the signal that asks for their stacks.

        That signal wakes a thread from a sleep in C, and it would then go on with its work. So a main thread gets the
        two together, except where SIGTERM would end the process in the middle of its answer.
        """
        self.killed = dict.fromkeys(self._living(), signal.SIGTERM)
        together = list(filter(_main_thread_catches_sigterm, self.asked))
        for pid, dumps in self.asked.items():
            dumps.ask_other_threads()
            if pid not in together:
                dumps.ask_main_thread()
        signal_processes(together, signal.SIGSTOP)
        for pid in together:
            signal_thread(pid, pid, DUMP_SIGNAL)
            signal_thread(pid, pid, signal.SIGTERM)
        signal_processes([pid for pid in self._living() if pid not in together], signal.SIGTERM)
        signal_processes(together, signal.SIGCONT)


def _main_thread_catches_sigterm(pid: int) -> bool:
    has_handler = is_in_signal_set(pid, pid, signal.SIGTERM, b"SigCgt")
    return has_handler and not is_in_signal_set(pid, pid, signal.SIGTERM, b"SigBlk")
