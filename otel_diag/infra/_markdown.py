"""The text that `diagnose_call` appends to a diagnostic."""

from __future__ import annotations

import traceback
from collections.abc import Mapping

_LONGEST_PART = 64 * 1024


def signature(name: str, arguments: Mapping[str, str]) -> str:
    return f"### Function Signature {name}" + "".join([f"\n- {key}: {text}" for key, text in arguments.items()])


def result(text: str) -> str:
    return f"- Return value: {text}"


def exception(error: BaseException) -> str:
    parts = (part[:_LONGEST_PART] for part in traceback.format_exception(error))
    return "\n".join(("### Exception log", "```", *parts, "```"))
