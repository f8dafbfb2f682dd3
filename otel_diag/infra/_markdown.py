"""Writes the Markdown that `diagnose_call` appends to a diagnostic: the arguments, and the result or exception."""

from __future__ import annotations

import traceback
from collections.abc import Mapping

SIGNATURE_HEADING = "### Function Signature "

# An exception's message may hold a whole graph, so each part of a traceback is cut to this many characters.
_LONGEST_PART = 64 * 1024


def signature(name: str, arguments: Mapping[str, str]) -> str:
    items = [f"\n- {parameter}: {text}" for parameter, text in arguments.items()]
    return f"{SIGNATURE_HEADING}{name}" + "".join(items)


def result(text: str) -> str:
    return f"- Return value: {text}"


def exception(error: BaseException) -> str:
    parts = (part[:_LONGEST_PART] for part in traceback.format_exception(error))
    return "\n".join(("### Exception log", "```", *parts, "```"))
