"""The one walk over a module's or class's members, from which both wrapping and stubs are made."""

from __future__ import annotations
import __future__

import enum
import functools
import types
import typing
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .._hooks.wrappers import is_wrapper
from .._values.static import members_of, mro_of

Target = types.ModuleType | type
# The interpreter, or our own recording, calls these in ways that a wrapper would break.
_NEVER = frozenset(
    (
        "__new__",
        "__getattribute__",
        "__getattr__",
        "__setattr__",
        "__delattr__",
        "__del__",
        "__hash__",
        "__init_subclass__",
        "__class_getitem__",
    )
)
_COMPILED = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)


class Kind(enum.Enum):
    FUNCTION = enum.auto()
    STATIC = enum.auto()
    CLASS_METHOD = enum.auto()
    PROPERTY = enum.auto()
    COMPILED = enum.auto()
    CLASS = enum.auto()
    MODULE = enum.auto()
    VALUE = enum.auto()


class Member(NamedTuple):
    owner: Target
    name: str
    path: str  # From the target: `name` or `Class.name`.
    value: Any
    kind: Kind
    inherited: bool

    @property
    def function(self) -> Any:
        """What lies inside a static method, a class method or a property."""
        if self.kind in (Kind.STATIC, Kind.CLASS_METHOD):
            return self.value.__func__
        if self.kind is Kind.PROPERTY:
            return (
                self.value.func
                if isinstance(self.value, functools.cached_property)
                else getattr(self.value, "fget", None)
            )
        return self.value

    @property
    def is_imported(self) -> bool:
        """Defined in another package or module. A package's own submodules count as itself: it may re-export them."""
        if not isinstance(self.owner, types.ModuleType):
            return False  # A function attached to a class is that class's method, wherever it was written.
        if self.kind is Kind.VALUE:
            return any(vars(module).get(self.name, module) is self.value for module in (typing, __future__))
        home = self.value.__name__ if self.kind is Kind.MODULE else getattr(self.value, "__module__", None)
        return self.kind is Kind.MODULE or not f"{home}.".startswith(f"{self.owner.__name__}.")


def title_of(target: Target) -> str:
    return target.__name__ if isinstance(target, types.ModuleType) else f"{target.__module__}:{target.__qualname__}"


def _kind_of(value: object) -> Kind:
    cls = type(value)  # `isinstance` would ask a lazy proxy for its class.
    for kind, classes in (
        (Kind.FUNCTION, (types.FunctionType, functools._lru_cache_wrapper)),
        (Kind.STATIC, staticmethod),
        (Kind.CLASS_METHOD, classmethod),
        (Kind.PROPERTY, (property, functools.cached_property, types.GetSetDescriptorType)),
        (Kind.COMPILED, _COMPILED),
        (Kind.MODULE, types.ModuleType),
    ):
        if issubclass(cls, classes):
            return kind
    if issubclass(cls, type):
        return Kind.CLASS
    return (
        Kind.COMPILED
        if cls.__name__ in ("instancemethod", "cython_function_or_method", "nb_method", "nb_func")
        else Kind.VALUE
    )


def members(target: Target, prefix: str = "") -> Iterator[Member]:
    layers = [members_of(base) for base in mro_of(target)[:-1]] if isinstance(target, type) else [vars(target)]
    seen = set()
    for depth, layer in enumerate(layers):
        for name, value in list(layer.items()):
            if name not in seen and isinstance(name, str):
                seen.add(name)
                yield Member(target, name, prefix + name, value, _kind_of(value), depth > 0)


class Selection(NamedTuple):
    chosen: list[Member]
    skipped: dict[str, str]
    names: set[str]  # All that a pattern could have matched.


def select(
    target: Target, include: list[str] | None, exclude: list[str], *, properties: bool = False, inherited: bool = False
) -> Selection:
    selection, walked = Selection([], {}, set()), {id(target)}
    pending = list(members(target))
    for member in pending:
        parts = member.path.split(".")
        spellings = {member.path, member.name, parts[0]}
        selection.names.update(spellings)
        matching = [pattern for pattern in include or () if any(fnmatchcase(each, pattern) for each in spellings)]
        asked = any(
            fnmatchcase(member.name, last) and last.startswith("_") for last in (p.rpartition(".")[2] for p in matching)
        )
        if member.kind is Kind.CLASS and member.owner is target and isinstance(target, types.ModuleType):
            if member.is_imported or member.name.startswith("_"):
                selection.skipped[member.path] = "imported" if member.is_imported else "private"
            elif id(member.value) not in walked:
                walked.add(id(member.value))
                pending += members(member.value, f"{member.path}.")
        elif member.kind not in (Kind.CLASS, Kind.MODULE, Kind.VALUE) or (
            member.kind is Kind.VALUE and callable(member.value)
        ):
            left_out = (include is not None and not matching) or any(
                fnmatchcase(each, p) for each in spellings for p in exclude
            )
            reason = _objection(member, asked, properties, inherited) or ("left out by a pattern" if left_out else None)
            if reason:
                selection.skipped[member.path] = reason
            else:
                selection.chosen.append(member)
    return selection


def _objection(member: Member, asked_for_private: bool, properties: bool, inherited: bool) -> str | None:
    objections = (
        (member.name.startswith("_") and not asked_for_private, "private"),
        (member.name in _NEVER, "unsafe to wrap"),
        (member.is_imported, "imported"),
        (member.inherited and not inherited, "inherited"),
        (member.kind is Kind.PROPERTY and not properties, "a property"),
        (_kind_of(member.function) is not Kind.FUNCTION, "not a Python function"),
        (_is_traced(member.function), "traced already"),
    )
    return next((reason for applies, reason in objections if applies), None)


def _is_traced(function: Any) -> bool:
    for _ in range(20):
        if is_wrapper(function) or _kind_of(function) is not Kind.FUNCTION:
            break
        function = getattr(function, "__wrapped__", None)
    return is_wrapper(function)
