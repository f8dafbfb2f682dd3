"""Works out, once the command has ended, which of its processes died and why."""

from __future__ import annotations

import signal
from dataclasses import dataclass

from .._journal.deaths import KILLED_FOR_MEMORY, MEMORY_ERROR, Death, ThreadStack
from .._platform import system
from . import attaching, dumps, native_stacks, stack_analysis
from .child import Child
from .native_stacks import Stacks
from .timeout import Timeout
from .watched import WatchedProcess, WatcherReport

_SHELLS_CODE_FOR_SIGNALS = 128
_CRASHES = {
    "SIGABRT": "SIGABRT, an abort in native code",
    "SIGBUS": "SIGBUS, a bus error",
    "SIGFPE": "SIGFPE, an arithmetic fault such as an integer division by zero",
    "SIGILL": "SIGILL, an illegal instruction",
    "SIGSEGV": "SIGSEGV, a segmentation fault",
}
_EXCEPTIONS = {
    "STATUS_ACCESS_VIOLATION": "an access violation",
    "STATUS_BREAKPOINT": "a breakpoint or a failed assertion in native code",
    "STATUS_CPP_EH_EXCEPTION": "a C++ exception that nothing caught",
    "STATUS_HEAP_CORRUPTION": "a corrupted heap",
    "STATUS_ILLEGAL_INSTRUCTION": "an illegal instruction",
    "STATUS_INTEGER_DIVIDE_BY_ZERO": "an integer division by zero",
    "STATUS_IN_PAGE_ERROR": "a failed read of a mapped file",
    "STATUS_STACK_BUFFER_OVERRUN": "an abort in native code",
    "STATUS_STACK_OVERFLOW": "a stack overflow",
}


@dataclass
class ProcessDeath:
    """How one process ended."""

    process: WatchedProcess
    death: Death
    needs_span: bool = False  # The user must hear of it even if it had no span open.


class DeathAnalysis:
    """Puts together the command's exit status, the watcher's report and what was seen at a timeout."""

    def __init__(self, child: Child, status: int, report: WatcherReport, timeout: Timeout | None) -> None:
        self.child = child
        self.status = status
        self.fatal_name = system.fatal_name(status)
        self.timeout = timeout
        # A process that replaced itself with another Python has connected twice, and the later one counts.
        self.pythons = {process.pid: process for process in report.processes}
        self.sources = report.sources
        self._has_unclaimed_kill = report.has_unclaimed_kill

    @property
    def is_out_of_memory(self) -> bool:
        """Whether the system killed the command itself."""
        python = self.pythons.get(self.child.pid)
        was_killed = self.fatal_name == "SIGKILL" and self.timeout is None
        return was_killed and (self._has_unclaimed_kill or bool(python and python.was_killed_for_memory))

    def deaths(self) -> list[ProcessDeath]:
        # A Python that lacks the link to the watcher may still have answered the signal, or have written a journal.
        others = (self.child.pid, *(self.timeout.killed if self.timeout else ()))
        processes = {pid: WatchedProcess(self.child.started_at, pid) for pid in others} | self.pythons
        return list(filter(None, map(self._judge, processes.values())))

    def threads_at_timeout(self, pid: int, timeout: Timeout) -> list[ThreadStack]:
        """The stacks of a process that the timeout has ended, with the main thread first."""
        at_sigterm = self.pythons[pid].dump if pid in self.pythons else ""
        native = timeout.native.get(pid, Stacks([]))
        return native.threads or dumps.threads_in(timeout.dumps.get(pid) or at_sigterm)

    def _judge(self, process: WatchedProcess) -> ProcessDeath | None:
        crash = _crash_of(process)
        # A crash after the time ran out comes of our signals, and is not what kept the process from finishing.
        if self.timeout and process.pid in self.timeout.killed and (not crash or process.ended > self.timeout.time):
            return self._hang(process, self.timeout)
        if crash:
            return self._crash(process, crash)
        if process.out_of_memory_at is not None and not process.has_recorded_ending:
            threads = [ThreadStack("main", process.out_of_memory_at)]
            return ProcessDeath(
                process, Death(time=process.ended, cause=MEMORY_ERROR, threads=threads), needs_span=True
            )
        if process.pid == self.child.pid:
            return self._end_of_command(process)
        return self._end_of_descendant(process) if process.ended and not process.exiting else None

    def _crash(self, process: WatchedProcess, crash: str) -> ProcessDeath:
        death = Death(crash, process.status, process.ended, _CRASHES.get(crash) or _with_status(crash, process.status))
        if any(thread.is_active for thread in process.native):
            _add_stacks(death, process.native, after_crash=True)
        else:
            _add_dump_of_crash(death, process)
        if death.threads and crash != "STATUS_STACK_OVERFLOW" and stack_analysis.has_overflowed(death.threads[0]):
            death.cause += ", probably a stack overflow"
        if process.exiting:
            death.cause += ", while Python was shutting down"
        return ProcessDeath(process, death, needs_span=True)

    def _hang(self, process: WatchedProcess, timeout: Timeout) -> ProcessDeath:
        death = Death(timeout.killed[process.pid], time=self.child.ended_at, is_timeout=True)
        death.cause = f"timed out after {timeout.seconds:g} s"
        _add_stacks(death, self.threads_at_timeout(process.pid, timeout), after_crash=False)
        native = timeout.native.get(process.pid, Stacks([]))
        if death.threads and not native.threads:
            death.stack_note = native.problem or _hint_to_install()
        is_command = process.pid == self.child.pid
        return ProcessDeath(process, death, needs_span=bool(death.threads) and (is_command or not death.is_waiting))

    def _end_of_command(self, process: WatchedProcess) -> ProcessDeath:
        if (name := self.fatal_name) is None:
            return ProcessDeath(process, Death(code=self.status, time=self.child.ended_at))
        death = Death(name, time=self.child.ended_at, cause=_CRASHES.get(name, f"killed by {name}"))
        if self.is_out_of_memory:
            death.cause = KILLED_FOR_MEMORY
        elif process.exiting:
            death.cause += ", while Python was shutting down"
        _add_stacks_at_signal(death, process)
        # After an uncaught KeyboardInterrupt, which is on record, Python ends itself with SIGINT.
        is_interrupt = name == "SIGINT" and process.exiting
        return ProcessDeath(process, death, needs_span=process.pid in self.pythons and not is_interrupt)

    def _end_of_descendant(self, process: WatchedProcess) -> ProcessDeath:
        """A process that never reached Python's exit. Its exit status went to its parent, and not to us."""
        death = Death(code=process.status, time=process.ended)
        # Pools end their workers all the time. Only below a shell or `make` can such an end be the command's failure.
        may_be_the_cause = self.status != 0 and process.parent_pid not in self.pythons
        shells_signal = self.status - _SHELLS_CODE_FOR_SIGNALS
        if process.was_killed_for_memory:
            death.signal = "SIGKILL"
            death.cause = KILLED_FOR_MEMORY
        elif process.status and system.fatal_name(process.status) == "SIGINT":
            death.signal = "SIGINT"
            death.cause = "killed by SIGINT"
        elif process.dump:
            death.signal = "SIGTERM"
            death.cause = "killed by SIGTERM"
        elif may_be_the_cause and shells_signal in set(signal.Signals) and process.ended == self._last_end():
            death.signal = signal.Signals(shells_signal).name
            death.cause = f"killed by {death.signal}, judging by the command's exit code"
        else:
            return ProcessDeath(process, death)
        _add_stacks_at_signal(death, process)
        return ProcessDeath(process, death, needs_span=may_be_the_cause or process.was_killed_for_memory)

    def _last_end(self) -> int:
        return max(process.ended for process in self.pythons.values() if process.parent_pid not in self.pythons)


