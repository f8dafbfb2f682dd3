"""Ends a command whose time is up, after learning where each of its Pythons is."""

from __future__ import annotations

import signal
import time

from ..._platform.processes import birth_of, family_of, is_alive
from .. import child_reports, native_stacks
from ..timeout import Timeout
from . import thread_dumps
from .signals import DUMP_SIGNAL, is_in_signal_set, signal_processes, signal_thread

_SECONDS_BEFORE_SIGKILL = 3.0
_POLL_SECONDS = 0.05


class Ending:
    """Notes in `limit` what it sees and does."""

    def __init__(self, limit: Timeout, report_folder: str) -> None:
        self._limit = limit
        self._report_folder = report_folder
        self._births: dict[int, str | None] = {}

    def end_family(self, command_pid: int) -> None:
        limit = self._limit
        limit.time = time.time_ns()
        known_pythons = self._pythons()
        limit.native = native_stacks.read([pid for pid in family_of(command_pid) if pid in known_pythons])
        self._births = family_of(command_pid)
        self._terminate(to_ask=[pid for pid, stacks in limit.native.items() if not stacks.threads])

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
        limit.killed |= dict.fromkeys(survivors, "SIGKILL")
        limit.dumps = child_reports.thread_dumps(self._report_folder)

    def _pythons(self) -> set[int]:
        return set(child_reports.thread_dumps(self._report_folder))

    def _living(self) -> list[int]:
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
        self._limit.killed = dict.fromkeys(self._living(), "SIGTERM")
        signal_processes(together, signal.SIGSTOP)
        for pid in together:
            # The handler of the signal that a thread takes last runs first.
            signal_thread(pid, pid, signal.SIGTERM)
            signal_thread(pid, pid, DUMP_SIGNAL)
        signal_processes([pid for pid in self._limit.killed if pid not in together], signal.SIGTERM)
        # A parent answers before its workers go on, because their deaths would set its threads running.
        for pid in together:
            signal_processes([pid], signal.SIGCONT)
            thread_dumps.wait_for_answer(pid, pid)


def _main_thread_catches_sigterm(pid: int) -> bool:
    has_handler = is_in_signal_set(pid, pid, signal.SIGTERM, b"SigCgt")
    return has_handler and not is_in_signal_set(pid, pid, signal.SIGTERM, b"SigBlk")
