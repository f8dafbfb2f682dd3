"""Looks into objects without running any of their code."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
MISSING: Any = object()

# These use `type`'s own descriptors, so that no code of a metaclass runs.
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
        key = id(cls)
        entries = self._entries
        entry = entries.get(key)
        if entry is None:
            # The weak reference removes the entry when the class dies, before another object can get its id.
            entry = entries[key] = self._compute(cls), weakref.ref(cls, lambda _: entries.pop(key, None))
        return entry[0]


def full_name(cls: type) -> str:
    """`module.QualifiedName`, without the module for a built-in class."""
    try:
        module = _module_of(cls)
    except AttributeError:
        module = None
    if type(module) is str and module != "builtins":
        return f"{module}.{_qualname_of(cls)}"
    return _qualname_of(cls)


def class_member(cls: type, name: str) -> Any:
    """What the class or its nearest base stores under that name, or MISSING. No descriptor is called."""
    for base in mro_of(cls):
        if name in members_of(base):
            return members_of(base)[name]
    return MISSING


def derives_from(cls: type, module: str, name: str) -> bool:
    """Whether `cls` is or extends a class of a library, which is never imported for the purpose."""
    library = sys.modules.get(module)
    base = library and vars(library).get(name)
    return base is not None and any(each is base for each in mro_of(cls))


class _Layout(NamedTuple):
    """Where the instances of a class store their attributes.

    It holds indices into the MRO and not the descriptors themselves, which would keep the class alive in the cache.
    """

    dict_index: int | None  # This is None unless `__dict__` is the interpreter's own descriptor.
    slots: list[tuple[int, str]]  # Each is the index of the class that declares the slot, and the slot's name.


def _find_layout(cls: type) -> _Layout:
    bases = list(enumerate(map(members_of, mro_of(cls))))
    dict_index = None
    for index, members in bases:
        if "__dict__" in members:
            if type(members["__dict__"]) in (GetSetDescriptorType, MemberDescriptorType):
                dict_index = index
            break
    slots = [
        (index, name)
        for index, members in reversed(bases)
        if "__slots__" in members
        for name, member in members.items()
        if type(member) is MemberDescriptorType
    ]
    return _Layout(dict_index, slots)


_layouts = IdentityCache(_find_layout)


def instance_dict(value: object) -> dict[Any, Any]:
    """The object's `__dict__`, or an empty dictionary if it has none that can be read safely."""
    index = _layouts.get(type(value)).dict_index
    if index is None:
        return {}
    descriptor = members_of(mro_of(type(value))[index])["__dict__"]
    found: Any = descriptor.__get__(value)
    return found if issubclass(type(found), dict) else {}


def fields_of(value: object) -> Iterator[tuple[str, Any]]:
    """The attributes that an object stores, in its slots and its dictionary."""
    for index, name in _layouts.get(type(value)).slots:
        slot = members_of(mro_of(type(value))[index]).get(name)
        try:
            if type(slot) is MemberDescriptorType:
                yield name, slot.__get__(value)
        except AttributeError:
            continue  # The slot is empty.
    for name, item in dict.items(instance_dict(value)):
        if type(name) is str:
            yield name, item
