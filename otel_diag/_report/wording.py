"""Numbers, times and recorded text, as the reports word them."""

from __future__ import annotations

import re
import time

# Control characters, line and direction marks, and lone surrogates.
_ACTIVE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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
