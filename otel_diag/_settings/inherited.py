"""What a process hands to its children through their environment."""

from __future__ import annotations

import json
import os
import re
from typing import Any, NamedTuple

VARIABLE = "_OTEL_DIAG_INHERITED"


class Inherited(NamedTuple):
    run: str | None = None  # The run's folder.
    given: dict[str, Any] = {}  # noqa: RUF012
    asked: bool = False
    supervised: bool = False  # `otel-diag run` is above us and does the shipping.
    supervisor_sends: bool = False
    node_id: int | str | None = None
    variables: dict[str, str] = {}  # noqa: RUF012  # The parent's settings, for a child with an environment of its own.

    def text(self) -> str:
        return json.dumps(self._asdict())


def read_inherited() -> Inherited:
    try:
        fields = json.loads(os.environ[VARIABLE])
        # The parent may run another release, with fields that this one does not know.
        return Inherited(**{name: fields[name] for name in Inherited._fields if name in fields})
    except (KeyError, ValueError, TypeError):
        return Inherited()


class TraceParent(NamedTuple):
    trace_id: bytes
    span_id: bytes
    sampled: bool

    def text(self) -> str:
        return f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{self.sampled:02x}"


def trace_parent(text: str) -> TraceParent | None:
    """Parses a W3C `traceparent`; None if it is not one."""
    match = re.fullmatch(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?", text.lower())
    if not match or not int(match[1], 16) or not int(match[2], 16):
        return None
    return TraceParent(bytes.fromhex(match[1]), bytes.fromhex(match[2]), bool(int(match[3], 16) & 1))
