"""Reads an exception's stack and causes. All is bounded, leaves out our own frames, and runs none of its code."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from types import FrameType, TracebackType
from typing import Any, NamedTuple, TypeGuard

from .._base.hidden_frames import HIDDEN_FILE_SUFFIX
from .._values.printing import printed
from .._values.static import full_name, name_of
from .locations import Frame, cached_while_sources_last, frames_in, owner_of, shown_file, text_of

# In a PyInstaller build, the file of a frame is not the module's `__file__`.
_PACKAGE = os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename)) + os.sep
_MAX_CALLERS = 100
# A longer stack is printed with only this many of its outermost and of its innermost frames.
_OUTER_FRAMES = 24
_INNER_FRAMES = 100
_MAX_REPEATS = 3
_MAX_CAUSES = 12
_MAX_CHAIN_LENGTH = 1000
# The last line of a stack trace names the exception, and is cut to this many characters.
MAX_LAST_LINE_LENGTH = 4096
_EXCEPTION_DESCRIPTORS = dict(vars(BaseException))
_cause_of = _EXCEPTION_DESCRIPTORS["__cause__"].__get__
_context_of = _EXCEPTION_DESCRIPTORS["__context__"].__get__
traceback_of: Callable[[BaseException], TracebackType | None] = _EXCEPTION_DESCRIPTORS["__traceback__"].__get__
fields_of_error: Callable[[BaseException], dict[str, Any]] = _EXCEPTION_DESCRIPTORS["__dict__"].__get__
_GROUPS = getattr(builtins, "BaseExceptionGroup", ())  # Python 3.10 has none.

# These say how a cause is related to the exception that was raised after it.
CAUSED_BY = "caused by"
WHILE_HANDLING = "while handling"
GROUP_MEMBER = "including"
_CONNECTIONS = {CAUSED_BY: "That caused:", WHILE_HANDLING: "While handling that:", GROUP_MEMBER: "That is part of:"}


class _LeftOut(Exception):
    """Stands for the middle of a long chain of exceptions."""


class ChainedException(NamedTuple):
    """An exception that led to another, or that is a member of a group."""

    relation: str
    error: BaseException
    frames: list[Frame]

    @property
    def is_from_worker(self) -> bool:
        return _is_remote_traceback(self.error)

    @property
    def description(self) -> str:
        name = "…" if type(self.error) is _LeftOut else full_name(type(self.error))
        return f"{name}: {message_of(self.error)}"


class StackTrace(NamedTuple):
    """The frames of a failure, and the exceptions that led to it."""

    frames: list[Frame]  # The outermost comes first.
    causes: list[ChainedException]  # The nearest comes first.

    def text(self, last_line: str) -> str:
        """The stack trace for people, as Python prints it."""
        text = format_frames(self.frames, last_line)
        for cause in self.causes:
            cause_text = format_frames([] if cause.is_from_worker else cause.frames, cause.description)
            text = f"{cause_text}\n\n{_CONNECTIONS[cause.relation]}\n\n{text}"
        return text


def link_of(error: BaseException, name: str) -> object:
    """Reads `__cause__` and the like as the interpreter stores them, past any property of the exception's class."""
    return _EXCEPTION_DESCRIPTORS[name].__get__(error)


def entries_of(error: BaseException) -> Iterator[TracebackType]:
    """The entries of an exception's traceback, outermost first."""
    entry = traceback_of(error)
    while entry is not None:
        yield entry
        entry = entry.tb_next


def with_causes(error: BaseException) -> list[BaseException]:
    """An exception, and then those that it wraps."""
    chain = [error]
    while len(chain) < _MAX_CHAIN_LENGTH:
        wrapped = link_of(chain[-1], "__cause__") or link_of(chain[-1], "__context__")
        if not isinstance(wrapped, BaseException) or any(wrapped is each for each in chain):
            break
        chain.append(wrapped)
    return chain


def frames_raised_through(error: BaseException) -> Iterator[FrameType]:
    """The frames that an exception has left, outermost first, and then those of the exceptions that it wraps."""
    return (entry.tb_frame for each in with_causes(error) for entry in entries_of(each))


def is_ours(filename: str) -> bool:
    """Whether a frame's file is otel_diag's, or that of another package's hook."""
    return filename.startswith(_PACKAGE) or filename.endswith(HIDDEN_FILE_SUFFIX)