def _crash_of(process: WatchedProcess) -> str | None:
    name = None if process.status is None else system.fatal_name(process.status)
    return dumps.fatal_signal(process.dump) or (name if name != "SIGINT" else None)


def _with_status(name: str, status: int | None) -> str:
    """People search for a status of Windows by its number."""
    return f"{_EXCEPTIONS[name]} ({name}, 0x{status or 0:08X})" if name in _EXCEPTIONS else f"ended by {name}"


def _add_stacks(death: Death, threads: list[ThreadStack], *, after_crash: bool) -> None:
    death.threads = stack_analysis.most_telling_first(threads, after_crash=after_crash)
    if death.threads:
        death.is_waiting = not after_crash and stack_analysis.waits_for_other_processes(death.threads[0])
    elif death.signal == "SIGKILL":
        death.stack_note = "no stack: a process cannot react to SIGKILL"
    else:
        death.stack_note = "no stack: the process wrote none"


def _add_dump_of_crash(death: Death, process: WatchedProcess) -> None:
    threads = dumps.threads_in(process.dump)
    threads += [
        each for each in dumps.threads_in(process.asked_dump) if not threads or each.frames != threads[0].frames
    ]
    if dumps.has_broken_off(process.dump) and not any(thread.is_active for thread in threads):
        # The stacks that it does hold are of other threads, and would put the blame on the wrong line.
        death.stack_note = "no stack: Python's dump broke off before the thread that crashed"
        return
    _add_stacks(death, threads, after_crash=True)
    if death.threads:
        death.stack_note = process.native_problem or ("" if death.threads[0].native else _hint_to_install())
    elif not death.threads and process.has_other_threads:
        death.stack_note = "; ".join(
            filter(None, ("no stack: a thread that runs no Python crashed", _hint_to_install()))
        )


def _add_stacks_at_signal(death: Death, process: WatchedProcess) -> None:
    _add_stacks(death, dumps.threads_in(process.dump), after_crash=False)
    if death.threads and process.has_other_threads:
        death.stack_note = "of its threads, only the one that got the signal is shown"


def _hint_to_install() -> str:
    return "" if attaching.has_pystack() else native_stacks.HOW_TO_INSTALL
