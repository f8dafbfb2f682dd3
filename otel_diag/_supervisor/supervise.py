"""Runs a command under a root span, from its start to the delivery of its spans.

The command is started first, and all that records it is imported while it starts.
"""

from __future__ import annotations

import gc
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from .._platform import system
from .._settings import handover
from .child import Child
from .launchers import with_bootstrap
from .run_plan import RunPlan
from .timeout import Timeout

if TYPE_CHECKING:
    from .._report.analysis.scan import Scan
    from .recording import Recording
    from .root_span import RootSpan

# These are the exit codes of `timeout` and of shells.
_TIMED_OUT = 124
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127

InformUser = Callable[[str], None]


class Supervision(NamedTuple):
    """What came of a command."""

    exit_code: int  # The one that `run` is to exit with.
    root: RootSpan | None = None  # None if there is no run to report on.
    scan: Scan | None = None  # None if the run is plainly healthy.
    has_untraced_python: bool = False


def new_child(*, forks: bool) -> Child:
    if system.has_signals:
        from .posix.child import PosixChild

        return PosixChild(forks=forks)
    from .windows.child import WindowsChild  # type: ignore[attr-defined]

    child: Child = WindowsChild()
    return child


def supervise(
    child: Child,
    command: list[str],
    flags: dict[str, Any],
    name: str | None,
    timeout: float | None,
    inform_user: InformUser,
    fix_folder: str | None = None,
) -> Supervision:
    """Runs `command` with the settings given as `flags`, and waits until it has ended and its spans are sent."""
    with _report_folder(child.max_folder_length, inform_user) as report_folder, handover.run_alive(report_folder):
        limit = Timeout(timeout or 0)
        plan = None
        environment = dict(os.environ)
        with _tracing_errors_told(inform_user):
            possible_plan = RunPlan(command, flags, name, fix_folder)
            if possible_plan.config.is_disabled:
                inform_user("tracing is off (OTEL_SDK_DISABLED or OTEL_DIAG_ENABLED), so nothing is recorded")
            else:
                environment = possible_plan.child_environment(report_folder)
                environment |= child.prepare_watcher(report_folder, limit)
                command = with_bootstrap(command)
                plan = possible_plan

        recording: Recording | None = None
        with handover.root_pending(report_folder):
            status = _start(child, command, environment, inform_user)
            if plan is not None:
                with _tracing_errors_told(inform_user):
                    child.start_watcher()
                    from .recording import Recording

                    recording = Recording(plan, report_folder)

        gc.freeze()
        gc.enable()
        if status is None:
            status = child.wait(limit)
        child.restore_signals()
        exit_code = _TIMED_OUT if limit.killed else child.exit_code(status)
        if recording is None:
            return Supervision(exit_code)
        try:
            scan = recording.close(child, status, limit, inform_user)
        except Exception as error:  # Whatever goes wrong now, the command's exit code must stand.
            inform_user(cannot_report(error))
            return Supervision(exit_code)
        return Supervision(exit_code, recording.root if child.pid else None, scan, recording.has_untraced_python)


def _start(child: Child, command: list[str], environment: Mapping[str, str], inform_user: InformUser) -> int | None:
    """Starts the command. If that fails, it returns the exit code that a shell would give."""
    try:
        child.start(command, environment)
    except FileNotFoundError:
        inform_user(f"cannot run {command[0]}: command not found")
        return _NOT_FOUND
    except OSError as error:
        inform_user(f"cannot run {command[0]}: {error.strerror}")
        return _NOT_EXECUTABLE
    return None


@contextmanager
def _tracing_errors_told(inform_user: InformUser) -> Iterator[None]:
    """The command must run to its end, whatever keeps us from tracing it."""
    try:
        yield
    except Exception as error:
        inform_user(f"cannot trace the command: {_text_of(error)}")


@contextmanager
def _report_folder(max_length: int | None, inform_user: InformUser) -> Iterator[str]:
    """A new private folder, or a path below which nothing can be written if there is no place for one."""
    places = [os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")]
    places += ["/tmp", "/var/tmp", os.environ.get("XDG_RUNTIME_DIR"), "/dev/shm", os.path.expanduser("~")]
    for place in filter(None, places):
        if max_length is None or len(os.fsencode(os.path.abspath(place))) <= max_length:
            try:
                folder = tempfile.TemporaryDirectory(prefix="otel-diag-", dir=place, ignore_cleanup_errors=True)
            except OSError:
                continue
            with folder as path:
                yield os.path.abspath(path)
            return
    inform_user("there is no writable temporary folder, so a crash or a hang gets no stacks; set TMPDIR")
    yield os.devnull


def cannot_report(error: Exception) -> str:
    return f"cannot report on the run: {_text_of(error)}"


def _text_of(error: Exception) -> str:
    return str(error) or type(error).__name__
