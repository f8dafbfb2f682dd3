"""Writes the Markdown that `diagnose_call` appends to a diagnostic: the arguments, and the result or exception."""

from __future__ import annotations

import traceback
from collections.abc import Mapping

from .._base.hidden_frames import HIDDEN_FILE_SUFFIX

SIGNATURE_HEADING = "### Function Signature "
RESULT_LABEL = "- Return value: "

# The pieces of the text that says how a call ended.
Outcome = tuple[object, ...]

# An exception's message may hold a whole graph, so each part of a traceback is cut to this many characters.
_MAX_PART_LENGTH = 64 * 1024


def signature(name: str, arguments: Mapping[str, object]) -> str:
    items = [f"\n- {parameter}: {text}" for parameter, text in arguments.items()]
    return f"{SIGNATURE_HEADING}{name}" + "".join(items)


def result(text: object) -> str:
    return f"{RESULT_LABEL}{text}"


def call(name: str, arguments: Mapping[str, object], outcome: Outcome) -> str:
    """The whole text of a call."""
    return f"{signature(name, arguments)}\n{''.join(map(format, outcome))}".strip()


def exception(error: BaseException) -> str:
    parts = (part[:_MAX_PART_LENGTH].replace(HIDDEN_FILE_SUFFIX, "") for part in traceback.format_exception(error))
    return "\n".join(("### Exception log", "```", *parts, "```"))
