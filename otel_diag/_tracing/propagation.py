"""Carries the current span, and the settings, into threads, pools and child processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from itertools import count, takewhile
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from .._guard import SuppressRecording, log_internal_error, recording_suppressed
from .._hooks.imports import when_imported
from .._hooks.patches import Patches
from .._record.context import get_current_span, origin_blocks, set_current_span
from .._settings.inherited import VARIABLE, Inherited, TraceParent, trace_parent
from .._settings.table import TABLE, without_credentials
from .._values.stacks import traceback_of
from .state import Tracing, tracing

if TYPE_CHECKING:
    from .._record.span import Span

# The position of `env` among the arguments of Popen.
_ENV_POSITION = 10

# This runs in a spawned worker before that imports the main module, and so before its `sys.path` is set up.
_WORKER_START = f"""
import os, sys
os.environ.update(variables)
own_path = sys.path[:]
sys.path[:] = parents_path
try:
    from {Tracing.__module__} import tracing
    tracing.reread_environment()
except Exception:
    pass
finally:
    sys.path[:] = own_path
"""

_patches = Patches()
_stop_watching_imports: Callable[[], None] | None = None


class _Surroundings(NamedTuple):
    """All that is current in a thread, as far as tracing goes."""

    span: Span | None
    origin_blocks: tuple[dict[str, Any], ...]
    otel_context: Any  # None if nothing has been recorded yet, in which case OpenTelemetry is not imported for it.

    @classmethod
    def now(cls, *, with_otel_context: bool = False) -> _Surroundings:
        otel_context = None
        if with_otel_context or tracing.has_recorded:
            from .._record.otel_api import get_otel_context

            otel_context = get_otel_context()
        return cls(get_current_span(), origin_blocks.get(), otel_context)

    def make_current(self) -> None:
        set_current_span(self.span)
        origin_blocks.set(self.origin_blocks)
        if self.otel_context is not None:
            from .._record.otel_api import set_otel_context

            set_otel_context(self.otel_context)


class _Task:
    """A function that runs under the span that was current when it was submitted, in any thread or process."""

    def __init__(self, function: Callable[..., Any], surroundings: _Surroundings, *, in_worker: bool = False) -> None:
        self._function = function
        self._surroundings = surroundings
        self._in_worker = in_worker

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        previous = _Surroundings.now(with_otel_context=self._surroundings.otel_context is not None)
        self._surroundings.make_current()
        try:
            return self._function(*args, **kwargs)
        except BaseException as error:
            # The program may print this traceback, so our frame is taken out. Python 3.10 puts it back.
            if own_entry := traceback_of(error):
                BaseException.with_traceback(error, own_entry.tb_next)
            raise
        finally:
            previous.make_current()
            if self._in_worker:
                for output in tracing.outputs:
                    output.send_what_is_only_in_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        """A process pool pickles the task. The span cannot travel, so its ids and our settings do."""
        span = self._surroundings.span
        return _task_in_worker, (self._function, _inheritance(span, imports_our_main=True), _parent_variables(span))


def _task_in_worker(function: Callable[..., Any], inherited: Inherited | None, variables: dict[str, str]) -> Any:
    """Unpickles a `_Task` in a pool's worker, which joins the submitter's run if it has not yet."""
    if inherited is None:
        return function
    try:
        with SuppressRecording():
            own = tracing.inheritance(imports_our_main=True)
            if own is None or (own.run, own.given) != (inherited.run, inherited.given):
                # The node is that of this one task, so the worker as a whole must not take it on.
                tracing.adopt(inherited._replace(node_id=None))
            from .._record.otel_api import SPAN_KEY, OtelContext
            from .._record.span import Span

            parent = trace_parent(variables.get("TRACEPARENT", ""))
            span = Span.remote(parent, variables.get("TRACESTATE"), inherited.node_id) if parent else Span.no_parent()
            otel_context = OtelContext({SPAN_KEY: span} if parent else {})
            return _Task(function, _Surroundings(span, origin_blocks.get(), otel_context), in_worker=True)
    except Exception:
        log_internal_error("joining the parent's trace")
        return function


def _inheritance(span: Span | None, *, imports_our_main: bool) -> Inherited | None:
    try:
        with SuppressRecording():
            inherited = tracing.inheritance(imports_our_main=imports_our_main)
    except Exception:
        log_internal_error("passing the trace on")
        return None
    return inherited and inherited._replace(node_id=span.node_id if span else None)


def _parent_variables(span: Span | None) -> dict[str, str]:
    """The W3C variables that make `span` a child's parent. Without a span, the child gets our own parent."""
    span = span or tracing.scopes.parent_under(tracing.config)
    if span is None or not span.span_id:
        return {name: os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
    variables = {"TRACEPARENT": TraceParent(span.trace_id, span.span_id, span.is_sampled).text()}
    if span.trace_state:
        variables["TRACESTATE"] = span.trace_state
    return variables


def _is_propagating() -> bool:
    return not recording_suppressed.get() and tracing.config is not None and tracing.config.propagates


def _start_thread(start: Callable[..., Any], thread: Any) -> Any:
    """Stands in for `Thread.start`. The thread's `run` is replaced only until the thread has begun."""
    has_started = thread.ident is not None
    if get_current_span() is None or not _is_propagating() or has_started:
        return start(thread)
    own_run = vars(thread).get("run")
    task = _Task(thread.run, _Surroundings.now())

    def restore_run() -> None:
        if own_run is None:
            vars(thread).pop("run", None)
        else:
            vars(thread)["run"] = own_run

    def run() -> None:
        restore_run()
        task()

    vars(thread)["run"] = run
    try:
        return start(thread)
    except RuntimeError:
        restore_run()
        raise


def _submit(submit: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for each method that hands a function to a pool."""
    if not _is_propagating():
        return submit(pool, *args, **kwargs)
    if args:
        args = (_Task(args[0], _Surroundings.now()), *args[1:])
    elif "func" in kwargs:
        kwargs["func"] = _Task(kwargs["func"], _Surroundings.now())
    return submit(pool, *args, **kwargs)


class _WorkerStart:
    """Runs `_WORKER_START` in a spawned worker, at the moment when that unpickles it."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._globals = {"variables": variables, "parents_path": list(sys.path)}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_WORKER_START, self._globals)


def _prepare_worker(prepare: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stands in for the function that gathers what `multiprocessing` sends to a new worker first."""
    data = prepare(*args, **kwargs)
    span = get_current_span()
    if _is_propagating() and (inherited := _inheritance(span, imports_our_main=True)):
        data["otel_diag"] = _WorkerStart({VARIABLE: inherited.text()} | _parent_variables(span))
    return data


def _open_process(initialise: Callable[..., Any], process: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `Popen.__init__`, and adds our variables to the child's environment."""
    try:
        is_positional = len(args) > _ENV_POSITION
        given = args[_ENV_POSITION] if is_positional else kwargs.get("env")
        if _is_propagating() and (environment := _child_environment(given)) is not None:
            if is_positional:
                args = (*args[:_ENV_POSITION], environment, *args[_ENV_POSITION + 1 :])
            else:
                kwargs["env"] = environment
    except Exception:
        log_internal_error("passing the trace on")
    return initialise(process, *args, **kwargs)


def _real_environment() -> dict[Any, Any]:
    """What a child inherits by default. `os.environ` lacks what `os.putenv` and C libraries have set."""
    try:
        import ctypes

        entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
        # The array has no length, and ends with a null pointer.
        pairs = (os.fsdecode(each).partition("=") for each in takewhile(bool, map(entries.__getitem__, count())))
        return {name: value for name, _, value in pairs if name}
    except (ImportError, OSError, ValueError, TypeError):
        return dict(os.environ)


def _child_environment(given: Any) -> dict[Any, Any] | None:
    """The environment that the program gave to Popen, with ours added. None means that it stays as it is."""
    span = get_current_span()
    inherited = _inheritance(span, imports_our_main=False)
    if inherited is None or not isinstance(given, Mapping | None):
        return None
    environment = _real_environment() if given is None else dict(given)
    as_text = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()} if given else environment

    def is_set_for_child(name: str) -> bool:
        return name in as_text and as_text[name] != os.environ.get(name)

    # A variable that the program sets for this child in particular wins over our settings.
    settings = {
        name: value for name, value in inherited.given.items() if not any(map(is_set_for_child, TABLE[name].variables))
    }
    # A program that withholds part of its environment does not trust the child, which then gets no credentials.
    if not os.environ.keys() <= as_text.keys():
        settings.pop("headers", None)
        if "endpoint" in settings:
            settings["endpoint"] = without_credentials(settings["endpoint"])
    added = {}
    if not is_set_for_child(VARIABLE):
        added[VARIABLE] = inherited._replace(given=settings).text()
    if not is_set_for_child("TRACEPARENT"):
        added |= _parent_variables(span)
    return {name: value for name, value in environment.items() if os.fsdecode(name) not in added} | added


class _Hook(NamedTuple):
    """A function of the standard library, and ours that stands in for it."""

    class_name: str | None
    function_name: str
    around: Callable[..., Any]


_HOOKS_BY_MODULE = {
    "threading": [_Hook("Thread", "start", _start_thread)],
    "concurrent.futures.thread": [_Hook("ThreadPoolExecutor", "submit", _submit)],
    "concurrent.futures.process": [_Hook("ProcessPoolExecutor", "submit", _submit)],
    "multiprocessing.pool": [
        _Hook("Pool", name, _submit) for name in ("apply_async", "_map_async", "imap", "imap_unordered")
    ],
    "multiprocessing.spawn": [_Hook(None, "get_preparation_data", _prepare_worker)],
    "subprocess": [_Hook("Popen", "__init__", _open_process)],
}


def _patch(module: ModuleType) -> None:
    for hook in _HOOKS_BY_MODULE.get(module.__name__, ()):
        owner = getattr(module, hook.class_name) if hook.class_name else module
        _patches.wrap(owner, hook.function_name, hook.around)


def set_enabled(enabled: bool) -> None:
    """Patches the standard library's modules as the program imports them, or undoes that."""
    global _stop_watching_imports
    if enabled and _stop_watching_imports is None:
        _stop_watching_imports = when_imported(_patch, _HOOKS_BY_MODULE)
    elif not enabled and _stop_watching_imports is not None:
        _stop_watching_imports()
        _stop_watching_imports = None
        _patches.undo()
