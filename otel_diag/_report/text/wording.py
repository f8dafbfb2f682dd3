"""Numbers, times and recorded text, as the reports word them."""

from __future__ import annotations

import os
import re
import time
from typing import TYPE_CHECKING

from ..._source.locations import short_path
from ..._values.patterns import pattern

if TYPE_CHECKING:
    from ..._journal.deaths import NativeFrame

# Control characters, line and direction marks, and lone surrogates.
_ACTIVE_CHARACTER = pattern("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_INNERMOST_BRACKETS = pattern(r"(?<!operator)(?:\([^()]*\)|<[^<>]*>)|\[(?:abi:|clone )[^]]*\]")


def inert(text: object) -> str:
    """Text with everything escaped that could steer a terminal."""
    return _ACTIVE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def first_line(text: object, limit: int = 200) -> str:
    line, _, rest = str(text).strip().partition("\n")
    is_shortened = rest or len(line) > limit
    return line[:limit] + (" …" if is_shortened else "")


def duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{seconds * 1000:.2f} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min"


def timestamp(nanoseconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(nanoseconds // 10**9))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def outcome_words(outcome: str) -> str:
    return outcome.replace("_", " ")


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"


def shown_path(path: str) -> str:
    """A path from its package on, or from the working folder on, where it lies in either."""
    return short_path(path).removeprefix(os.getcwd() + os.sep)


def short_function(symbol: str) -> str:
    """A C++ function's name without its parameters and template arguments, which can fill a screen."""
    name = symbol.replace("(anonymous namespace)::", "")
    removed = 1
    while removed:
        name, removed = _INNERMOST_BRACKETS.subn("", name)
    # What is left may have a return type in front, and `const` behind any part of the name.
    words = re.findall(r"(?:operator |\S)+", name.replace(" const", ""))
    return words[-1] if words else symbol


def native_text(frame: NativeFrame, *, is_short: bool = False) -> str:
    function = short_function(frame.function) if is_short else frame.function
    place = ", ".join(os.path.basename(each) for each in (frame.library, frame.location) if each)
    return f"{function} ({place})" + (f", {frame.repeats:,} times" if frame.repeats > 1 else "")


def verdict_words(verdict: str | None) -> str:
    return (verdict or "not verified").replace("_", " ")
