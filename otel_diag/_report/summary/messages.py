"""Shortens a tool's message to the lines that say what went wrong."""

from __future__ import annotations

import re
import textwrap

from ..._source.headline import shortened, without_cpp_origin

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
    r"|\s*(Developer debug context|For more details about this graph break|Hint: It may be possible to write Dynamo)"
    r"|Exception raised from \S+ at \S+:\d+ |frame #\d+: |Cannot fallback on ngraph"
    # ExecuTorch's runtime logs these as it looks at the CPU.
    r"|(Reading|Failed to open midr) file /sys/|CPU info and manual query"
)
_BOILERPLATE = re.compile(r"\[ONNXRuntimeError\] : \d+ : (FAIL : )?|\.? Please feel free to request support.*")
# A tool's own account of where it was: a stack, or the node as the graph prints it.
_QUOTED_PLACE = re.compile(
    r"(?:^ *(?:from user code|Original traceback|User Stack.{0,40}):\n)?"
    r'^ *File "[^"\n]+", line \d+.*(?:\n +(?!File ")\S.*)?(?:\n|\Z)'
    r"|^While (executing %|validating node ).*(?:\n|\Z)"
    r"|Non-zero status code returned while running \S+ node\. Name:'[^']*' Status Message: "
    r"|(?<!\S)\S+:\d+:\d+: error: "
    r"| {0,2}\[Caused by the value '(?s:.*)",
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
    lines = [_BOILERPLATE.sub("", without_cpp_origin(line)) for line in _most_telling(lines)]
    return [shortened(line, _MAX_LINE_LENGTH) for line in lines]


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
