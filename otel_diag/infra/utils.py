"""Builds the locations and stacks of a diagnostic from Python's functions and frames."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
from collections.abc import Callable, Mapping
from types import CodeType, FrameType
from typing import Any

from .._base.guard import reraise_signal_exception
from .._base.hidden_frames import HIDDEN_FILE_SUFFIX
from .._hooks.signatures import definition_of as _definition_of
from . import formatter
from ._model import Location, Stack, StackFrame

# Stacks leave out the frames of these files. A decorator then counts as one frame, its wrapper's, so that a number
# of frames to skip means what it does in torch.
_UNCOUNTED_FILES = frozenset(
    os.path.join(os.path.dirname(__file__), name) for name in ("_calls.py", "_decorated.py", "_steps.py")
)


def _frame_at(file: str, line: int, function: str, source: str | None) -> StackFrame:
    snippet = source.strip() if source else None
    return StackFrame(Location(file, line, message=snippet, snippet=snippet, function=function))


def python_frame(frame: inspect.FrameInfo) -> StackFrame:
    """Converts one entry of `inspect.stack()`."""
    source = None
    if frame.code_context and frame.index is not None:
        source = frame.code_context[frame.index]
    return _frame_at(frame.filename, frame.lineno, frame.function, source)


def python_call_stack(frames_to_skip: int = 0, frames_to_log: int = 16) -> Stack:
    """The stack from the caller outwards."""
    for name, number in (("frames_to_skip", frames_to_skip), ("frames_to_log", frames_to_log)):
        if number < 0:
            raise ValueError(f"{name} must be non-negative")
    frames: list[StackFrame] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(frames) < frames_to_log:
        file = frame.f_code.co_filename.removesuffix(HIDDEN_FILE_SUFFIX)
        line = frame.f_lineno
        if file not in _UNCOUNTED_FILES:
            frames_to_skip -= 1
            if frames_to_skip < 0:
                frames.append(_frame_at(file, line, frame.f_code.co_name, linecache.getline(file, line or 0)))
        frame = frame.f_back
    return Stack(frames, "Python call stack")


def function_location(fn: Callable[..., Any]) -> Location:
    """Where a function is defined. A builtin gets a location with only its name."""
    definition = _definition_of(fn)
    name = formatter.display_name(fn)
    code = getattr(definition, "__code__", None)
    if isinstance(code, CodeType):
        file = code.co_filename
        line = code.co_firstlineno
    else:
        try:
            file = inspect.getfile(definition)
            _, line = inspect.getsourcelines(definition)
        except (TypeError, OSError):
            reraise_signal_exception()
            return Location(message=name, snippet="<unknown>")
    snippet = linecache.getline(file, line).strip() or "<unknown>"
    return Location(file, line, message=name, snippet=snippet)


def function_state(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Mapping[str, Any]:
    """A call's arguments by parameter name."""
    return inspect.signature(fn).bind(*args, **kwargs).arguments
