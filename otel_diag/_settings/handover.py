"""The files through which the processes below `otel-diag run` report to it, one for each kind and process.

`_bootstrap/sitecustomize.py` spells these names out itself, since it must work where otel_diag cannot be imported.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from .._base import unpatched
from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports
from .._platform import system

FOLDER_VARIABLE = "_OTEL_DIAG_REPORTS"
DUMP_SIGNAL_VARIABLE = "_OTEL_DIAG_DUMP_SIGNAL"
WATCHER_VARIABLE = "_OTEL_DIAG_WATCHER"  # The address of the watcher's socket.
PTRACER_VARIABLE = "_OTEL_DIAG_PTRACER"  # The id of `run`, if the processes must allow it to read their native stacks.
STATE_VARIABLE = "_OTEL_DIAG_STATE"  # The user's state folder, which a lent copy has no library to find.
FIX_VARIABLE = "_OTEL_DIAG_FIX"  # It is set below `run --fix`.
PICKLER_VARIABLE = "_OTEL_DIAG_PICKLER"  # The file of cloudpickle, which a lent copy borrows too.
PYTHON_VARIABLE = "_OTEL_DIAG_PYTHON"  # That of `run`, which has the libraries that a lent copy lacks.
DEADLINE_VARIABLE = "_OTEL_DIAG_DEADLINE"  # When `--timeout` runs out, on a system that has no signal for the stacks.

VARIABLES = (
    FOLDER_VARIABLE, DUMP_SIGNAL_VARIABLE, WATCHER_VARIABLE, PTRACER_VARIABLE, STATE_VARIABLE, FIX_VARIABLE,
    PICKLER_VARIABLE, PYTHON_VARIABLE, DEADLINE_VARIABLE,
)  # fmt: skip

# Each message to the watcher begins with this.
MESSAGE_MARK = b"\0"

# The kinds of report.
THREADS = "threads"  # The stacks of a process's threads.
UNTRACED = "untraced"  # Why tracing could not start in a process.
MATCHED = "matched"  # The patterns to instrument that matched something.
TRIALS = "trials"  # The socket of a helper that waits to do trials.
FIXES = "fixes"  # The same for the search for a fix.

# `run` holds a lock on this file for as long as it lives.
_ALIVE = "alive"
# This file is in the report folder from before the command starts until the root span is on disk.
_ROOT_PENDING = "root-pending"
_MAX_WAIT_FOR_ROOT = 5.0
_POLL_SECONDS = 0.002


def untraced_environment() -> dict[str, str]:
    """This process's environment, for a Python that is no part of the run. A lent copy still finds what it borrows."""
    kept = (STATE_VARIABLE, PICKLER_VARIABLE)
    variables = {name: each for name, each in os.environ.items() if name in kept or not name.startswith("_OTEL_DIAG_")}
    return variables | {"OTEL_DIAG_ENABLED": "false"}


@contextmanager
def root_pending(folder: str) -> Iterator[None]:
    """For the length of this block, the processes below `run` wait before they first record."""
    path = os.path.join(folder, _ROOT_PENDING)
    with suppress(OSError):
        open(path, "xb").close()
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(path)


@contextmanager
def run_alive(folder: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):
            system.lock(stack.enter_context(open(os.path.join(folder, _ALIVE), "xb")).fileno())
        yield


def is_run_alive(folder: str) -> bool:
    try:
        file = open(os.path.join(folder, _ALIVE), "rb")  # noqa: SIM115
    except OSError:
        reraise_signal_exception()
        return False
    try:
        with file:
            system.probe_lock(file.fileno())
    except OSError as error:
        reraise_signal_exception()
        return isinstance(error, system.busy_error)
    return False


def wait_for_root() -> None:
    """Waits until `run` has written the root span and holds the shipping locks, so that no span is without them.

    The limit counts from the making of the file. If `run` was killed meanwhile, later processes do not wait again.
    """
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = os.path.join(folder, _ROOT_PENDING)
        try:
            while abs(unpatched.time.time() - unpatched.os.stat(path).st_mtime) < _MAX_WAIT_FOR_ROOT:
                unpatched.time.sleep(_POLL_SECONDS)
        except OSError:
            reraise_signal_exception()


def report(kind: str, line: str) -> None:
    """Adds a line to this process's report of that kind. It does nothing outside `otel-diag run`."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        try:
            with open(os.path.join(folder, f"{kind}-{os.getpid()}"), "a", encoding="utf-8") as file:
                print(line, file=file)
        except OSError:
            reraise_signal_exception()  # `otel-diag run` has ended, and has removed the folder.


@cache
def report_descriptor(kind: str) -> int:
    """This process's report of that kind, which stays open."""
    return os.open(os.path.join(os.environ[FOLDER_VARIABLE], f"{kind}-{os.getpid()}"), os.O_WRONLY | os.O_APPEND)


def reports(folder: str, kind: str) -> dict[str, str]:
    """The text of every report of that kind, by process id."""
    with own_imports:
        from pathlib import Path

    paths = sorted(Path(folder).glob(f"{kind}-*"))
    return {path.name.partition("-")[2]: path.read_text("utf-8", "replace") for path in paths}
