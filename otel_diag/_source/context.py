"""The few lines of source around a failed line, which a report shows as a compiler does."""

from __future__ import annotations

import re

from .._values.capture import Capture
from .._values.redaction.secret_shapes import looks_random
from .locations import Frame, lines_of

_LINES_EACH_WAY = 2
_MAX_LINE_LENGTH = 200
# A secret that reaches into the context, such as a private key, may begin this many lines earlier.
_LINES_SEARCHED_FOR_SECRETS = 60
_MAX_SEARCHED_BYTES = 1 << 16


def context_of(capture: Capture, frame: Frame, text: str) -> str | None:
    """The frame's line with its neighbours, each as `12 | code`.

    It is None if the line no longer reads `text`, or if any of the lines may not be recorded.
    """
    file, number, _ = frame
    lines = lines_of(file)
    if not 0 < number <= len(lines) or lines[number - 1].strip() != text:
        return None
    first = last = number - 1
    while first > max(number - 1 - _LINES_EACH_WAY, 0) and lines[first - 1].strip() and not _begins_block(lines[first]):
        first -= 1
    while last < min(number - 1 + _LINES_EACH_WAY, len(lines) - 1) and lines[last + 1].strip():
        last += 1
    earlier = [each.rstrip().expandtabs(4) for each in lines[max(first - _LINES_SEARCHED_FOR_SECRETS, 0) : last + 1]]
    shown = earlier[first - last - 1 :]
    if max(map(len, shown)) > _MAX_LINE_LENGTH or not all(may_record_line(capture, each) for each in shown):
        return None
    if not capture.text("\n".join(earlier), _MAX_SEARCHED_BYTES).endswith("\n".join(shown)):
        return None
    return "\n".join(f"{at} | {line}" for at, line in enumerate(shown, first + 1))


def numbered_lines(context: str) -> dict[int, str]:
    """Reads what `context_of` has made."""
    return {int(at): line for at, line in re.findall(r"^(\d{1,9}) \| (.*)", context, re.MULTILINE)}


def _begins_block(line: str) -> bool:
    return line.lstrip().startswith(("def ", "async def ", "class "))


def may_record_line(capture: Capture, line: str) -> bool:
    """For a line that has not failed itself. No traceback would show it, so it is left out if it may hold a secret."""
    quoted = (text for _, text in re.findall(r"""(["'])(.*?)\1""", line))
    words = (word for text in (*quoted, line.partition("#")[2]) for word in text.split())
    return capture.mode != "none" and not any(map(looks_random, words))
