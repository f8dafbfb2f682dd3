"""Stack traces for exception events: bounded, without our own frames, and safe on hostile exceptions."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable
from types import CodeType, TracebackType

from .printing import printed
from .static import PerType, full_name

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_CALLERS = 24
_RAISERS = 100
_CAUSES = 5
_MESSAGE = 4096
_DESCRIPTORS = dict(vars(BaseException))
_entries_of: Callable[[CodeType], dict[int, str]] = PerType(lambda code: {}).get


def link_of(error: BaseException, name: str) -> object:
    """`__cause__` and the like, as the interpreter stores them."""
    return _DESCRIPTORS[name].__get__(error)


def traceback_of(error: BaseException) -> TracebackType | None:
    return link_of(error, "__traceback__")  # type: ignore[return-value]


def is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


def stack_trace(error: BaseException | None, summary: str) -> str:
    """Callers first, as Python prints it. Without an error or its traceback, the stack is the present one."""
    head = traceback_of(error) if error is not None else None
    callers: list[str] = []
    frame = head.tb_frame.f_back if head else sys._getframe(1)
    while frame is not None and len(callers) < _CALLERS:
        if entry := _entry(frame.f_code, frame.f_lineno):
            callers.append(entry)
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


def _raisers(link: TracebackType | None) -> list[str]:
    places = []
    while link is not None:
        if not is_ours(link.tb_frame.f_code.co_filename):
            places.append((link.tb_frame.f_code, link.tb_lineno))
        link = link.tb_next
    return [_entry(code, number) for code, number in places[-_RAISERS:]]


def _entry(code: CodeType, number: int) -> str:
    """A frame's lines, which are none for one of ours. Failures in one conversion share most of their callers."""
    known = _entries_of(code)
    if number not in known:
        if is_ours(code.co_filename):
            known[number] = ""
        else:
            source = linecache.getline(code.co_filename, number or 0).strip()
            place = f'  File "{code.co_filename}", line {number}, in {code.co_name}'
            known[number] = f"{place}\n    {source[:240]}" if source else place
    return known[number]


def _format(entries: list[str], summary: str) -> str:
    return "\n".join(["Traceback (most recent call last):", *entries, summary[:_MESSAGE]])
