"""Lists the members of a module or class, and chooses those to wrap. Stubs are written from the same list."""

from __future__ import annotations
import __future__

import enum
import functools
import types
import typing
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..._hooks.wrappers import is_wrapper
from ..._values.static import members_of, mro_of

Target = types.ModuleType | type

# The interpreter, or our own recording, calls these in ways that a wrapper would break.
_UNSAFE_TO_WRAP = frozenset(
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

_COMPILED_TYPES = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
# pybind11, Cython and nanobind have function types that cannot be imported, so those are recognised by name.
_COMPILED_TYPE_NAMES = ("instancemethod", "cython_function_or_method", "nb_method", "nb_func")

# A chain of `__wrapped__` attributes may be a circle, so it is followed only this far.
_MAX_DECORATORS = 20


class MemberKind(enum.Enum):
    """What a member is, as far as wrapping it and declaring it in a stub are concerned."""

    FUNCTION = enum.auto()
    STATIC_METHOD = enum.auto()
    CLASS_METHOD = enum.auto()
    PROPERTY = enum.auto()
    COMPILED = enum.auto()  # A function or method of an extension module.
    CLASS = enum.auto()
    MODULE = enum.auto()
    VALUE = enum.auto()  # Anything else.


_TYPES_BY_KIND: dict[MemberKind, tuple[type, ...]] = {
    MemberKind.FUNCTION: (types.FunctionType, functools._lru_cache_wrapper),
    MemberKind.STATIC_METHOD: (staticmethod,),
    MemberKind.CLASS_METHOD: (classmethod,),
    MemberKind.PROPERTY: (property, functools.cached_property, types.GetSetDescriptorType),
    MemberKind.COMPILED: _COMPILED_TYPES,
    MemberKind.MODULE: (types.ModuleType,),
    MemberKind.CLASS: (type,),
}


class Member(NamedTuple):
    """One attribute of a module or class, as it is stored there. No descriptor has been run to get it."""

    owner: Target
    name: str
    path: str  # The way to it from the target, which is `name` or `Class.name`.
    value: Any
    kind: MemberKind
    is_inherited: bool

    @property
    def function(self) -> Any:
        """The function inside a static method, a class method or a property. For other members, the value itself."""
        if self.kind in (MemberKind.STATIC_METHOD, MemberKind.CLASS_METHOD):
            return self.value.__func__
        if self.kind is not MemberKind.PROPERTY:
            return self.value
        if isinstance(self.value, functools.cached_property):
            return self.value.func
        return getattr(self.value, "fget", None)

    @property
    def is_imported(self) -> bool:
        """Whether it was defined elsewhere. What a package re-exports from its own submodules counts as its own."""
        if not isinstance(self.owner, types.ModuleType):
            return False  # A function attached to a class is that class's method, wherever it was written.
        if self.kind is MemberKind.MODULE:
            return True
        if self.kind is MemberKind.VALUE:
            # A value does not say where it was defined, so only the two usual sources are checked.
            namespaces = (vars(typing), vars(__future__))
            return any(self.name in each and each[self.name] is self.value for each in namespaces)
        defining_module = getattr(self.value, "__module__", None)
        return not f"{defining_module}.".startswith(f"{self.owner.__name__}.")

    @property
    def names_to_match(self) -> set[str]:
        """The names by which a pattern can select it: its path, its own name and the name of its class."""
        return {self.path, self.name, self.path.partition(".")[0]}

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in self.names_to_match)


def title_of(target: Target) -> str:
    """The target's name for messages, as `module` or `module:Class`."""
    return target.__name__ if isinstance(target, types.ModuleType) else f"{target.__module__}:{target.__qualname__}"


def _kind_of(value: object) -> MemberKind:
    cls = type(value)  # `isinstance` would ask a lazy proxy for its class, and so make it load.
    for kind, classes in _TYPES_BY_KIND.items():
        if issubclass(cls, classes):
            return kind
    return MemberKind.COMPILED if cls.__name__ in _COMPILED_TYPE_NAMES else MemberKind.VALUE


def members(target: Target, path_prefix: str = "") -> Iterator[Member]:
    """The target's own members, followed by those that a class inherits from any base but `object`."""
    namespaces = [members_of(cls) for cls in mro_of(target)[:-1]] if isinstance(target, type) else [vars(target)]
    seen = set()
    for depth, namespace in enumerate(namespaces):
        for name, value in list(namespace.items()):
            if name not in seen and isinstance(name, str):
                seen.add(name)
                yield Member(target, name, path_prefix + name, value, _kind_of(value), is_inherited=depth > 0)


class Selection(NamedTuple):
    """Which of a target's members are to be wrapped, and why the others are not."""

    chosen: list[Member]
    skipped: dict[str, str]  # The reason for each, by the member's path.
    names: set[str]  # Every name that a pattern could have matched.


def select(
    target: Target, include: list[str] | None, exclude: list[str], *, properties: bool = False, inherited: bool = False
) -> Selection:
    """Chooses among the members of a class, or of a module and its classes. The options are those of `instrument`."""
    selection = Selection(chosen=[], skipped={}, names=set())
    visited_classes = set()
    queue = list(members(target))
    for member in queue:
        selection.names.update(member.names_to_match)
        if member.kind is MemberKind.CLASS and isinstance(member.owner, types.ModuleType):
            if member.is_imported:
                selection.skipped[member.path] = "imported"
            elif member.name.startswith("_"):
                selection.skipped[member.path] = "private"
            elif id(member.value) not in visited_classes:
                visited_classes.add(id(member.value))
                queue += members(member.value, f"{member.path}.")
        elif _is_like_a_function(member):
            reason = _reason_to_skip(member, include, exclude, properties=properties, inherited=inherited)
            if reason:
                selection.skipped[member.path] = reason
            else:
                selection.chosen.append(member)
    return selection


def _is_like_a_function(member: Member) -> bool:
    """Whether a user might expect the member to be wrapped, and should be told why if it is not."""
    if member.kind is MemberKind.VALUE:
        return callable(member.value)
    return member.kind not in (MemberKind.CLASS, MemberKind.MODULE)


def _reason_to_skip(
    member: Member, include: list[str] | None, exclude: list[str], *, properties: bool, inherited: bool
) -> str | None:
    matching_includes = [pattern for pattern in include or () if member.matches(pattern)]
    if member.name.startswith("_") and not any(_asks_for_private(each, member.name) for each in matching_includes):
        return "private"
    if member.name in _UNSAFE_TO_WRAP:
        return "unsafe to wrap"
    if member.is_imported:
        return "imported"
    if member.is_inherited and not inherited:
        return "inherited"
    if member.kind is MemberKind.PROPERTY and not properties:
        return "a property"
    if _kind_of(member.function) is not MemberKind.FUNCTION:
        return "not a Python function"
    if _is_traced(member.function):
        return "traced already"
    is_included = include is None or bool(matching_includes)
    if not is_included or any(member.matches(pattern) for pattern in exclude):
        return "left out by a pattern"
    return None


def _asks_for_private(pattern: str, name: str) -> bool:
    """A pattern reaches a private name only if its last part spells out the underscore, as `Graph._add*` does."""
    last_part = pattern.rpartition(".")[2]
    return last_part.startswith("_") and fnmatchcase(name, last_part)


def _is_traced(function: Any) -> bool:
    """Whether the function is one of our wrappers, or has one below its other decorators."""
    for _ in range(_MAX_DECORATORS):
        if is_wrapper(function) or _kind_of(function) is not MemberKind.FUNCTION:
            break
        function = getattr(function, "__wrapped__", None)
    return is_wrapper(function)
