"""Runs a command under a root span, from its start to the delivery of its spans."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._settings.table import Settings
from .._tracing.state import tracing
from .._values.printing import printed
from .._values.text import STACK_TRACE_BYTES, label
from . import child_reports
from .child import Child
from .root_span import RootSpan

# These are the exit codes of `timeout` and of shells.
_TIMED_OUT = 124
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
_KILLED_BY_SIGNAL = 128


@dataclass
class Supervision:
    """What came of a command."""

    exit_code: int = 0  # The one that `run` is to exit with.
    root: RootSpan | None = None  # None if there is no run to report on.
    has_untraced_python: bool = False
    has_thread_dumps: bool = False


def supervise(
    command: list[str], flags: dict[str, Any], timeout: float | None, inform_user: Callable[[str], None]
) -> Supervision:
    """Runs `command` with the settings given as `flags`, and waits until it has ended and its spans are sent."""
    result = Supervision()
    child = Child()
    root = RootSpan.open(command, flags)
    if root is None:
        inform_user("tracing is off (OTEL_SDK_DISABLED or OTEL_DIAG_ENABLED), so nothing is recorded")

    with tempfile.TemporaryDirectory(prefix="otel-diag-") as report_folder:

        def keep_thread_dumps() -> None:
            for dump in child_reports.thread_dumps(report_folder):
                tracing.add_journal_note("threads", {"text": label(dump, STACK_TRACE_BYTES)})
                result.has_thread_dumps = True

        environment = root.child_environment(report_folder, may_time_out=bool(timeout)) if root else os.environ
        try:
            child.start(command, environment)
        except FileNotFoundError:
            status = _NOT_FOUND
            inform_user(f"cannot run {command[0]}: command not found")
        except OSError as error:
            status = _NOT_EXECUTABLE
            inform_user(f"cannot run {command[0]}: {error.strerror}")
        else:
            status = child.wait(timeout, before_kill=keep_thread_dumps)
        child.restore_signals()
        result.exit_code = _exit_code(status, timed_out=bool(child.killed))
        if root is None:
            return result

        # Whatever goes wrong from here on, the command's exit code must stand.
        try:
            for message in child_reports.untraced_pythons(report_folder):
                tracing.add_journal_note("untraced", {"text": label(message, 4096)})
                inform_user(message)
                result.has_untraced_python = True
            for message in child_reports.unmatched_patterns(report_folder, Settings(flags).instrument):
                inform_user(message)
            root.close(child, status, timeout if child.killed else None)
        except Exception as error:
            inform_user(cannot_report(error))
        else:
            result.root = root if child.pid else None
    return result


def cannot_report(error: Exception) -> str:
    return f"cannot report on the run: {printed(error) or type(error).__name__}"


def _exit_code(status: int, *, timed_out: bool) -> int:
    if timed_out:
        return _TIMED_OUT
    return status if status >= 0 else _KILLED_BY_SIGNAL - status
