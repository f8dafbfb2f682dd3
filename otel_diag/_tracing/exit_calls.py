"""A call of `sys.exit` that may be ending the process. The program can still catch its SystemExit."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import takewhile
from types import FrameType
from typing import Any

from .._base.own_imports import own_imports
from .._base.unpatched import thread
from .._source.locations import Frame, owner_of
from .._source.tracebacks import frames_along, is_ours, traceback_of
from . import stderr_tail

# These modules run a program as Python itself would: they catch what leaves it, and then end the process.
WORKER_RUNNERS = ("multiprocessing.process", "billiard.process")
_RUNNERS = (*WORKER_RUNNERS, "coverage.execfile")


def stack_from(frame: FrameType | None) -> list[FrameType]:
    """A frame and its callers, without ours."""
    frames = []
    while frame is not None:
        if not is_ours(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def is_main_thread() -> bool:
    threading: Any = sys.modules.get("threading")
    return not hasattr(threading, "main_thread") or threading.main_thread().ident == thread.get_ident()


class ExitCall:
    """One call with a code other than 0, and what was known at that moment of its reason.

    The call holds the program's frames. Only its exception holds the call, so a program that catches the exception
    frees those frames when it would untraced.
    """

    def __init__(
        self, error: SystemExit, handled: object, stack: list[FrameType], when_freed: Callable[[ExitCall], None]
    ) -> None:
        """`handled` is the exception that the caller was handling, and `stack` begins with the caller."""
        self._when_freed = when_freed
        self.code = error.code
        self._error_id = id(error)
        self._error_args = error.args
        self.frames: list[Frame] = [
            (each.f_code.co_filename, each.f_lineno, each.f_code.co_name) for each in reversed(stack)
        ]
        self._stack = list(takewhile(lambda frame: frame.f_globals.get("__name__") not in _RUNNERS, stack))
        handled = handled or _reported_by_click(stack[0])
        self.cause = handled if isinstance(handled, BaseException) and not isinstance(handled, SystemExit) else None
        # A library's own exception says no more than the message that it has just made of it.
        is_cause_users = self.cause and any(
            owner_of(each[0]) == "user" for each in frames_along(traceback_of(self.cause))
        )
        self.printed_error = None if is_cause_users else stderr_tail.error_written_by(stack[0])
        vars(error)["_otel_diag_exit_call"] = self

    def __del__(self) -> None:
        self._when_freed(self)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()  # A pool pickles its worker's exception.

    def copy_of_error(self) -> SystemExit:
        """Stands in for the exception, which Python has freed by the time that it ends the process."""
        from .._record import failures

        error = SystemExit(self.code)
        error.args = self._error_args
        error.__context__ = self.cause
        failures.note_copy_of_escaped(self._error_id, error)
        return error

    def has_left_the_program(self) -> bool:
        """False if the program has caught it. One of its frames is then still running, or has ended in another way."""
        if id(sys.exc_info()[1]) == self._error_id:
            return True
        running = set(stack_from(sys._getframe()))
        return bool(self._stack) and not any(each in running or _went_on(each) for each in self._stack)


def _reported_by_click(frame: FrameType) -> object:
    """click exits after its handler has ended, and by then holds only the exception's `show` method."""
    if frame.f_globals.get("__name__") != "click.core":
        return None
    return getattr(frame.f_locals.get("report"), "__self__", None)


def _went_on(frame: FrameType) -> bool:
    """Whether a frame's last instruction returned, or raised a new exception."""
    with own_imports:
        from opcode import opname

    instruction, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    name = opname[instruction]
    is_exit_itself = frame.f_globals.get("__name__") == "fire.core"
    return name.startswith(("RETURN", "YIELD")) or (name == "RAISE_VARARGS" and argument > 0 and not is_exit_itself)
