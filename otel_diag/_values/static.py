"""Looks into objects without running any of their code."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Generic, TypeVar

T = TypeVar("T")
MISSING: Any = object()

# Through `type`'s own descriptors, so that no metaclass has a say.
mro_of: Callable[[type], tuple[type, ...]] = type.__dict__["__mro__"].__get__
members_of: Callable[[type], Mapping[str, Any]] = type.__dict__["__dict__"].__get__
name_of: Callable[[type], str] = type.__dict__["__name__"].__get__
_qualname_of: Callable[[type], str] = type.__dict__["__qualname__"].__get__
_module_of: Callable[[type], object] = type.__dict__["__module__"].__get__


class IdentityCache(Generic[T]):
    """A cache by class, or by code object, that neither hashes its key nor keeps it alive."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._entries: dict[int, tuple[T, object]] = {}

    def get(self, cls: type | CodeType) -> T:
        key, entries = id(cls), self._entries
        entry = entries.get(key)
        if entry is None:
            entry = entries[key] = self._compute(cls), weakref.ref(cls, lambda _: entries.pop(key, None))
        return entry[0]


def full_name(cls: type) -> str:
    try:
        module = _module_of(cls)
    except AttributeError:
        module = None
    return f"{module}.{_qualname_of(cls)}" if type(module) is str and module != "builtins" else _qualname_of(cls)


def class_member(cls: type, name: str) -> Any:
    for base in mro_of(cls):
        if name in members_of(base):
            return members_of(base)[name]
    return MISSING


def derives_from(cls: type, module: str, name: str) -> bool:
    """Whether `cls` is or extends a class of a library, which is never imported for the purpose."""
    library = sys.modules.get(module)
    base = library and vars(library).get(name)
    return base is not None and any(each is base for each in mro_of(cls))


def _layout(cls: type) -> tuple[int | None, list[tuple[int, str]]]:
    """Where in the MRO the dictionary and each slot are declared. The descriptors would keep the class alive."""
    bases = list(enumerate(map(members_of, mro_of(cls))))
    first = next((at for at, members in bases if "__dict__" in members), None)
    stored = first is not None and type(bases[first][1]["__dict__"]) in (GetSetDescriptorType, MemberDescriptorType)
    slots = [
        (at, name)
        for at, members in reversed(bases)
        if "__slots__" in members
        for name, member in members.items()
        if type(member) is MemberDescriptorType
    ]
    return first if stored else None, slots


_layouts = IdentityCache(_layout)


def instance_dict(value: object) -> dict[Any, Any]:
    at = _layouts.get(type(value))[0]
    found: Any = None if at is None else members_of(mro_of(type(value))[at])["__dict__"].__get__(value)
    return found if issubclass(type(found), dict) else {}


def fields_of(value: object) -> Iterator[tuple[str, Any]]:
    """The attributes that an object stores, in its slots and its dictionary."""
    for at, name in _layouts.get(type(value))[1]:
        slot = members_of(mro_of(type(value))[at]).get(name)
        try:
            if type(slot) is MemberDescriptorType:
                yield name, slot.__get__(value)
        except AttributeError:
            continue
    for name, item in dict.items(instance_dict(value)):
        if type(name) is str:
            yield name, item
