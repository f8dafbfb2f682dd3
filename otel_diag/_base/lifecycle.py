"""The end of the process: whether it has begun, what must run first, and the exception that caused it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from . import register_at_fork

_is_exiting = False
_exit_callbacks: list[Callable[[], None]] = []

# The callbacks end the parent's spans and give the parent's warnings, so a forked child must not run them.
register_at_fork(after_in_child=_exit_callbacks.clear)


def is_exiting() -> bool:
    return _is_exiting


def mark_exiting() -> None:
    global _is_exiting
    _is_exiting = True


def call_at_exit(callback: Callable[[], None]) -> None:
    """Has `callback` run once at exit, while the journal is still open. The last one added runs first."""
    if callback not in _exit_callbacks:
        _exit_callbacks.append(callback)


def run_exit_callbacks() -> None:
    while _exit_callbacks:
        _exit_callbacks.pop()()


def uncaught_exception() -> BaseException | None:
    """The exception that is ending the process, if one is."""
    return exception_that_left_the_script() if _is_exiting else None


def exception_that_left_the_script() -> BaseException | None:
    if hasattr(sys, "ps1"):
        return None  # At a prompt, Python goes on after an exception.
    error = getattr(sys, "last_value", None)
    if not isinstance(error, BaseException):
        return None
    # pytest and IPython also store the exceptions that they catch there. Those have not left the outermost frame.
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None:
        # The script could not even be compiled, or there was no room for a traceback.
        return error if isinstance(error, SyntaxError | MemoryError) else None
    frame = traceback.tb_frame
    caller = frame.f_back
    is_first = caller is None or caller.f_code.co_filename.endswith(os.path.join("_bootstrap", "launch.py"))
    is_outermost = is_first and frame.f_code.co_name in ("<module>", "_run_module_as_main")
    return error if is_outermost else None


def keep_interrupt_fatal() -> None:
    """After an uncaught KeyboardInterrupt, Python ends itself with SIGINT, which a shell's loop relies on to stop.

    It forgets to once any source text has been evaluated, as happens in the imports that we make at exit. Text that
    raises KeyboardInterrupt reminds it.
    """
    if type(uncaught_exception()) is KeyboardInterrupt:
        try:
            exec("raise KeyboardInterrupt")
        except KeyboardInterrupt:
            pass
