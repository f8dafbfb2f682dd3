"""Decides which of a run's endings was its cause, where one process's failure may have brought down another."""

from __future__ import annotations

import re
from enum import Enum, auto

from ..._source.locations import short_path
from ..._values.program_name import program_name
from ..reading.run import Run
from .findings import Finding

# The exceptions with which Python and its libraries report the end of another process, by the start of their names.
_ABOUT_A_PROCESS = (
    "ChildProcessError", "subprocess.", "multiprocessing.", "concurrent.futures.process.", "billiard.exceptions.Worker",
    "joblib.externals.loky.", "loky.", "distributed.scheduler.KilledWorker", "torch.multiprocessing.spawn.",
    "torch.distributed.", "ray.exceptions.Worker", "sh.ErrorReturnCode", "plumbum.commands.processes.",
    "invoke.exceptions.UnexpectedExit",
)  # fmt: skip
# These do so only if they come from a pipe of `multiprocessing`.
_OF_A_BROKEN_PIPE = ("BrokenPipeError", "ConnectionResetError", "EOFError")
# A program that checks on another process by itself raises one of these or its own, with such a word nearby.
_GENERAL_TYPES = ("AssertionError", "Exception", "RuntimeError", "SystemExit")
_WORDS_OF_A_CHECK = re.compile(
    r"(?<![a-z])(workers?|child(?! (module|node))|(sub)?process(es)?|exit ?(code|status)|return ?code|died|crash(ed)?"
    r"|command)(?![a-z])",
    re.IGNORECASE,
)
_PROCESS_ID = re.compile(r"\b(?:pid|process)\S{0,4}[ =](\d+)", re.IGNORECASE)


class _Dependence(Enum):
    """How far an ending looks like the result of another process's."""

    NONE = auto()
    LIKELY = auto()
    CERTAIN = auto()


def mark_what_ended_the_run(run: Run, failures: list[Finding], unfinished: list[Finding]) -> None:
    """Sets `ended_run` on the ending of the main process, and on the ending of another that led to it."""
    if not run.outcome.is_bad:
        return
    # A process's uncaught exception comes before any spans that it then left open.
    endings = [each for each in failures if each.ended_process] + unfinished
    last = next((each for each in endings if each.pid == run.main_pid), None)
    # A program that exits in the usual way leaves the spans of its daemon threads open, and they are not to blame.
    has_died = run.outcome.is_death or bool(run.exit.get("abrupt"))
    if last is not None and (last.ended_process or has_died or (last.death and last.death.cause)):
        last.ended_run = True
    others = [each for each in endings if each.pid != run.main_pid]
    if first := _what_led_to(last, sorted(others, key=lambda each: each.ended_at), run):
        first.ended_run = True
        if last is not None:
            last.follows_another = True


def is_probe(failure: Finding, run: Run) -> bool:
    """Whether a `python -c` only tried out an import or a library, to learn what is installed."""
    process = failure.span.process
    is_import = failure.error_type in ("ImportError", "ModuleNotFoundError", "OSError")
    return is_import and failure.ended_process and process.pid != run.main_pid and process.command[1:2] == ["-c"]


def _dependence(last: Finding | None, run: Run) -> _Dependence:
    if last is None:
        # A shell passes on its child's exit code, but nobody's end makes the system kill it.
        signal = None if "timeout" in run.exit else run.exit.get("signal")
        is_killed = signal not in (None, "SIGINT", "SIGTERM")
        return _Dependence.NONE if is_killed else _Dependence.LIKELY
    if last.death is not None:
        return _Dependence.CERTAIN if last.death.is_waiting else _Dependence.NONE
    if last.error_type.startswith(_ABOUT_A_PROCESS):
        return _Dependence.CERTAIN
    if last.error_type in _OF_A_BROKEN_PIPE and short_path(last.raised_at or "").startswith("multiprocessing/"):
        return _Dependence.CERTAIN
    others = {str(python.pid) for python in run.pythons if python.pid != last.pid}
    if others.intersection(_PROCESS_ID.findall(last.message)):
        return _Dependence.CERTAIN
    is_general = last.error_type in _GENERAL_TYPES or last.error_type.startswith("__main__.")
    is_check = is_general and _WORDS_OF_A_CHECK.search(f"{last.message} {last.line.source_text}")
    return _Dependence.LIKELY if is_check and last.raised_at == last.line.source else _Dependence.NONE


def _what_led_to(last: Finding | None, others: list[Finding], run: Run) -> Finding | None:
    dependence = _dependence(last, run)
    if dependence is _Dependence.NONE:
        return None
    candidates = [each for each in others if _may_have_led_to(each, last, run)]
    if dependence is _Dependence.LIKELY:
        candidates = [each for each in candidates if not is_probe(each, run)]
    # If another Python was started after one had ended, then the run had gone on without that one.
    # A worker that died in a test is replaced, but the test stays failed.
    latest_start = max((process.started for process in run.pythons), default=0)
    unrecovered = [each for each in candidates if each.ended_at >= latest_start or (each.death and each.test)]
    if unrecovered:
        return unrecovered[0]
    return candidates[-1] if candidates and dependence is _Dependence.CERTAIN else None


def _may_have_led_to(other: Finding, last: Finding | None, run: Run) -> bool:
    if last is None:
        is_from_timeout = other.death is not None and other.death.is_timeout
        return is_from_timeout or "timeout" not in run.exit
    if other.ended_at > last.ended_at or _names_another_command(last, other, run):
        return False
    if other.death is None:
        return True
    if other.death.is_waiting:
        return False  # An idle worker is the cause of nothing.
    if other.death.is_timeout:
        return True
    if other.death.signal is None:
        # It left without a trace, so we blame it only if the main process complained of another's end.
        return _dependence(last, run) is _Dependence.CERTAIN
    # A parent that is failing terminates its workers first.
    return other.death.signal != "SIGTERM"


def _names_another_command(last: Finding, other: Finding, run: Run) -> bool:
    """CalledProcessError quotes its command, so it is not about a Python that was started with another."""
    process = other.span.process
    is_direct_child = run.parent_pid_of(process.pid) == last.pid
    is_quoting = last.error_type == "subprocess.CalledProcessError"
    return is_quoting and is_direct_child and program_name(process.command) not in last.message
