"""What a process hands to its children through their environment."""

from __future__ import annotations

import json
import os
import re
from typing import Any, NamedTuple

VARIABLE = "_OTEL_DIAG_INHERITED"

# These are the flags of a `traceparent`.
SAMPLED_FLAG = 1
RANDOM_TRACE_ID_FLAG = 2


class Inherited(NamedTuple):
    """What a child needs to join its parent's run. The two may run different releases, so no field is ever renamed."""

    run: str | None = None  # The run's folder.
    given: dict[str, Any] = {}  # The settings that were given in code or on the command line.
    asked: bool = False  # Tracing was asked for, so the child records even without a destination.
    supervised: bool = False  # `otel-diag run` is above us and does the shipping.
    supervisor_sends: bool = False  # It has a destination, so the application's tracer provider is not used.
    node_id: int | str | None = None  # The node in which the parent started the child.
    variables: dict[str, str] = {}  # The parent's settings, for a child with an environment of its own.
    # TRACEPARENT and TRACESTATE travel here if OTEL_PROPAGATORS says that other tracers are not to find them.
    parent: dict[str, str] = {}
    conversion: str | None = None  # The conversion in which the parent started the child.
    service: str | None = None  # The service of a process that has not been given one.

    def parent_variables(self) -> dict[str, str]:
        """The W3C variables that name this process's parent."""
        return self.parent or {name: os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}

    def as_variables(self, parent: dict[str, str], *, is_public: bool) -> dict[str, str]:
        """The variables that hand this down, with the W3C variables `parent`, which other tracers may see if public."""
        if is_public:
            return {VARIABLE: self.text()} | parent
        return {VARIABLE: self._replace(parent=parent).text()}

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
    flags: int

    @property
    def sampled(self) -> bool:
        return bool(self.flags & SAMPLED_FLAG)

    def text(self) -> str:
        return f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{self.flags:02x}"

    def as_variables(self, trace_state: str | None) -> dict[str, str]:
        """The W3C variables that make this span the parent of another process's spans."""
        return {"TRACEPARENT": self.text()} | ({"TRACESTATE": trace_state} if trace_state else {})


def trace_parent(text: str) -> TraceParent | None:
    """Parses a W3C `traceparent`; None if it is not one."""
    match = re.fullmatch(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?", text.lower())
    if not match:
        return None
    trace_id = bytes.fromhex(match[1])
    span_id = bytes.fromhex(match[2])
    if not any(trace_id) or not any(span_id):
        return None  # The standard forbids an id of all zeros.
    return TraceParent(trace_id, span_id, flags=int(match[3], 16))
