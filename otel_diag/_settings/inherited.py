"""What a process hands to its children through their environment."""

from __future__ import annotations

import json
import os
import re
from typing import Any, NamedTuple

VARIABLE = "_OTEL_DIAG_INHERITED"
_SAMPLED_FLAG = 1


class Inherited(NamedTuple):
    """What a child needs to join its parent's run. The two may run different releases, so no field is ever renamed."""

    run: str | None = None  # The run's folder.
    given: dict[str, Any] = {}  # noqa: RUF012  # The settings that were given in code or on the command line.
    asked: bool = False  # Tracing was asked for, so the child records even without a destination.
    supervised: bool = False  # `otel-diag run` is above us and does the shipping.
    supervisor_sends: bool = False  # It has a destination, so the application's tracer provider is not used.
    node_id: int | str | None = None  # The node in which the parent started the child.
    variables: dict[str, str] = {}  # noqa: RUF012  # The parent's settings, for a child with an environment of its own.

    def text(self) -> str:
        return json.dumps(self._asdict())


def read_inherited() -> Inherited:
    """What this process's parent handed down, or the defaults if there is nothing valid."""
    try:
        fields = json.loads(os.environ[VARIABLE])
        # The parent may run another release, with fields that this one does not know.
        return Inherited(**{name: fields[name] for name in Inherited._fields if name in fields})
    except (KeyError, ValueError, TypeError):
        return Inherited()


class TraceParent(NamedTuple):
    """The fields of a W3C `traceparent`, which names a span of another process."""

    trace_id: bytes
    span_id: bytes
    sampled: bool

    def text(self) -> str:
        return f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{self.sampled:02x}"


def trace_parent(text: str) -> TraceParent | None:
    """Parses a W3C `traceparent`; None if it is not one."""
    match = re.fullmatch(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?", text.lower())
    if not match:
        return None
    trace_id = bytes.fromhex(match[1])
    span_id = bytes.fromhex(match[2])
    if not any(trace_id) or not any(span_id):
        return None  # The standard forbids an id of all zeros.
    return TraceParent(trace_id, span_id, sampled=bool(int(match[3], 16) & _SAMPLED_FLAG))
