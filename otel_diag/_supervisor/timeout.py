"""Ends a command whose time is up, after learning where each of its Pythons is."""

from __future__ import annotations

import signal
import time
from typing import TYPE_CHECKING

from . import child_reports, thread_dumps
from .attaching import DUMP_SIGNAL
from .signals import is_in_signal_set, signal_processes, signal_thread

if TYPE_CHECKING:
    from .native_stacks import Stacks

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
        from .._platform.processes import birth_of, family_of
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
                signal_processes([pid], signal.SIGTERM)
                is_settled = False
        survivors = self._living()
        signal_processes(survivors, signal.SIGKILL)
        self.killed |= dict.fromkeys(survivors, signal.SIGKILL)
        self.dumps = child_reports.thread_dumps(self._report_folder)

    def _pythons(self) -> set[int]:
        return set(child_reports.thread_dumps(self._report_folder))

    def _living(self) -> list[int]:
        from .._platform.processes import is_alive

        return [pid for pid, birth in self._births.items() if is_alive(pid, birth)]

    def _terminate(self, to_ask: list[int]) -> None:
        """Sends SIGTERM to all, and to some the signal that asks for their stacks.

        That signal wakes a thread from a sleep in C, and it would then go on with its work. So a main thread gets the
        two together, except where SIGTERM would end the process in the middle of its answer.
        """
        together = []
        for pid in self._living():
            if pid in to_ask:
                thread_id = thread_dumps.thread_to_ask(pid)
                if thread_id == pid and _main_thread_catches_sigterm(pid):
                    together.append(pid)
                else:
                    thread_dumps.ask(pid, thread_id)
        self.killed = dict.fromkeys(self._living(), signal.SIGTERM)
        signal_processes(together, signal.SIGSTOP)
        for pid in together:
            # The handler of the signal that a thread takes last runs first.
            signal_thread(pid, pid, signal.SIGTERM)
            signal_thread(pid, pid, DUMP_SIGNAL)
        signal_processes([pid for pid in self.killed if pid not in together], signal.SIGTERM)
        # A parent answers before its workers go on, because their deaths would set its threads running.
        for pid in together:
            signal_processes([pid], signal.SIGCONT)
            thread_dumps.wait_for_answer(pid, pid)


def _main_thread_catches_sigterm(pid: int) -> bool:
    has_handler = is_in_signal_set(pid, pid, signal.SIGTERM, b"SigCgt")
    return has_handler and not is_in_signal_set(pid, pid, signal.SIGTERM, b"SigBlk")
