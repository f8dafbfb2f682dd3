"""The hooks that carry the current span through joblib and Dask, which hand out their tasks from other threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from .._base.guard import log_internal_error
from .._record.context import get_current_span
from . import dask_tasks
from .tasks import Surroundings, Task, is_propagating, parent_variables

_surroundings_by_parallel: WeakKeyDictionary[Any, Surroundings] = WeakKeyDictionary()


def call_parallel(call: Callable[..., Any], parallel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `joblib.Parallel.__call__`."""
    if is_propagating() and type(parallel).__hash__ is not None:
        _surroundings_by_parallel[parallel] = Surroundings.now()
    return call(parallel, *args, **kwargs)


def dispatch_batch(dispatch: Callable[..., Any], parallel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `joblib.Parallel._dispatch`, so that the pool below finds the caller's span current."""
    surroundings = _surroundings_by_parallel.get(parallel) if type(parallel).__hash__ is not None else None
    return (Task(dispatch, surroundings) if surroundings else dispatch)(parallel, *args, **kwargs)


def send_to_scheduler(send: Callable[..., Any], client: Any, message: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for the method through which a Dask client submits each graph.

    The span goes into the tasks' annotations. Wrapping their functions would change their keys.
    """
    try:
        annotations = getattr(message.get("annotations"), "data", None)
        if message.get("op") == "update-graph" and isinstance(annotations, dict) and is_propagating():
            span = get_current_span()
            annotations[dask_tasks.ANNOTATION] = dask_tasks.annotation(parent_variables(span), span and span.node_id)
    except Exception:
        log_internal_error("passing the trace on")
    return send(client, message, *args, **kwargs)


def run_dask_task(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A worker inside the client's process has the span in which it was started, and a task must not run under that."""
    surroundings = Surroundings.now()
    empty_otel_context = surroundings.otel_context and type(surroundings.otel_context)()
    return Task(run, Surroundings(None, (), empty_otel_context))(*args, **kwargs)
