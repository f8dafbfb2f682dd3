"""Wraps each kind of callable in one of the same kind."""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, Protocol

from .callsite import signature_of
from .compilers import compiling, loaded
from .runtime import runtime

Function = Callable[..., Any]


class Call(Protocol):
    """One call being recorded. None of these methods raises."""

    def returned(self, result: Any) -> None: ...
    def raised(self, error: BaseException) -> None: ...
    def suspend(self) -> None: ...
    def resume(self) -> None: ...


# Gives None for a call that is not recorded.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]

_serial = itertools.count()
_modules, _OTEL = sys.modules, "opentelemetry.trace"
_NEVER_DORMANT = types.SimpleNamespace(dormant=False)


def decorate(target: Any, begin_for: Callable[[Function], Begin], *, also_when_off: bool = False) -> Any:
    """Wraps a function, or the functions inside a descriptor."""

    def again(inner: Any) -> Any:
        return decorate(inner, begin_for, also_when_off=also_when_off)

    if isinstance(target, staticmethod | classmethod):
        return type(target)(again(target.__func__))
    if isinstance(target, property):
        for accessor, replace in ((target.fget, "getter"), (target.fset, "setter"), (target.fdel, "deleter")):
            if accessor is not None:
                target = getattr(target, replace)(again(accessor))
        return target
    if isinstance(target, functools.cached_property):
        copy = type(target)(again(target.func))
        copy.attrname = target.attrname
        return copy
    if not callable(target):
        raise TypeError(f"cannot trace an object of type {type(target).__name__}: it is not callable")
    return _wrap(target, begin_for(target), also_when_off)


def is_wrapper(function: object) -> bool:
    return type(function) is types.FunctionType and function.__code__.co_filename == _plain.__code__.co_filename


def _wrap(function: Function, begin: Begin, also_when_off: bool) -> Function:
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
        wrapper = _plain(function, begin, _NEVER_DORMANT if also_when_off else runtime)
    # Compilers cache by code object: if all wrappers shared one, the ninth function would hit the recompile limit.
    code = wrapper.__code__
    wrapper.__code__ = code.replace(co_consts=(*code.co_consts, f"wrapper {next(_serial)}"))
    functools.update_wrapper(wrapper, function, updated=() if isinstance(function, type) else ("__dict__",))
    for name in ("cache_info", "cache_clear"):
        if hasattr(type(function), name):
            setattr(wrapper, name, getattr(function, name))
    if (signature := signature_of(function)) is not None:
        wrapper.__signature__ = signature  # type: ignore[attr-defined]  # `getfullargspec` ignores `__wrapped__`.
    return wrapper


def _plain(function: Function, begin: Begin, state: Any) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        if (loaded.torch is not None or loaded.paddle is not None) and compiling():
            return function(*args, **kwargs)
        # `begin` would find the same, but one more call would be half of all that tracing costs while it is off.
        if state.dormant and (_OTEL not in _modules or getattr(_modules[_OTEL], "_TRACER_PROVIDER", None) is None):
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
                pass  # The program must get its own, not one of ours chained to it.
            raise
        call.returned(result)
        return result

    return traced


def _coroutine(function: Function, begin: Begin) -> Function:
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


def _generator(function: Function, begin: Begin) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if compiling():
            return (yield from function(*args, **kwargs))
        call = begin(args, kwargs) or _Unrecorded()  # `yield from` would not let the function refuse to close.
        try:
            inner = function(*args, **kwargs)
            # Values pass through a list, so that this frame keeps none of them alive while it is suspended.
            advance, passing = inner.send, [None]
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
                call.resume()
        except BaseException as error:
            call.raised(error)
            raise
        call.returned(result)
        return result

    return traced


class _Unrecorded:
    def returned(self, result: Any) -> None: ...
    def raised(self, error: BaseException) -> None: ...
    def suspend(self) -> None: ...
    def resume(self) -> None: ...


def _async_generator(function: Function, begin: Begin) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = (None if compiling() else begin(args, kwargs)) or _Unrecorded()
        try:
            inner = function(*args, **kwargs)
            step, passing = _first_step(inner), []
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
                call.resume()
        except BaseException as error:
            call.raised(error)
            raise
        call.returned(None)

    return traced


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Hides the generator from the event loop, which would close it at the same time as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
