"""How a Dask task names the span that submitted it. Its worker needs no hook, and may be on another machine."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

from .._base.guard import reraise_signal_exception
from .._settings.inherited import trace_parent

if TYPE_CHECKING:
    from .._record.span import Span

ANNOTATION = "otel_diag"


def annotation(variables: dict[str, str], node_id: object) -> str:
    """`variables` are the W3C ones. No setting goes along, since the scheduler and its dashboard show this."""
    return json.dumps({**variables, "node": node_id})


def submitter() -> Span | None:
    """The span that submitted the Dask task which this thread is running, if it is running one that names any."""
    worker_module: Any = sys.modules.get("distributed.worker")
    try:
        state = worker_module.thread_state
        task = state.execution_state["worker"].state.tasks[state.key]
        fields = json.loads(task.annotations[ANNOTATION])
    except (AttributeError, LookupError, TypeError, ValueError):
        reraise_signal_exception()
        return None
    from .._record.span import Span

    parent = trace_parent(fields.get("TRACEPARENT", ""))
    return Span.remote(parent, fields.get("TRACESTATE"), fields.get("node")) if parent else None
