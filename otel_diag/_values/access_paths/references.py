"""The objects that one object refers to, each with the expression that a user would write to get it.

A reference is listed only if evaluating it is certain to give that object: one behind a property, or behind the
program's own `__getitem__` or `__getattribute__`, is left out.
"""

from __future__ import annotations

import keyword
import math
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..static import MISSING, IdentityCache, class_member, derives_from, fields_of, instance_dict, members_of, mro_of
from ..tensors import describer_for

# Instances of these types refer to nothing. We compare ids, since hashing a class may run code of its metaclass.
ATOM_TYPE_IDS = frozenset(map(id, (int, float, bool, str, bytes, types.NoneType)))

# A dictionary key is written out in a path only within these limits.
_MAX_KEY_DEPTH = 3
_MAX_KEY_ITEMS = 8
_MAX_KEY_LENGTH = 256
_MAX_KEY_BITS = 256

# A step and the object that it gives. A step is a template around the holder's expression, such as "{}.weight".
Reference = tuple[str, Any]


class _Framework(NamedTuple):
    """A library whose modules keep parameters, buffers and submodules in dictionaries, which we call registries."""

    library: str
    base: str  # The base class of its modules.
    children: str  # The registry of submodules. The other two have the same names in every framework.


_FRAMEWORKS = (_Framework("torch.nn", "Module", "_modules"), _Framework("paddle.nn", "Layer", "_sub_layers"))


class _Access(NamedTuple):
    """How a class answers `x.name` and `x[key]`."""

    has_plain_attributes: bool  # No `__getattribute__` written in Python is in the way.
    container: Any = None  # The built-in container whose `__getitem__` it uses.
    registries: tuple[str, ...] = ()  # The registry of submodules is the last.
    getitem_class: str = ""  # The framework's class that supplies `__getitem__`.
    has_framework_getattr: bool = False


def references_from(value: Any) -> Iterator[Reference]:
    """What `value` refers to. Classes and tensors are not looked into."""
    cls = type(value)
    if id(cls) in ATOM_TYPE_IDS or issubclass(cls, type) or describer_for(cls):
        return
    if cls is types.MethodType:
        yield "{}.__self__", value.__self__
        yield "{}.__func__", value.__func__
        return
    if cls is types.FunctionType:
        yield from _function_references(value)
    access = _access_of(cls)
    if access.container is dict:
        for key, item in dict.items(value):
            if _is_literal(key):
                yield f"{{}}[{key!r}]", item
    elif access.container:
        for index, item in enumerate(access.container.__iter__(value)):
            yield f"{{}}[{index}]", item
    if access.has_plain_attributes:
        for name, item in fields_of(value):
            if name not in access.registries and _reads_back(value, name, item):
                yield _attribute_step(name), item
        for registry in access.registries:
            yield from _registry_references(value, access, registry)


def _find_access(cls: type) -> _Access:
    getitem = class_member(cls, "__getitem__")
    containers = (each for each in (dict, list, tuple, deque) if issubclass(cls, each))
    access = _Access(
        has_plain_attributes=type(class_member(cls, "__getattribute__")) is types.WrapperDescriptorType,
        container=next((each for each in containers if getitem is members_of(each)["__getitem__"]), None),
    )
    for framework in _FRAMEWORKS:
        if derives_from(cls, framework.library, framework.base):
            return access._replace(
                registries=("_parameters", "_buffers", framework.children),
                getitem_class=_supplying_class(cls, "__getitem__", framework.library),
                has_framework_getattr=_supplying_class(cls, "__getattr__", framework.library) == framework.base,
            )
    return access


_access_of = IdentityCache(_find_access).get


def _supplying_class(cls: type, method: str, library: str) -> str:
    """The name of the library's class from which `cls` gets a method; empty if it comes from elsewhere."""
    owner = next((base for base in mro_of(cls) if method in members_of(base)), MISSING)
    return next((name for name, member in vars(sys.modules[library]).items() if member is owner), "")


def _reads_back(value: object, name: str, item: object) -> bool:
    """Whether `value.name` gives the stored `item`, with no property or other data descriptor in the way."""
    member = class_member(type(value), name)
    if type(member) is types.MemberDescriptorType:
        try:
            return member.__get__(value) is item
        except AttributeError:
            return False
    return member is MISSING or all(class_member(type(member), hook) is MISSING for hook in ("__set__", "__delete__"))


def _registry_references(module: object, access: _Access, registry: str) -> Iterator[Reference]:
    """The entries of one of a module's registries, each by the most usual expression that is sure to give it."""
    stored = instance_dict(module)
    entries: Any = stored.get(registry)
    if not issubclass(type(entries), dict):
        return
    # `module[key]` reads the parameters of a ParameterList or a ParameterDict, and the submodules of anything else.
    getitem_registry = "_parameters" if access.getitem_class.startswith("Parameter") else access.registries[-1]
    is_keyed = registry == getitem_registry and access.getitem_class.endswith("Dict")
    is_indexed = registry == getitem_registry and access.getitem_class.endswith(("List", "Sequential"))
    for position, (name, item) in enumerate(list(dict.items(entries))):
        if is_keyed:
            yield f"{{}}[{name!r}]", item
        elif is_indexed and name == str(position):
            yield f"{{}}[{position}]", item
        elif stored.get(name, MISSING) is item:
            continue  # It is already listed as a plain attribute.
        elif access.has_framework_getattr and name not in stored and class_member(type(module), name) is MISSING:
            yield _attribute_step(name), item
        else:
            yield f"{{}}.{registry}[{name!r}]", item


def _attribute_step(name: str) -> str:
    plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    return "{}." + name if plain else f"getattr({{}}, {name!r})"


def _is_literal(key: Any, depth: int = 0) -> bool:
    """Whether the key's `repr` is a short expression that gives an equal key."""
    cls = type(key)
    if cls is tuple:
        return (
            depth < _MAX_KEY_DEPTH and len(key) <= _MAX_KEY_ITEMS and all(_is_literal(part, depth + 1) for part in key)
        )
    if cls is str or cls is bytes:
        return len(key) <= _MAX_KEY_LENGTH
    if cls is int:
        return bool(key.bit_length() <= _MAX_KEY_BITS)
    return math.isfinite(key) if cls is float else id(cls) in ATOM_TYPE_IDS


def _function_references(function: types.FunctionType) -> Iterator[Reference]:
    """The variables of a function's closure, and the globals that its code names."""
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            yield f"{{}}.__closure__[{index}].cell_contents", cell.cell_contents
        except ValueError:
            continue  # The variable has not been assigned yet.
    # Following every global, or any module, would lead through the whole interpreter.
    codes = [function.__code__]
    named: dict[str, None] = {}
    for code in codes:
        named.update(dict.fromkeys(code.co_names))
        codes += [each for each in code.co_consts if type(each) is types.CodeType]
    for name in named:
        item = dict.get(function.__globals__, name, MISSING)
        if item is not MISSING and not issubclass(type(item), types.ModuleType):
            yield f"{{}}.__globals__[{name!r}]", item
