"""Keeps the end of what the program writes to `sys.stderr`, where many a script says why it is about to exit."""

from __future__ import annotations

import re
from collections import deque
from types import FrameType

from .._base import register_at_fork
from .._source.locations import owner_of

MAX_LINES = 12
_MAX_WRITES = 256
_MAX_CHARACTERS_OF_A_WRITE = 16_384
_MAX_LINES_OF_A_USAGE = 40

# Each write, with the file and the line of the user's code that was running.
_writes: deque[tuple[str, tuple[str, int] | None]] = deque(maxlen=_MAX_WRITES)
# The writes about exceptions that the program called harmless. They count only if it writes nothing else.
_about_harmless: deque[str] = deque(maxlen=_MAX_WRITES)


def clear() -> None:
    _writes.clear()
    _about_harmless.clear()


register_at_fork(after_in_child=clear)


def add(text: str, writer: FrameType | None) -> None:
    _writes.append((text[-_MAX_CHARACTERS_OF_A_WRITE:], _users_line(writer)))


def add_about_harmless_exception(text: str) -> None:
    _about_harmless.append(text[-_MAX_CHARACTERS_OF_A_WRITE:])


def users_frame(frame: FrameType | None) -> FrameType | None:
    """This frame or its nearest caller that runs the user's own code."""
    while frame is not None and owner_of(frame.f_code.co_filename) != "user":
        frame = frame.f_back
    return frame


def _users_line(frame: FrameType | None) -> tuple[str, int] | None:
    frame = users_frame(frame)
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def text() -> str:
    """What a terminal would show of it. It has not been redacted yet."""
    return "\n".join(_lines([written for written, _ in list(_writes)]) or _lines(list(_about_harmless)))


def _lines(texts: list[str]) -> list[str]:
    # A progress bar returns to the start of its line, and writes over it.
    shown = (line.rstrip().rpartition("\r")[2] for line in "".join(texts).split("\n"))
    return list(filter(None, shown))


def error_written_by(exiting: FrameType) -> str | None:
    """The error that was written during the user's present line, as argparse and its like do before they exit."""
    line = _users_line(exiting)
    texts: list[str] = []
    for written, writers_line in reversed(list(_writes)):
        if writers_line != line:
            break
        texts.insert(0, written)
    lines = _lines(texts)[-_MAX_LINES_OF_A_USAGE:]
    starts = [number for number, each in enumerate(lines) if re.search(r"(?i)error\S*:", each)]
    return "\n".join(lines[starts[-1] :]) if starts else None
