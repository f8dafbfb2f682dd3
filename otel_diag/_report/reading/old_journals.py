"""Recovers from a stack trace's text what the first journals did not record as data."""

from __future__ import annotations

import re

from ... import _schema as schema
from ..._journal.spans import SpanData
from ..._source.tracebacks import MAX_LAST_LINE_LENGTH
from ..._values.conversion_names import model_in_command
from ..._values.program_name import program_name

FIRST_RELEASE = "0.1.0"
_FRAME = re.compile(r'  File "(.*)", line (\d+), in .*')
_SOURCE_INDENT = "    "


def raised_at(stack: str, error_type: str, message: str) -> str | None:
    """The `file:line` of the innermost frame."""
    # The message comes last, and may itself quote a traceback. Its length says where the real frames end.
    message_lines = f"{error_type}: {message}"[:MAX_LAST_LINE_LENGTH].count("\n") + 1
    lines = stack.split("\n")[:-message_lines]
    last_line = next((line for line in reversed(lines) if not line.startswith(_SOURCE_INDENT)), "")
    frame = _FRAME.fullmatch(last_line)
    return f"{frame[1]}:{frame[2]}" if frame else None


def came_from_worker(stack: str) -> bool:
    """Whether a process pool raised the exception as the copy of one in its worker."""
    return "RemoteTraceback" in stack


def converted_model(span: SpanData) -> str | None:
    """That release did not name conversions. This gives the model's class or the span's name, if the span is one."""
    if span.get(schema.KIND) == schema.KIND_COMPILE:
        return str(span.get(f"{schema.KEYWORD_PREFIX}model") or span.name)
    if span.get(schema.KIND) == schema.KIND_CONTEXT and span.name == "global":
        return model_in_command(span.process.command) or program_name(span.process.command)
    return None
