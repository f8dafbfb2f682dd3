"""Traces a module or class that has no integration."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from .. import _schema as schema
from .._guard import log_warning_once
from .._hooks.patches import Patch, Patches
from .._hooks.wrappers import BeginCall, Function, decorate
from .._record.callsite import Callsite
from .._tracing.api import span_starter
from .._tracing.state import tracing
from .members import Member, Selection, Target, select, title_of

_handles: dict[int, Instrumented] = {}
_PROGRAM = object()


class Instrumented:
    """What `instrument` did: `wrapped` lists the names, and `skipped` says why each other one was left alone."""

    def __init__(self, target: ModuleType | type) -> None:
        self.wrapped: list[str] = []
        self.skipped: dict[str, str] = {}
        self._target = target
        self._users: set[object] = set()  # The program itself, and patterns of OTEL_DIAG_INSTRUMENT.
        self._patches = Patches()
        self._in_force = [True]
        self._wrappers: dict[int, Any] = {}

    def undo(self) -> None:
        """Restores each member. A wrapper that has been imported elsewhere meanwhile stops recording."""
        self._in_force.clear()
        self._patches.undo()
        if _handles.get(id(self._target)) is self:
            del _handles[id(self._target)]

    def __enter__(self) -> Instrumented:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _begin_for(self, function: Function) -> BeginCall:
        begin, in_force = span_starter(Callsite.of(function, schema.KIND_CALL)), self._in_force
        return lambda args, kwargs: begin(args, kwargs) if in_force else None

    def _wrap(self, member: Member) -> Any:
        wrapper = decorate(member.value, self._begin_for, tracing)
        if isinstance(member.owner, ModuleType) and wrapper.__module__ != member.owner.__name__:
            # Re-exported by a package. `pickle` looks where a function says it is, and at home is the unwrapped one.
            wrapper.__module__, wrapper.__qualname__ = member.owner.__name__, member.name
        return wrapper

    def _apply(self, selection: Selection) -> None:
        self.skipped |= {name: why for name, why in selection.skipped.items() if name not in self.wrapped}
        for member in selection.chosen:
            try:
                # An alias gets the same wrapper, so that `a is b` still holds.
                if id(member.value) not in self._wrappers:
                    self._wrappers[id(member.value)] = self._wrap(member)
                self._patches.apply(Patch(member.owner, member.name, self._wrappers[id(member.value)]))
            except Exception as error:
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

    `include` and `exclude` are glob patterns for names such as `parse` and `Graph.add_*`. A pattern that begins with an
    underscore reaches private members too. A second call on the same target adds its selection to the same handle.
    """
    if not isinstance(target, ModuleType | type):
        raise TypeError(f"instrument() takes a module or a class, not a value of type {type(target).__name__}")
    included, excluded = None if include is None else _patterns(include), _patterns(exclude)
    selection = select(target, included, excluded, properties=properties, inherited=inherited)
    for pattern in (*(included or ()), *excluded):
        if not any(fnmatchcase(name, pattern) for name in selection.names):
            log_warning_once(f"instrument({title_of(target)}): the pattern {pattern!r} matches nothing")
    return apply(target, selection, _PROGRAM)


def apply(target: Target, selection: Selection, user: object) -> Instrumented:
    handle = _handles.setdefault(id(target), Instrumented(target))
    handle._users.add(user)
    handle._apply(selection)
    return handle


def withdraw(user: object) -> None:
    """Undoes what nobody but `user` has asked for."""
    for handle in list(_handles.values()):
        handle._users.discard(user)
        if not handle._users:
            handle.undo()


def _patterns(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
