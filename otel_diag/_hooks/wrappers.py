"""Wraps a callable in one of the same kind, which reports how each call begins and ends.

cloudpickle sends a wrapper of `__main__` by value, with all that its code names. So each such thing must be a module, a
function or class that can be imported, or an object that pickles.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, Protocol

from .._base.hidden_frames import hide_from_warnings
from .._base.own_imports import own_imports
from .compilers import compiling, loaded
from .signatures import signature_of

Function = Callable[..., Any]
CallArguments = tuple[tuple[Any, ...], dict[str, Any]]


class RecordedCall(Protocol):
    """Hears how one call ends, and when a generator pauses and goes on. None of these methods raises."""

    def returned(self, result: Any) -> None: ...
    def raised(self, error: BaseException) -> None: ...
    def suspend(self) -> None: ...
    def resume(self, arguments: CallArguments) -> None: ...


# Takes the arguments of a call that is about to begin. It gives None if that call is not recorded.
BeginCall = Callable[[tuple[Any, ...], dict[str, Any]], RecordedCall | None]


class Switch(Protocol):
    """Tells a wrapper that it can skip `begin`, as long as the application has set no TracerProvider."""

    is_off: bool


ALWAYS_ON: Switch = types.SimpleNamespace(is_off=False)

_wrapper_numbers = itertools.count()
_OTEL = "opentelemetry.trace"
_FILE = sys._getframe().f_code.co_filename


def decorate(target: Any, begin_for: Callable[[Function], BeginCall], switch: Switch) -> Any:
    """Wraps a function, or the functions inside a descriptor. `begin_for` is asked once for each function."""

    def decorate_inner(inner: Any) -> Any:
        return decorate(inner, begin_for, switch)

    if isinstance(target, staticmethod | classmethod):
        return type(target)(decorate_inner(target.__func__))
    if isinstance(target, property):
        for accessor, replace in ((target.fget, "getter"), (target.fset, "setter"), (target.fdel, "deleter")):
            if accessor is not None:
                target = getattr(target, replace)(decorate_inner(accessor))
        return target
    if isinstance(target, functools.cached_property):
        copy = type(target)(decorate_inner(target.func))
        copy.attrname = target.attrname
        return copy
    if not callable(target):
        raise TypeError(f"cannot trace an object of type {type(target).__name__}: it is not callable")
    if make_manager := _context_manager_decorator_of(target):
        # Calling such a function only makes the manager. The work is in the generator, which lasts for the block.
        generator = decorate_inner(target.__wrapped__)
        manager = functools.update_wrapper(make_manager(generator), target)
        manager.__wrapped__ = generator
        return manager
    return _wrap(target, begin_for(target), switch)


def _context_manager_decorator_of(function: object) -> Callable[[Any], Any] | None:
    """`contextmanager` or `asynccontextmanager`, if that made this function."""
    if type(function) is types.FunctionType and hasattr(function, "__wrapped__"):
        for decorator in (contextlib.contextmanager, contextlib.asynccontextmanager):
            if any(each is function.__code__ for each in decorator.__code__.co_consts):
                return decorator
    return None


def is_wrapper(function: object) -> bool:
    return type(function) is types.FunctionType and function.__code__.co_filename.startswith(_FILE)


def _wrap(function: Function, begin: BeginCall, switch: Switch) -> Function:
    with own_imports:
        import inspect

    if inspect.isasyncgenfunction(function):
        wrapper = _async_generator(function, begin)
    elif inspect.iscoroutinefunction(function):
        wrapper = _coroutine(function, begin)
    elif inspect.isgeneratorfunction(function):
        wrapper = _generator(function, begin)
        if getattr(getattr(function, "__code__", None), "co_flags", 0) & inspect.CO_ITERABLE_COROUTINE:
            wrapper = types.coroutine(wrapper)
    else:
        wrapper = _plain(function, begin, switch)
    # Compilers cache by code object: if all wrappers shared one, the ninth function would hit the recompile limit.
    code = hide_from_warnings(wrapper).__code__
    wrapper.__code__ = code.replace(co_consts=(*code.co_consts, f"wrapper {next(_wrapper_numbers)}"))
    functools.update_wrapper(wrapper, function, updated=() if isinstance(function, type) else ("__dict__",))
    for name in ("cache_info", "cache_clear"):
        if hasattr(type(function), name):
            setattr(wrapper, name, getattr(function, name))
    if (signature := signature_of(function)) is not None:
        # `inspect.getfullargspec` does not follow `__wrapped__`, so the signature is stated.
        wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper


def _plain(function: Function, begin: BeginCall, switch: Switch) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        if (loaded.torch is not None or loaded.paddle is not None) and compiling():
            return function(*args, **kwargs)
        # `begin` checks this too, but calling it would double what a wrapper costs while tracing is off.
        if switch.is_off and (
            _OTEL not in sys.modules or getattr(sys.modules[_OTEL], "_TRACER_PROVIDER", None) is None
        ):
            return function(*args, **kwargs)
        call = begin(args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            try:
                call.raised(error)
            except RecursionError:
                pass  # The program must get its own exception, not ours with that one as its context.
            raise
        call.returned(result)
        return result

    return traced


def _coroutine(function: Function, begin: BeginCall) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        call = None if compiling() else begin(args, kwargs)
        if call is None:
            return await function(*args, **kwargs)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            call.raised(error)
            raise
        call.returned(result)
        return result

    return traced


def _generator(function: Function, begin: BeginCall) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if compiling():
            return (yield from function(*args, **kwargs))
        # Even an unrecorded call takes the loop below. With `yield from`, the function could not refuse to close.
        call = begin(args, kwargs) or _Unrecorded()
        try:
            inner = function(*args, **kwargs)
            # Values pass through a list, so that this frame keeps none of them alive while it is suspended.
            passing = [None]
            advance = inner.send
            while True:
                try:
                    passing.append(advance(passing.pop()))
                except StopIteration as stop:
                    result = stop.value
                    break
                call.suspend()
                try:
                    passing.append((yield passing.pop()))
                    advance = inner.send
                except BaseException as thrown:
                    passing.append(thrown)  # type: ignore[arg-type]
                    advance = inner.throw
                call.resume((args, kwargs))
        except BaseException as error:
            call.raised(error)
            raise
        call.returned(result)
        return result

    return traced


class _Unrecorded:
    """Stands in for a `RecordedCall` where a generator's call is not recorded."""

    def returned(self, result: Any) -> None: ...
    def raised(self, error: BaseException) -> None: ...
    def suspend(self) -> None: ...
    def resume(self, arguments: CallArguments) -> None: ...


def _async_generator(function: Function, begin: BeginCall) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = (None if compiling() else begin(args, kwargs)) or _Unrecorded()
        try:
            inner = function(*args, **kwargs)
            step = _first_step(inner)
            passing = []
            while True:
                try:
                    passing.append(await step)
                except StopAsyncIteration:
                    break
                finally:
                    del step
                call.suspend()
                try:
                    step = inner.asend((yield passing.pop()))
                except BaseException as thrown:
                    step = inner.athrow(thrown)
                call.resume((args, kwargs))
        except BaseException as error:
            call.raised(error)
            raise
        call.returned(None)

    return traced


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Starts the generator unseen by the event loop, which would otherwise close it while its wrapper does too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