def _first_foreign_entry(entry: TracebackType) -> TracebackType:
    """The first entry of a traceback that is not ours. If all are, as when a builtin has raised, it is the last."""
    while entry.tb_next is not None and is_ours(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    return entry


def drop_own_frames(error: BaseException) -> None:
    """Takes our frames off the start of a traceback that the program may print. Follow it with a bare `raise`."""
    if (head := traceback_of(error)) is not None and head.tb_next is not None:
        # Python 3.10 puts the caller's own frame back, and only the first of these lines has an effect there.
        head.tb_next = _first_foreign_entry(head.tb_next)
        BaseException.with_traceback(error, head.tb_next)


def message_of(error: BaseException) -> str:
    """What a traceback prints behind an exception's type, which includes the notes that were added to it."""
    notes = fields_of_error(error).get("__notes__")
    return "\n".join(map(printed, [error, *notes[:_MAX_CAUSES]])) if type(notes) is list else printed(error)


def stack_trace(error: BaseException | None, frames: list[Frame] | None = None) -> StackTrace:
    """The stack with callers first. Without `frames` or a traceback, it is the present stack."""
    if frames is None:
        traceback = traceback_of(error) if error is not None else None
        frames = _callers(traceback.tb_frame.f_back if traceback else sys._getframe(1))
        frames += _frames_of(error) if error is not None else ()
    if not has_causes(error):
        return StackTrace(frames, [])
    causes = list(islice(_causes(error), _MAX_CHAIN_LENGTH))
    if len(causes) > _MAX_CAUSES:
        # The root cause is the last, so it is the middle of a long chain that goes.
        half = _MAX_CAUSES // 2
        left_out = ChainedException(CAUSED_BY, _LeftOut(f"{len(causes) - 2 * half} more exceptions"), [])
        causes[half:-half] = [left_out]
    return StackTrace(frames, causes)


def has_causes(error: BaseException | None) -> TypeGuard[BaseException]:
    """False for most exceptions, which neither wrap nor group any other."""
    if error is None:
        return False
    return _cause_of(error) is not None or _context_of(error) is not None or issubclass(type(error), _GROUPS)


def _is_remote_traceback(error: BaseException) -> bool:
    # `multiprocessing`, `concurrent.futures` and loky each attach a worker's traceback as a cause of such a class.
    return name_of(type(error)).endswith("RemoteTraceback")


def _causes(error: BaseException) -> Iterator[ChainedException]:
    """The exceptions that a traceback prints with this one, nearest first."""
    errors = [error]
    for each in errors:
        for relation, cause in _direct_causes(each):
            if isinstance(cause, BaseException) and not any(cause is known for known in errors):
                errors.append(cause)
                # A worker's frames cross to this process only as text.
                frames = frames_in(printed(cause)) if _is_remote_traceback(cause) else _frames_of(cause)
                yield ChainedException(relation, cause, frames)


def _direct_causes(error: BaseException) -> Iterator[tuple[str, object]]:
    if (cause := link_of(error, "__cause__")) is not None:
        yield CAUSED_BY, cause
    elif not link_of(error, "__suppress_context__"):
        yield WHILE_HANDLING, link_of(error, "__context__")
    if issubclass(type(error), _GROUPS):
        for member in error.exceptions:  # type: ignore[attr-defined]
            yield GROUP_MEMBER, member


def _callers(frame: FrameType | None) -> list[Frame]:
    frames: list[Frame] = []
    while frame is not None and len(frames) < _MAX_CALLERS:
        code = frame.f_code
        if not (file := code.co_filename).startswith(_PACKAGE) and not file.endswith(HIDDEN_FILE_SUFFIX):
            frames.append((file, frame.f_lineno or 0, code.co_name))
        frame = frame.f_back
    return frames[::-1]


def frames_along(entry: TracebackType | None) -> list[Frame]:
    frames = []
    while entry is not None:
        code = entry.tb_frame.f_code
        if not (file := code.co_filename).startswith(_PACKAGE) and not file.endswith(HIDDEN_FILE_SUFFIX):
            frames.append((file, entry.tb_lineno or 0, code.co_name))
        entry = entry.tb_next
    return frames


def _frames_of(error: BaseException) -> list[Frame]:
    frames = frames_along(traceback_of(error))
    if issubclass(type(error), SyntaxError):
        # The faulty line has never run, so it is in no traceback.
        file, line = (vars(SyntaxError)[name].__get__(error) for name in ("filename", "lineno"))
        if type(file) is str and type(line) is int:
            frames.append((file, line, "<module>"))
    return frames


@cached_while_sources_last
def _frame_text(frame: Frame) -> str:
    file, line, function = frame
    place = f'  File "{shown_file(file)}", line {line}, in {function}'
    source = text_of(frame)
    return f"{place}\n    {source[:240]}" if source else place


def frame_lines(frames: Sequence[Frame]) -> list[str]:
    """The frames as Python prints them. Of a very deep stack, the repeats and then the middle are left out."""
    if len(frames) <= _OUTER_FRAMES + _INNER_FRAMES:
        return list(map(_frame_text, frames))
    lines = []
    for frame, repeats in groupby(frames):
        count = len(list(repeats))
        lines += [_frame_text(frame)] * min(count, _MAX_REPEATS)
        if count > _MAX_REPEATS:
            lines.append(f"  [{count - _MAX_REPEATS} more of the same]")
    left_out = len(lines) - _OUTER_FRAMES - _INNER_FRAMES
    if left_out > 0:
        lines[_OUTER_FRAMES:-_INNER_FRAMES] = [f"  [{left_out} more frames]"]
    return lines


def format_frames(frames: Sequence[Frame], last_line: str) -> str:
    return "\n".join(["Traceback (most recent call last):", *frame_lines(frames), last_line[:MAX_LAST_LINE_LENGTH]])


def is_called_by_a_tool() -> bool:
    """Whether the innermost frame that is not ours is a tool's."""
    frame = sys._getframe()
    while is_ours(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    return owner_of(frame.f_code.co_filename) == "tool"
