"""Runs a command under a root span, from its start to the delivery of its spans."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._settings.table import Settings
from .._tracing.state import tracing
from .._values.printing import printed
from .._values.text import STACK_TRACE_BYTES, label
from . import child_reports
from .child import Child
from .root_span import RootSpan
from .timeout import Timeout
from .watcher import Watcher

if TYPE_CHECKING:
    from .._report.scan import Scan
    from .autopsy import Autopsy

# These are the exit codes of `timeout` and of shells.
_TIMED_OUT = 124
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
_KILLED_BY_SIGNAL = 128
# The watcher's socket lies in the report folder, and its whole path must fit into 104 bytes.
_LONGEST_TEMPORARY_PATH = 70


@dataclass
class Supervision:
    """What came of a command."""

    exit_code: int = 0  # The one that `run` is to exit with.
    root: RootSpan | None = None  # None if there is no run to report on.
    scan: Scan | None = None  # None if the run is plainly healthy.
    has_untraced_python: bool = False


def supervise(
    child: Child,
    command: list[str],
    flags: dict[str, Any],
    name: str | None,
    timeout: float | None,
    inform_user: Callable[[str], None],
    prepare_report: Callable[[], object],
) -> Supervision:
    """Runs `command` with the settings given as `flags`, and waits until it has ended and its spans are sent.

    `prepare_report` is called while the command starts, which is time that the user does not wait for.
    """
    result = Supervision()
    with _report_folder(inform_user) as report_folder:
        watcher = Watcher(report_folder)
        environment: Mapping[str, str] = os.environ
        try:
            root = RootSpan.open(command, flags, name)
            if root is None:
                inform_user("tracing is off (OTEL_SDK_DISABLED or OTEL_DIAG_ENABLED), so nothing is recorded")
            else:
                tracing.add_journal_note("supervisor", {"reports": label(report_folder, 4096)})
                environment = root.child_environment(report_folder, watcher.address)
        except Exception as error:  # The command must run, whatever keeps us from tracing it.
            root = None
            inform_user(f"cannot trace the command, so nothing is recorded: {printed(error)}")
        limit = Timeout(timeout or 0, report_folder)
        try:
            child.start(command, environment)
        except FileNotFoundError:
            status = _NOT_FOUND
            inform_user(f"cannot run {command[0]}: command not found")
        except OSError as error:
            status = _NOT_EXECUTABLE
            inform_user(f"cannot run {command[0]}: {error.strerror}")
        else:
            with suppress(Exception):  # The same error comes again after the command, and is reported then.
                import_module(f"{__package__}.closing")
                prepare_report()
            status = child.wait(timeout, lambda: limit.end_family(child.pid))
        child.restore_signals()
        result.exit_code = _exit_code(status, timed_out=bool(limit.killed))
        if root is None:
            return result

        # Whatever goes wrong from here on, the command's exit code must stand.
        try:
            from .autopsy import Autopsy
            from .closing import Closing

            autopsy = Autopsy(child, status, watcher.report(), limit if limit.killed else None)
            _note_threads(limit, autopsy)
            for message in child_reports.untraced_pythons(report_folder):
                tracing.add_journal_note("untraced", {"text": label(message, 4096)})
                inform_user(message)
                result.has_untraced_python = True
            for message in child_reports.unmatched_patterns(report_folder, Settings(flags).instrument):
                inform_user(message)
            result.scan = Closing(root).close(autopsy)
        except Exception as error:
            inform_user(cannot_report(error))
        else:
            result.root = root if child.pid else None
    return result


@contextmanager
def _report_folder(inform_user: Callable[[str], None]) -> Iterator[str]:
    """A new private folder, or a path below which nothing can be written if there is no place for one."""
    places = [os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")]
    places += ["/tmp", "/var/tmp", os.environ.get("XDG_RUNTIME_DIR"), "/dev/shm", os.path.expanduser("~")]
    for place in filter(None, places):
        if len(os.fsencode(os.path.abspath(place))) <= _LONGEST_TEMPORARY_PATH:
            try:
                folder = tempfile.TemporaryDirectory(prefix="otel-diag-", dir=place, ignore_cleanup_errors=True)
            except OSError:
                continue
            with folder as path:
                yield os.path.abspath(path)
            return
    inform_user("there is no writable temporary folder, so a crash or a hang gets no stacks; set TMPDIR")
    yield os.devnull


def _note_threads(timeout: Timeout, autopsy: Autopsy) -> None:
    """Keeps each process's dump as text, for the `notes` of the summary's JSON."""
    for pid in timeout.killed:
        python = autopsy.pythons.get(pid)
        if dump := (python and python.dump) or timeout.dumps.get(pid):
            text = label(child_reports.threads_note(pid, dump), STACK_TRACE_BYTES)
            tracing.add_journal_note("threads", {"text": text}, timeout.time)


def cannot_report(error: Exception) -> str:
    return f"cannot report on the run: {printed(error) or type(error).__name__}"


def _exit_code(status: int, *, timed_out: bool) -> int:
    if timed_out:
        return _TIMED_OUT
    return status if status >= 0 else _KILLED_BY_SIGNAL - status
