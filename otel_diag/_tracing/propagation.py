"""Carries the current span, and the settings, into threads, pools and child processes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count, takewhile
from types import ModuleType
from typing import Any, NamedTuple

from .._base.guard import log_internal_error, reraise_signal_exception
from .._base.hidden_frames import hide_from_warnings
from .._base.lending import after_borrowing, path_with_bootstrap
from .._base.own_imports import own_imports
from .._hooks.imports import when_imported
from .._hooks.patches import Patches
from .._record.context import get_current_span
from .._settings import handover
from .._settings.inherited import VARIABLE, Inherited
from .._settings.table import TABLE, without_credentials
from .._source.tracebacks import drop_own_frames
from . import engines, watcher_link
from .state import Tracing, tracing
from .tasks import Surroundings, Task, inheritance, is_propagating, parent_variables

# The positions of two arguments of `Popen._execute_child`, all of which are passed by position.
_PREEXEC_POSITION = 2
_ENV_POSITION = 6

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
_variables_of_run = {name: os.environ[name] for name in handover.VARIABLES if name in os.environ}
_execve = os.execve
_stop_watching_imports: Callable[[], None] | None = None


def _start_thread(start: Callable[..., Any], thread: Any) -> Any:
    """Stands in for `Thread.start`. The thread's `run` is replaced only until the thread has begun."""
    has_started = thread.ident is not None
    if get_current_span() is None or not is_propagating() or has_started:
        return start(thread)
    own_run = vars(thread).get("run")
    task = Task(thread.run, Surroundings.now())

    def restore_run() -> None:
        if own_run is None:
            vars(thread).pop("run", None)
        else:
            vars(thread)["run"] = own_run

    @hide_from_warnings
    def run() -> None:
        restore_run()
        try:
            task()
        except BaseException as error:
            drop_own_frames(error)
            raise

    vars(thread)["run"] = run
    try:
        return start(thread)
    except RuntimeError:
        restore_run()
        raise


def _submit(submit: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for each method that hands a function to a pool."""
    if not is_propagating():
        return submit(pool, *args, **kwargs)
    if args:
        args = (Task(args[0], Surroundings.now()), *args[1:])
    elif "func" in kwargs:
        kwargs["func"] = Task(kwargs["func"], Surroundings.now())
    return submit(pool, *args, **kwargs)


class _WorkerStart:
    """Runs `_WORKER_START` in a spawned worker, at the moment when that unpickles it."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._globals = {"variables": variables, "parents_path": list(sys.path)}

    def __reduce__(self) -> tuple[Any, ...]:
        return after_borrowing((exec, (_WORKER_START, self._globals)))


def _prepare_worker(prepare: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stands in for the function that gathers what `multiprocessing` sends to a new worker first."""
    data = prepare(*args, **kwargs)
    span = get_current_span()
    if is_propagating() and (inherited := inheritance(span, imports_our_main=True)):
        data["otel_diag"] = _WorkerStart(_variables_for_child(inherited, parent_variables(span)))
    return data


def _variables_for_child(inherited: Inherited, parent: dict[str, str]) -> dict[str, str]:
    return inherited.as_variables(parent, is_public=tracing.ensure_config().settings.publishes_parent)


def _execute_child(execute: Callable[..., Any], process: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for the part of `Popen` that starts the child, and adds our variables to its environment."""
    arguments = list(args)
    try:
        given = arguments[_ENV_POSITION]
        if is_propagating() and (environment := _child_environment(given)) is not None:
            if given is None and (preexec := arguments[_PREEXEC_POSITION]):
                # That function may change the environment in the child, which one given to Popen would override.
                arguments[_PREEXEC_POSITION] = partial(_set_variables_and_call, environment, preexec)
            else:
                arguments[_ENV_POSITION] = environment
    except Exception:
        log_internal_error("passing the trace on")
    return execute(process, *arguments, **kwargs)


def _set_variables_and_call(environment: dict[str, str], preexec: Callable[[], object]) -> None:
    for name, value in environment.items():
        os.putenv(name, value)
    preexec()


def _real_environment() -> dict[Any, Any]:
    """What a child inherits by default. `os.environ` lacks what `os.putenv` and C libraries have set."""
    try:
        with own_imports:
            import ctypes

        entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
        # The array has no length, and ends with a null pointer.
        pairs = (os.fsdecode(each).partition("=") for each in takewhile(bool, map(entries.__getitem__, count())))
        return {name: value for name, _, value in pairs if name}
    except (ImportError, OSError, ValueError, TypeError):
        reraise_signal_exception()
        return dict(os.environ)


def _child_environment(given: Any) -> dict[Any, Any] | None:
    """The environment that the program gave to Popen, with ours added. None means that it stays as it is."""
    span = get_current_span()
    inherited = inheritance(span, imports_our_main=False)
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
    parent = {} if is_set_for_child("TRACEPARENT") else parent_variables(span)
    added = _variables_for_child(inherited._replace(given=settings), parent)
    if is_set_for_child(VARIABLE):
        del added[VARIABLE]
    elif inherited.supervised:
        added |= _bootstrap_variables(as_text)
    return {name: value for name, value in environment.items() if os.fsdecode(name) not in added} | added


def _bootstrap_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What a Python needs to start tracing below `run`. A launcher may have replaced PYTHONPATH, or added to it."""
    if handover.WATCHER_VARIABLE not in _variables_of_run:
        return {}
    return _variables_of_run | {"PYTHONPATH": path_with_bootstrap(environment.get("PYTHONPATH"))}


def _replace_process(execute: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `os.execv` and `os.execve`, in which the other `os.exec` functions end."""
    try:
        if is_propagating() and not kwargs and (environment := _child_environment(args[2] if args[2:] else None)):
            execute = _execve
            args = (*args[:2], environment)
    except Exception:
        log_internal_error("passing the trace on")
    watcher_link.tell(is_replaced=True)
    try:
        return execute(*args, **kwargs)
    finally:
        watcher_link.tell(is_replaced=False)


class _Hook(NamedTuple):
    """A function of another module, and ours that stands in for it."""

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
    "os": [_Hook(None, name, _replace_process) for name in ("execv", "execve")],
    "subprocess": [_Hook("Popen", "_execute_child", _execute_child)],
    "loky.process_executor": [_Hook("ProcessPoolExecutor", "submit", _submit)],
    "joblib.externals.loky.process_executor": [_Hook("ProcessPoolExecutor", "submit", _submit)],
    "joblib.parallel": [
        _Hook("Parallel", "__call__", engines.call_parallel),
        _Hook("Parallel", "_dispatch", engines.dispatch_batch),
    ],
    "distributed.client": [_Hook("Client", "_send_to_scheduler", engines.send_to_scheduler)],
    "distributed.worker": [_Hook(None, "_run_task", engines.run_dask_task)],
}


def _patch(module: ModuleType) -> None:
    for hook in _HOOKS_BY_MODULE.get(module.__name__, ()):
        owner = getattr(module, hook.class_name, None) if hook.class_name else module
        if hasattr(owner, hook.function_name):  # Another release may lack it, or a module may merely share the name.
            _patches.wrap(owner, hook.function_name, hook.around)


def set_enabled(enabled: bool) -> None:
    """Patches these modules as the program imports them, or undoes that."""
    global _stop_watching_imports
    if enabled and _stop_watching_imports is None:
        _stop_watching_imports = when_imported(_patch, _HOOKS_BY_MODULE)
    elif not enabled and _stop_watching_imports is not None:
        _stop_watching_imports()
        _stop_watching_imports = None
        _patches.undo()
