"""Stack traces for exception events. They are bounded, leave out our own frames, and run no code of the exception's."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

from .printing import printed
from .static import IdentityCache, full_name, name_of

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_MOST_CALLERS = 24
_MOST_TRACEBACK_FRAMES = 100
_MOST_CAUSES = 5
# The last line of a stack trace names the exception, and is cut to this many characters.
LONGEST_LAST_LINE = 4096
_EXCEPTION_DESCRIPTORS = dict(vars(BaseException))

# A function's code, and a line in it.
_Place = tuple[CodeType, int]

# The failures of one conversion share most of their callers, so each frame's text is kept by code and line.
_frame_texts: Callable[[CodeType], dict[int, str]] = IdentityCache(lambda code: {}).get


class StackTrace(NamedTuple):
    """A stack trace as text for people, with the fact that reports need from it as data."""

    text: str
    raised_at: str | None  # The `file:line` of the innermost frame.


def link_of(error: BaseException, name: str) -> object:
    """Reads `__cause__` and the like as the interpreter stores them, past any property of the exception's class."""
    return _EXCEPTION_DESCRIPTORS[name].__get__(error)


def traceback_of(error: BaseException) -> TracebackType | None:
    return link_of(error, "__traceback__")  # type: ignore[return-value]


def is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


def came_from_worker(error: BaseException) -> bool:
    """Whether a process pool raised this as the copy of an exception in its worker."""
    # `multiprocessing`, `concurrent.futures` and loky each attach the worker's traceback as a cause of such a class.
    return any(name_of(type(cause)).endswith("RemoteTraceback") for cause, _ in _causes(error))


def stack_trace(error: BaseException | None, last_line: str) -> StackTrace:
    """The stack with callers first, as Python prints it. Without a traceback to go by, it is the present stack."""
    traceback = traceback_of(error) if error is not None else None
    callers = _callers(traceback.tb_frame.f_back if traceback else sys._getframe(1))
    places = callers + _traceback_places(traceback)
    text = _format(places, last_line)
    for cause, connection in _causes(error):
        cause_text = _format(_traceback_places(traceback_of(cause)), f"{full_name(type(cause))}: {printed(cause)}")
        text = f"{cause_text}\n\n{connection}\n\n{text}"
    if not places:
        return StackTrace(text, None)
    code, line = places[-1]
    return StackTrace(text, f"{code.co_filename}:{line}")


def _causes(error: BaseException | None) -> Iterator[tuple[BaseException, str]]:
    """The exceptions that led to this one, nearest first, each with the words that connect it to the next."""
    for _ in range(_MOST_CAUSES):
        if error is None:
            return
        cause = link_of(error, "__cause__")
        connection = "That caused:"
        if cause is None and not link_of(error, "__suppress_context__"):
            cause = link_of(error, "__context__")
            connection = "While handling that:"
        if not isinstance(cause, BaseException):
            return
        yield cause, connection
        error = cause


def _callers(frame: FrameType | None) -> list[_Place]:
    places: list[_Place] = []
    while frame is not None and len(places) < _MOST_CALLERS:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            places.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return places[::-1]


def _traceback_places(entry: TracebackType | None) -> list[_Place]:
    places = []
    while entry is not None:
        if not is_ours(entry.tb_frame.f_code.co_filename):
            places.append((entry.tb_frame.f_code, entry.tb_lineno))
        entry = entry.tb_next
    return places[-_MOST_TRACEBACK_FRAMES:]


def _frame_text(code: CodeType, line: int) -> str:
    texts = _frame_texts(code)
    if line not in texts:
        source = linecache.getline(code.co_filename, line or 0).strip()
        place = f'  File "{code.co_filename}", line {line}, in {code.co_name}'
        texts[line] = f"{place}\n    {source[:240]}" if source else place
    return texts[line]


def _format(places: list[_Place], last_line: str) -> str:
    frames = [_frame_text(code, line) for code, line in places]
    return "\n".join(["Traceback (most recent call last):", *frames, last_line[:LONGEST_LAST_LINE]])
