"""Keeps otel_diag's own errors, and its own activity, away from the traced program."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar, Token

# True while otel_diag itself runs code that might be traced: a formatter, or an instrumented HTTP library.
recording_suppressed: ContextVar[bool] = ContextVar("otel_diag.recording_suppressed", default=False)

# The console exporter prints here, so that a block that redirects stdout does not collect our spans.
original_stdout = sys.stdout

# Names a file to which internal errors are also appended. The test suite watches every process through it.
ERROR_FILE_VARIABLE = "_OTEL_DIAG_ERROR_FILE"

_logged_warnings: set[str] = set()


class SuppressRecording:
    """A `with` block in which traced functions run as if tracing were off."""

    _token: Token[bool]

    def __enter__(self) -> None:
        self._token = recording_suppressed.set(True)

    def __exit__(self, *_: object) -> None:
        recording_suppressed.reset(self._token)


def log_warning(message: str, *, traceback: bool = False) -> None:
    """Warns the user through the `otel_diag` logger."""
    try:
        import logging

        with SuppressRecording():
            logging.getLogger("otel_diag").warning("otel_diag: %s", message, exc_info=traceback)
    except Exception:
        pass  # A broken handler or a full stack leaves nowhere to report to.


def log_warning_once(message: str, *, key: str | None = None, traceback: bool = False) -> None:
    """Warns once in each process. Messages with the same `key` count as one."""
    key = key or message
    if key not in _logged_warnings:
        _logged_warnings.add(key)
        log_warning(message, traceback=traceback)


def reraise_signal_exception() -> None:
    """Raises the exception being handled again if it came from one of the program's signal handlers.

    A timeout's handler may raise in the middle of our code. That exception is the program's, so an `except` clause
    of ours calls this before it swallows anything.
    """
    entry = sys.exc_info()[2]
    while entry is not None and entry.tb_next is not None:
        # Python passes a signal handler the frame that it interrupted, so we look for a callee that holds its caller.
        for value in list(entry.tb_next.tb_frame.f_locals.values()):
            arguments = value[:3] if type(value) is tuple else (value,)
            if any(each is entry.tb_frame for each in arguments):
                raise
        entry = entry.tb_next


def log_internal_error(activity: str) -> None:
    """Logs the exception being handled as a bug of ours, once for each activity, and lets the program go on."""
    reraise_signal_exception()
    if sys.exc_info()[0] is RecursionError:
        return  # The program's own stack is too deep, and it is about to get the same error itself.
    if sys.exc_info()[0] is MemoryError or isinstance(getattr(sys, "last_value", None), MemoryError):
        return  # The program has used up the memory, and any import or file of ours may fail for that.
    message = f"{activity} failed; the program goes on"
    if message not in _logged_warnings:
        _append_to_error_file(message)
    log_warning_once(message, traceback=True)


def _append_to_error_file(message: str) -> None:
    path = os.environ.get(ERROR_FILE_VARIABLE)
    if not path:
        return
    try:
        import traceback

        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{message}\n{traceback.format_exc()}")
    except Exception:
        pass  # The logger still gets it.
