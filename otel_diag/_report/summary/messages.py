"""Shortens a tool's message to the lines that say what went wrong."""

from __future__ import annotations

import re
import textwrap

from ..._source.headline import shortened

_MAX_LINE_LENGTH = 400
# A longer message keeps its first and last lines, and a few between them that read like a cause.
_MAX_MESSAGE_LINES = 10
_LINES_AT_EACH_END = 3
_LIKE_A_CAUSE = re.compile(r"error|because|cause|reason|expected|mismatch|unsupported|not supported|cannot", re.I)
# These are the marks below a quoted line of code, and the advice that torch adds to every error.
_SAYS_NOTHING = re.compile(
    r"\s*[~^]+$|Set TORCHDYNAMO_VERBOSE|The error above occurred when calling torch|For (more information|extended logs"
    r"|C\+\+ stack trace|more debugging help|more help)[, ]|If you suspect the guard was triggered|Use tlparse to see"
    # OpenVINO says which of its source files an error passed through, and JAX that it has shortened the traceback.
    r"|Check 'false' failed at|Exception from src/|FrontEnd API failed with|For simplicity, JAX has removed|-{20}$"
)
# A tool's own account of where it was: a stack with any heading, or the node as the graph prints it.
_QUOTED_PLACE = re.compile(
    r'(?:^[^\n]{0,60}:\n)?(?:^[ \t]*File "[^"\n]+", line \d+.*(?:\n[ \t]+(?!File ")\S.*)*(?:\n|\Z))+'
    r"|^While executing %.*(?:\n|\Z)"
    r"|\s*\[Caused by the value '(?s:.*)",
    re.MULTILINE,
)


def all_lines(message: str) -> list[str]:
    return [line.rstrip() for line in textwrap.dedent(message).expandtabs(4).split("\n") if line.strip()]


def telling_lines(message: str, *, is_place_known: bool) -> list[str]:
    """If the report shows the model's line itself, the tool's account of the place is left out."""
    lines = all_lines(message)
    if is_place_known:
        lines = all_lines(_QUOTED_PLACE.sub("", "\n".join(lines))) or lines
    lines = [line for line in lines if not _SAYS_NOTHING.match(line)] or lines
    return [shortened(line, _MAX_LINE_LENGTH) for line in _most_telling(lines)]


def _most_telling(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_MESSAGE_LINES:
        return lines
    middle = range(_LINES_AT_EACH_END, len(lines) - _LINES_AT_EACH_END)
    causes = [number for number in middle if _LIKE_A_CAUSE.search(lines[number]) and "File " not in lines[number]]
    left_out = set(middle).difference(causes[: _MAX_MESSAGE_LINES - 2 * _LINES_AT_EACH_END])
    kept = []
    for number, line in enumerate(lines):
        if number not in left_out:
            kept.append(line)
        elif number - 1 not in left_out:
            kept.append("…")
    return kept
