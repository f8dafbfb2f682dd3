"""The named roots from which access paths start."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

# One mapping for each open `origins` block, emptied at its end: a task may keep a copy of this variable.
named_roots: ContextVar[tuple[dict[str, Any], ...]] = ContextVar("otel_diag.origins", default=())


def roots() -> dict[str, Any]:
    return {name: root for block in named_roots.get() for name, root in block.items()}
