"""Keeps otel_diag's own errors, and its own activity, away from the traced program."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar, Token
from itertools import pairwise
from types import FrameType

from .own_imports import own_imports

# True while otel_diag itself runs code that might be traced: a formatter, or an instrumented HTTP library.
recording_suppressed: ContextVar[bool] = ContextVar("otel_diag.recording_suppressed", default=False)

# The console exporter prints here, so that a block that redirects stdout does not collect our spans.
original_stdout = sys.stdout

# Names a file to which internal errors are also appended. The test suite watches every process through it.
ERROR_FILE_VARIABLE = "_OTEL_DIAG_ERROR_FILE"

_TAKES_VARARGS = 0x04  # This is CO_VARARGS, spelt out so that `inspect` need not be imported.
_MAX_ARGUMENTS_EXAMINED = 8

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
        with own_imports:
            import logging

        with SuppressRecording():
            logging.getLogger("otel_diag").warning("otel_diag: %s", message, exc_info=traceback)
    except Exception:
        reraise_signal_exception()  # A broken handler or a full stack leaves nowhere to report to.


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
        if _is_signal_handler(entry.tb_next.tb_frame, interrupted=entry.tb_frame):
            raise
        entry = entry.tb_next


def _is_signal_handler(callee: FrameType, interrupted: FrameType) -> bool:
    """Python calls a handler with the signal's number and the frame that it interrupted, one after the other."""
    code = callee.f_code
    variables = callee.f_locals
    arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _TAKES_VARARGS:
        more = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += more[:_MAX_ARGUMENTS_EXAMINED] if type(more) is tuple else ()
    return any(type(number) is int and frame is interrupted for number, frame in pairwise(arguments))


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
        with own_imports:
            import traceback

        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{message}\n{traceback.format_exc()}")
    except Exception:
        reraise_signal_exception()  # The logger still gets it.
