"""Traces a module or class that has no integration."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from ... import _schema as schema
from ..._base.guard import log_warning_once, reraise_signal_exception
from ..._hooks.patches import Patch, Patches
from ..._hooks.wrappers import BeginCall, Function, decorate
from ..._record.callsite import Callsite
from ..._tracing.api import SpanStarter
from ..._tracing.state import tracing
from .members import Member, Selection, Target, select, title_of

# The handle of each instrumented module or class, by the target's `id()`.
_handles: dict[int, Instrumented] = {}

# A target stays instrumented while it has a requester. That is a pattern of OTEL_DIAG_INSTRUMENT, or this object,
# which stands for the program's own calls of `instrument`.
_PROGRAM = object()


class Instrumented:
    """What `instrument` did: `wrapped` lists the names, and `skipped` says why each other one was left alone."""

    def __init__(self, target: ModuleType | type) -> None:
        self.wrapped: list[str] = []
        self.skipped: dict[str, str] = {}
        self._target = target
        self._requesters: set[object] = set()
        self._patches = Patches()
        # `undo` empties this list. The wrappers share it as a flag, and so need no reference to the handle.
        self._is_active = [True]
        # An alias gets the same wrapper as its original, so that `a is b` still holds. The key is the value's `id()`.
        self._wrappers: dict[int, Any] = {}

    def undo(self) -> None:
        """Restores each member. A wrapper that has been imported elsewhere meanwhile stops recording."""
        self._is_active.clear()
        self._patches.undo()
        if _handles.get(id(self._target)) is self:
            del _handles[id(self._target)]

    def __enter__(self) -> Instrumented:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _begin_for(self, function: Function) -> BeginCall:
        begin = SpanStarter(Callsite.of(function, schema.KIND_CALL)).begin
        is_active = self._is_active
        return lambda args, kwargs: begin(args, kwargs) if is_active else None

    def _wrap(self, member: Member) -> Any:
        wrapper = decorate(member.value, self._begin_for, tracing)
        if isinstance(member.owner, ModuleType) and wrapper.__module__ != member.owner.__name__:
            # The package only re-exports this function, and the module that defines it keeps the unwrapped one.
            # `pickle` would find that one and refuse the wrapper, so the wrapper must name its own place.
            wrapper.__module__ = member.owner.__name__
            wrapper.__qualname__ = member.name
        return wrapper

    def _apply(self, selection: Selection) -> None:
        self.skipped |= {name: why for name, why in selection.skipped.items() if name not in self.wrapped}
        for member in selection.chosen:
            try:
                if id(member.value) not in self._wrappers:
                    self._wrappers[id(member.value)] = self._wrap(member)
                self._patches.apply(Patch(member.owner, member.name, self._wrappers[id(member.value)]))
            except Exception as error:
                reraise_signal_exception()
                self.skipped[member.path] = f"it cannot be replaced: {error}"
            else:
                self.wrapped.append(member.path)
                self.skipped.pop(member.path, None)


def instrument(
    target: ModuleType | type,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] = (),
    *,
    properties: bool = False,
    inherited: bool = False,
) -> Instrumented:
    """Traces the public functions and methods that a module or class defines itself, and those of a module's classes.

    `include` and `exclude` are glob patterns for names such as `parse` and `Graph.add_*`. A pattern that begins with
    an underscore reaches private members too, and one that matches nothing gives a warning. An alias is wrapped
    once.

    It returns a handle, which is also a `with` block. `wrapped` lists the names, `skipped` says why each other
    member was left out, and `undo()` restores them all. A second call on the same target adds to the same handle.

    The wrapper is a different object from the function, which shows in three ways:

    - A reference that was taken earlier, as by `from tool import parse`, keeps the unwrapped function. Its calls are
      not recorded, `is` tells it from the wrapper, and `pickle` refuses it.
    - `__defaults__`, `__code__` and attributes that are set later are the wrapper's own. A function that a package
      re-exports has the package as its `__module__`. `inspect.signature` is unchanged.
    - `inherited=True` puts the wrappers on the class itself, so they come before the overrides of a sibling base
      class.
    """
    if not isinstance(target, ModuleType | type):
        raise TypeError(f"instrument() takes a module or a class, not a value of type {type(target).__name__}")
    included = None if include is None else _as_list(include)
    excluded = _as_list(exclude)
    selection = select(target, included, excluded, properties=properties, inherited=inherited)
    for pattern in (*(included or ()), *excluded):
        if not any(fnmatchcase(name, pattern) for name in selection.names):
            log_warning_once(f"instrument({title_of(target)}): the pattern {pattern!r} matches nothing")
    return apply(target, selection, _PROGRAM)


def apply(target: Target, selection: Selection, requester: object) -> Instrumented:
    """Wraps the chosen members on behalf of `requester`, and returns the target's one handle."""
    handle = _handles.setdefault(id(target), Instrumented(target))
    handle._requesters.add(requester)
    handle._apply(selection)
    return handle


def withdraw(requester: object) -> None:
    """Restores each target that nobody but `requester` has asked for."""
    for handle in list(_handles.values()):
        handle._requesters.discard(requester)
        if not handle._requesters:
            handle.undo()


def _as_list(patterns: str | Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)
