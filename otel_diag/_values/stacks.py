"""Stack traces for exception events: bounded, without our own frames, and safe on hostile exceptions."""

from __future__ import annotations

import linecache
import os
import sys
from types import FrameType, TracebackType

from .printing import printed
from .static import full_name

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_CALLERS = 24
_RAISERS = 100
_CAUSES = 5
_MESSAGE = 4096


def link_of(error: BaseException, name: str) -> object:
    """`__cause__` and the like, as the interpreter stores them."""
    return vars(BaseException)[name].__get__(error)


def traceback_of(error: BaseException) -> TracebackType | None:
    return link_of(error, "__traceback__")  # type: ignore[return-value]


def is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


def stack_trace(error: BaseException | None, summary: str) -> str:
    """Callers first, as Python prints it. Without an error or its traceback, the stack is the present one."""
    head = traceback_of(error) if error is not None else None
    callers: list[tuple[FrameType, int]] = []
    frame = head.tb_frame.f_back if head else sys._getframe(1)
    while frame is not None and len(callers) < _CALLERS:
        if not is_ours(frame.f_code.co_filename):
            callers.append((frame, frame.f_lineno))
        frame = frame.f_back
    text = _format(callers[::-1] + _raisers(head), summary)
    for _ in range(_CAUSES):
        if error is None:
            break
        cause = link_of(error, "__cause__")
        joint = "That caused:"
        if cause is None and not link_of(error, "__suppress_context__"):
            cause, joint = link_of(error, "__context__"), "While handling that:"
        if not isinstance(cause, BaseException):
            break
        error = cause
        earlier = _format(_raisers(traceback_of(error)), f"{full_name(type(error))}: {printed(error)}")
        text = f"{earlier}\n\n{joint}\n\n{text}"
    return text


def _raisers(entry: TracebackType | None) -> list[tuple[FrameType, int]]:
    frames = []
    while entry is not None:
        if not is_ours(entry.tb_frame.f_code.co_filename):
            frames.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return frames[-_RAISERS:]


def _format(frames: list[tuple[FrameType, int]], summary: str) -> str:
    lines = ["Traceback (most recent call last):"]
    for frame, number in frames:
        code = frame.f_code
        lines.append(f'  File "{code.co_filename}", line {number}, in {code.co_name}')
        if source := linecache.getline(code.co_filename, number or 0).strip():
            lines.append(f"    {source[:240]}")
    lines.append(summary[:_MESSAGE])
    return "\n".join(lines)
