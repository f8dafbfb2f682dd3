"""Follows the lines of the model as it runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ..._source.locations import Frame, owner_of
from ..._source.tracebacks import is_ours


def frames_below_ours(frame: FrameType | None) -> list[Frame]:
    """The stack since our call of the model, outermost first. The lines above that call are the script's."""
    frames: list[Frame] = []
    while frame is not None and not (frames and "_experiments" in frame.f_code.co_filename):
        if not is_ours(frame.f_code.co_filename):
            frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return frames[::-1]


@contextmanager
def following_lines(after_line: Callable[[list[Frame]], None]) -> Iterator[None]:
    """`after_line` gets the stack of each line of the model, once that line has run."""

    def on_call(frame: FrameType, _event: str, _argument: Any) -> Any:
        if owner_of(frame.f_code.co_filename) == "tool":
            return None
        running: list[list[Frame]] = []

        def on_line(frame: FrameType, _event: str, _argument: Any) -> Any:
            if running:
                after_line(running.pop())
            running.append(frames_below_ours(frame))
            return on_line

        return on_line

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(earlier)
