"""What is current in a thread or task. This module is imported even while tracing is off, so it stays small."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

# Holds our innermost `Span`, or None. That class is built on this module, so the annotation cannot name it.
# OpenTelemetry's own context does not do instead, because there another library's span can take the place of ours.
current_span: ContextVar[Any] = ContextVar("otel_diag.current", default=None)

# Python binds the method of an imported name anew at each call, which shows in the cost of a span.
get_current_span = current_span.get
set_current_span = current_span.set

# The spans of generators that are waiting at a `yield`. They are current nowhere, and must still end at exit.
suspended_spans: set[Any] = set()

# The open blocks of undecorated generators, by the id of the generator's frame. `_tracing/generators.py` keeps this.
generator_blocks: dict[int, list[Any]] = {}

# The objects from which access paths start, with one mapping for each open `origins` block.
# A block empties its mapping when it ends, because a task may keep a copy of this variable.
origin_blocks: ContextVar[tuple[dict[str, Any], ...]] = ContextVar("otel_diag.origins", default=())


def named_origins() -> dict[str, Any]:
    """The objects of all open `origins` blocks by name. An inner block's name hides an outer one's."""
    return {name: value for block in origin_blocks.get() for name, value in block.items()}
