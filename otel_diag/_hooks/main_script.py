"""Learns how a script ends, without anything that the script could notice while it runs.

Python has no hook for SystemExit, and `sys.excepthook` is the program's to set. But Python flushes stderr right after
a script's last line, while any exception is still on its way out. We listen for that flush. There is none after
`python -m` or `python -c`.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from itertools import chain, compress
from types import FrameType, TracebackType
from typing import Any, Protocol, TypeVar

from .._guard import log_internal_error
from .._values.places import Frame
from .._values.stacks import frames_along, is_ours, traceback_of
from .patches import Patches

T = TypeVar("T")

_patches = Patches()
_script_frame: FrameType | None = None


class Listener(Protocol):
    """Hears of a script that an exception has left."""

    def uncaught(self, error: BaseException) -> None:
        """Python is about to print this exception."""

    def exited(self, error: SystemExit | None, traceback: TracebackType) -> None:
        """Up to Python 3.11, `sys.exit` may never make an exception object. `error` is then None."""

    def printed_exit_message(self, message: str, frames: list[Frame]) -> None:
        """Python is printing the argument of such a `sys.exit`."""


def listen(listener: Listener) -> None:
    def flush(original: Callable[[], None]) -> None:
        try:
            if _is_called_by_python_itself(sys._getframe()):
                has_returned = _script_frame is not None and _has_returned(_script_frame)
                stop_listening()
                if not has_returned:
                    _script_ended(listener)
        except Exception:
            log_internal_error("finding how the script ended")
        return original()

    if hasattr(sys.__stderr__, "__dict__"):
        _patches.wrap(sys.__stderr__, "flush", flush)


def stop_listening() -> None:
    global _script_frame
    _script_frame = None
    _patches.undo()


def remember_frame() -> None:
    """Keeps the script's own frame, if the caller runs below it.

    That frame later shows whether the script ended well. The search of all objects, which takes a tenth of a second
    once torch is loaded, can then be left out.
    """
    global _script_frame
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    if frame.f_code.co_name == "<module>":
        _script_frame = frame


def _is_called_by_python_itself(frame: FrameType | None) -> bool:
    # The program may have put a stream of its own around stderr, whose `flush` calls ours.
    while frame is not None and (is_ours(frame.f_code.co_filename) or frame.f_code.co_name == "flush"):
        frame = frame.f_back
    is_interactive = hasattr(sys, "ps1") or sys.flags.inspect
    return frame is None and not is_interactive


def _script_ended(listener: Listener) -> None:
    # While Python flushes, it keeps the exception aside. Only the garbage collector can still find it.
    tracebacks = list(filter(_has_left_the_script, _instances(TracebackType)))
    if not tracebacks:
        return
    _listen_at_excepthook(listener)

    # The program may have kept exceptions that it caught earlier, and their tracebacks begin at the same frame.
    at_last_instruction = [each for each in tracebacks if each.tb_lasti == each.tb_frame.f_lasti]
    errors = _instances(BaseException)
    exits: list[Any] = [each for each in errors if issubclass(type(each), SystemExit)]
    for traceback in at_last_instruction or tracebacks:
        if error := next((each for each in exits if _is_part_of(traceback_of(each), traceback)), None):
            return listener.exited(error, traceback)
    owned = [traceback_of(each) for each in errors]
    # Up to Python 3.11, an exception gets its traceback only once it meets a handler.
    if traceback_alone := next((each for each in at_last_instruction if each not in owned), None):
        error = next((each for each in exits if traceback_of(each) is None), None)
        listener.exited(error, traceback_alone)
        if error is None:
            _listen_for_exit_message(listener, frames_along(traceback_alone))


def _is_part_of(inner: TracebackType | None, whole: TracebackType | None) -> bool:
    """Up to Python 3.11, an exception on its way out has the traceback only as far as the last handler that it met."""
    while whole is not None and whole is not inner:
        whole = whole.tb_next
    return whole is not None


def _instances(cls: type[T]) -> list[T]:
    """Finds them in one call that runs no Python code, so that no other thread gets a turn meanwhile.

    The list of all objects holds any tuple that another thread is still building, which would raise SystemError there.
    """
    objects: list[Any] = []
    # These three steps are iterators, which do their work only inside the last line.
    fill: Iterator[T] = filter(None, map(objects.extend, map(gc.get_objects, [None])))
    # `isinstance` would ask each object for its `__class__`, which runs the code of proxies and lazy modules.
    pick = compress(objects, map(cls.__subclasscheck__, map(type, objects)))
    empty: Iterator[T] = iter(objects.clear, None)
    return list(chain(fill, pick, empty))


def _has_left_the_script(traceback: TracebackType) -> bool:
    frame = traceback.tb_frame
    return frame.f_back is None and frame.f_code.co_name == "<module>" and not _has_returned(frame)


def _has_returned(frame: FrameType) -> bool:
    from opcode import opname

    return opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _listen_at_excepthook(listener: Listener) -> None:
    """The program's own hook may never return, so we go first, at the audit event that Python raises before it.

    An audit hook slows a program and cannot be removed. It is added only now that the script has failed.
    """

    def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sys.excepthook":
            _, _, error, _ = arguments
            listener.uncaught(error)

    sys.addaudithook(on_audit_event)


def _listen_for_exit_message(listener: Listener, frames: list[Frame]) -> None:
    def write(original: Callable[[str], int], text: str) -> int:
        stop_listening()
        if _is_called_by_python_itself(sys._getframe()):
            listener.printed_exit_message(text, frames)
        return original(text)

    _patches.wrap(sys.__stderr__, "write", write)
