"""The files through which the processes below `otel-diag run` report to it, one for each kind and process.

`_bootstrap/sitecustomize.py` spells these names out itself, since it must work where otel_diag cannot be imported.
"""

from __future__ import annotations

import os

FOLDER_VARIABLE = "_OTEL_DIAG_REPORTS"
DUMP_SIGNAL_VARIABLE = "_OTEL_DIAG_DUMP_SIGNAL"
WATCHER_VARIABLE = "_OTEL_DIAG_WATCHER"  # The address of the watcher's socket.
PTRACER_VARIABLE = "_OTEL_DIAG_PTRACER"  # The id of `run`, if the processes must allow it to read their native stacks.
STATE_VARIABLE = "_OTEL_DIAG_STATE"  # The user's state folder, which a lent copy has no library to find.

# Each message to the watcher begins with this.
MESSAGE_MARK = b"\0"

# The kinds of report.
THREADS = "threads"  # The stacks of a process's threads.
UNTRACED = "untraced"  # Why tracing could not start in a process.
MATCHED = "matched"  # The patterns to instrument that matched something.


def report(kind: str, line: str) -> None:
    """Adds a line to this process's report of that kind. It does nothing outside `otel-diag run`."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        try:
            with open(os.path.join(folder, f"{kind}-{os.getpid()}"), "a", encoding="utf-8") as file:
                print(line, file=file)
        except OSError:
            pass  # `otel-diag run` has ended, and has removed the folder.


def reports(folder: str, kind: str) -> dict[str, str]:
    """The text of every report of that kind, by process id."""
    from pathlib import Path

    paths = sorted(Path(folder).glob(f"{kind}-*"))
    return {path.name.partition("-")[2]: path.read_text("utf-8", "replace") for path in paths}
