"""Carries the current span, and the settings, into threads, pools and child processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from itertools import count, takewhile
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .._guard import Silence, fault, silenced
from .._settings.inherited import VARIABLE, Inherited, TraceParent, trace_parent
from .._settings.table import TABLE, without_credentials
from .imports import when_imported
from .patches import Patches
from .provenance import named_roots
from .runtime import current, runtime

if TYPE_CHECKING:
    from .span import Span

_ENV_POSITION = 10  # Among the arguments of Popen.
# Runs in a spawned worker before it imports the main module, and so before its `sys.path` is set up.
_WORKER_START = """
import os, sys
os.environ.update(variables)
usual, sys.path[:] = sys.path[:], path
try:
    from otel_diag._record.runtime import runtime
    runtime.inherited = None
    runtime.load(again=True)
except Exception:
    pass
finally:
    sys.path[:] = usual
"""

_patches = Patches()
_stop_watching: Callable[[], None] | None = None


class Task:
    """A function that runs under the span that was current when it was submitted, in any thread or process."""

    in_worker = False

    def __init__(self, function: Callable[..., Any], span: Span | None) -> None:
        self._function, self._span, self._roots = function, span, named_roots.get()
        otel = sys.modules.get(f"{__package__}.otel")
        self._context = otel.get_context() if otel else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        otel = sys.modules.get(f"{__package__}.otel") if self._context is not None else None
        before = current.get(), named_roots.get(), otel.get_context() if otel else None
        self._set(otel, self._span, self._roots, self._context)
        try:
            return self._function(*args, **kwargs)
        finally:
            self._set(otel, *before)
            for outlet in list(runtime.outlets.values()) if self.in_worker else ():
                outlet.save_unstored()

    @staticmethod
    def _set(otel: Any, span: Span | None, roots: tuple[dict[str, Any], ...], context: object) -> None:
        current.set(span)
        named_roots.set(roots)
        if otel:
            otel.set_context(context)

    def __reduce__(self) -> tuple[Any, ...]:
        inheritance = _inheritance(self._span, same_main=True)
        return _task_in_worker, (self._function, inheritance, _parent_variables(self._span))


def _task_in_worker(function: Callable[..., Any], inheritance: Inherited | None, variables: dict[str, str]) -> Any:
    try:
        with Silence():
            if inheritance is None:
                return function
            own = runtime.plan.inheritance(same_main=True) if runtime.plan else None
            if own is None or (own.run, own.given) != (inheritance.run, inheritance.given):
                runtime.inherited, runtime.given = inheritance._replace(node_id=None), None
                runtime.load(again=True)
            from .otel import SPAN_KEY, Context
            from .span import Span

            parent = trace_parent(variables.get("TRACEPARENT", ""))
            span = Span.remote(parent, variables.get("TRACESTATE"), inheritance.node_id) if parent else Span.nothing()
            task = Task(function, span)
            task._context = Context({SPAN_KEY: span} if parent else {})
            task.in_worker = True
            return task
    except Exception:
        fault("joining the parent's trace")
        return function


def _inheritance(span: Span | None, *, same_main: bool) -> Inherited | None:
    try:
        with Silence():
            found = runtime.plan.inheritance(same_main=same_main) if runtime.plan else None
    except Exception:
        fault("passing the trace on")
        return None
    return found and found._replace(node_id=span.node_id if span else None)


def _parent_variables(span: Span | None) -> dict[str, str]:
    if span is None or not span.span_id:
        return {name: os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
    found = {"TRACEPARENT": TraceParent(span.trace_id, span.span_id, bool(span.flags & 1)).text()}
    return found | {"TRACESTATE": span.trace_state} if span.trace_state else found


def _is_on() -> bool:
    return not silenced.get() and runtime.plan is not None and runtime.plan.propagates


def _start_thread(start: Callable[..., Any], thread: Any) -> Any:
    span = current.get()
    if span is None or not _is_on() or thread.ident is not None:
        return start(thread)
    own, task = vars(thread).get("run"), Task(thread.run, span)

    def restore() -> None:
        vars(thread).pop("run", None) if own is None else vars(thread).update(run=own)

    def run() -> None:
        restore()
        task()

    vars(thread)["run"] = run
    try:
        return start(thread)
    except RuntimeError:
        restore()
        raise


def _submit(submit: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _is_on():
        return submit(pool, *args, **kwargs)
    if args:
        args = (Task(args[0], current.get()), *args[1:])
    elif "func" in kwargs:
        kwargs["func"] = Task(kwargs["func"], current.get())
    return submit(pool, *args, **kwargs)


class _WorkerStart:
    def __init__(self, variables: dict[str, str]) -> None:
        self._names = {"variables": variables, "path": list(sys.path)}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_WORKER_START, self._names)


def _prepare_worker(prepare: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    data, span = prepare(*args, **kwargs), current.get()
    if _is_on() and (inheritance := _inheritance(span, same_main=True)):
        data["otel_diag"] = _WorkerStart({VARIABLE: inheritance.text()} | _parent_variables(span))
    return data


def _open_process(initialise: Callable[..., Any], process: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        positional = len(args) > _ENV_POSITION
        given = args[_ENV_POSITION] if positional else kwargs.get("env")
        if _is_on() and (environment := _child_environment(given)) is not None:
            if positional:
                args = (*args[:_ENV_POSITION], environment, *args[_ENV_POSITION + 1 :])
            else:
                kwargs["env"] = environment
    except Exception:
        fault("passing the trace on")
    return initialise(process, *args, **kwargs)


def _real_environment() -> dict[Any, Any]:
    """What a child inherits. `os.environ` lacks what `os.putenv` and C libraries have set."""
    try:
        import ctypes

        entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
        pairs = (os.fsdecode(each).partition("=") for each in takewhile(bool, map(entries.__getitem__, count())))
        return {name: value for name, _, value in pairs if name}
    except (ImportError, OSError, ValueError, TypeError):
        return dict(os.environ)


def _child_environment(given: Any) -> dict[Any, Any] | None:
    span = current.get()
    inheritance = _inheritance(span, same_main=False)
    if inheritance is None or not isinstance(given, Mapping | None):
        return None
    environment = _real_environment() if given is None else dict(given)
    visible = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()} if given else environment

    def is_chosen(name: str) -> bool:
        return name in visible and visible[name] != os.environ.get(name)

    # What the program sets for this child stands, and one that it keeps from its environment gets no credentials.
    settings = {
        name: value for name, value in inheritance.given.items() if not any(map(is_chosen, TABLE[name].variables))
    }
    if not os.environ.keys() <= visible.keys():
        settings.pop("headers", None)
        if "endpoint" in settings:
            settings["endpoint"] = without_credentials(settings["endpoint"])
    added = {VARIABLE: inheritance._replace(given=settings).text()}
    if not is_chosen("TRACEPARENT"):
        added |= _parent_variables(span)
    if is_chosen(VARIABLE):
        del added[VARIABLE]
    return {name: value for name, value in environment.items() if os.fsdecode(name) not in added} | added


_HOOKS: dict[str, list[tuple[str | None, str, Any]]] = {
    "threading": [("Thread", "start", _start_thread)],
    "concurrent.futures.thread": [("ThreadPoolExecutor", "submit", _submit)],
    "concurrent.futures.process": [("ProcessPoolExecutor", "submit", _submit)],
    "multiprocessing.pool": [
        ("Pool", name, _submit) for name in ("apply_async", "_map_async", "imap", "imap_unordered")
    ],
    "multiprocessing.spawn": [(None, "get_preparation_data", _prepare_worker)],
    "subprocess": [("Popen", "__init__", _open_process)],
}


def _patch(module: ModuleType) -> None:
    for owner, name, around in _HOOKS.get(module.__name__, ()):
        _patches.wrap(getattr(module, owner) if owner else module, name, around)


def switch(on: bool) -> None:
    global _stop_watching
    if on and _stop_watching is None:
        _stop_watching = when_imported(_patch, _HOOKS)
    elif not on and _stop_watching is not None:
        _stop_watching()
        _stop_watching = None
        _patches.undo()
