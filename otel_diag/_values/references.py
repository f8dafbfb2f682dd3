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

from .static import MISSING, IdentityCache, class_member, derives_from, fields_of, instance_dict, members_of, mro_of
from .tensors import describer_for

ATOMS = frozenset(map(id, (int, float, bool, str, bytes, types.NoneType)))

# A template around the holder's expression, such as "{}.weight", and what it gives.
Reference = tuple[str, Any]


class _Framework(NamedTuple):
    library: str
    base: str
    children: str  # The dictionary of submodules; parameters and buffers have the same names in both.


_FRAMEWORKS = (_Framework("torch.nn", "Module", "_modules"), _Framework("paddle.nn", "Layer", "_sub_layers"))


class _Shape(NamedTuple):
    """How a class answers `x.name` and `x[key]`."""

    plain_attributes: bool
    container: Any = None
    registries: tuple[str, ...] = ()
    subscript: str = ""  # The framework's class that supplies `__getitem__`.
    framework_attributes: bool = False


def references_from(value: Any) -> Iterator[Reference]:
    cls = type(value)
    if id(cls) in ATOMS or issubclass(cls, type) or describer_for(cls):
        return
    if cls is types.MethodType:
        yield from (("{}.__self__", value.__self__), ("{}.__func__", value.__func__))
        return
    if cls is types.FunctionType:
        yield from _function_references(value)
    shape = _shape_of(cls)
    if shape.container is dict:
        for key, item in dict.items(value):
            if _is_literal(key):
                yield f"{{}}[{key!r}]", item
    elif shape.container:
        for index, item in enumerate(shape.container.__iter__(value)):
            yield f"{{}}[{index}]", item
    if shape.plain_attributes:
        for name, item in fields_of(value):
            if name not in shape.registries and _reads_back(value, name, item):
                yield _attribute(name), item
        for registry in shape.registries:
            yield from _registered(value, shape, registry)


def _describe(cls: type) -> _Shape:
    lookup = class_member(cls, "__getitem__")
    containers = (each for each in (dict, list, tuple, deque) if issubclass(cls, each))
    shape = _Shape(
        type(class_member(cls, "__getattribute__")) is types.WrapperDescriptorType,
        next((each for each in containers if lookup is members_of(each)["__getitem__"]), None),
    )
    for framework in _FRAMEWORKS:
        if derives_from(cls, framework.library, framework.base):
            return shape._replace(
                registries=("_parameters", "_buffers", framework.children),
                subscript=_supplier(cls, "__getitem__", framework.library),
                framework_attributes=_supplier(cls, "__getattr__", framework.library) == framework.base,
            )
    return shape


_shape_of = IdentityCache(_describe).get


def _supplier(cls: type, method: str, library: str) -> str:
    """The name of the library's class from which `cls` gets a method; empty if it comes from elsewhere."""
    owner = next((base for base in mro_of(cls) if method in members_of(base)), MISSING)
    return next((name for name, member in vars(sys.modules[library]).items() if member is owner), "")


def _reads_back(value: object, name: str, item: object) -> bool:
    member = class_member(type(value), name)
    if type(member) is types.MemberDescriptorType:
        try:
            return member.__get__(value) is item
        except AttributeError:
            return False
    return member is MISSING or all(class_member(type(member), hook) is MISSING for hook in ("__set__", "__delete__"))


def _registered(module: object, shape: _Shape, registry: str) -> Iterator[Reference]:
    stored = instance_dict(module)
    entries: Any = stored.get(registry)
    if not issubclass(type(entries), dict):
        return
    subscripted = registry == ("_parameters" if shape.subscript.startswith("Parameter") else shape.registries[-1])
    for position, (name, item) in enumerate(list(dict.items(entries))):
        if subscripted and shape.subscript.endswith("Dict"):
            yield f"{{}}[{name!r}]", item
        elif subscripted and shape.subscript.endswith(("List", "Sequential")) and name == str(position):
            yield f"{{}}[{position}]", item
        elif stored.get(name, MISSING) is item:
            continue  # Already listed as a plain attribute.
        elif shape.framework_attributes and name not in stored and class_member(type(module), name) is MISSING:
            yield _attribute(name), item
        else:
            yield f"{{}}.{registry}[{name!r}]", item


def _attribute(name: str) -> str:
    plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    return "{}." + name if plain else f"getattr({{}}, {name!r})"


def _is_literal(key: Any, depth: int = 0) -> bool:
    cls = type(key)
    if cls is tuple:
        return depth < 3 and len(key) <= 8 and all(_is_literal(part, depth + 1) for part in key)
    if cls is str or cls is bytes:
        return len(key) <= 256
    if cls is int:
        return bool(key.bit_length() <= 256)
    return math.isfinite(key) if cls is float else id(cls) in ATOMS


def _function_references(function: types.FunctionType) -> Iterator[Reference]:
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            yield f"{{}}.__closure__[{index}].cell_contents", cell.cell_contents
        except ValueError:
            continue  # Not assigned yet.
    # Only the globals that it names: all of them would lead through the whole interpreter.
    codes, named = [function.__code__], {}
    for code in codes:
        named.update(dict.fromkeys(code.co_names))
        codes += [each for each in code.co_consts if type(each) is types.CodeType]
    for name in named:
        item = dict.get(function.__globals__, name, MISSING)
        if item is not MISSING and not issubclass(type(item), types.ModuleType):
            yield f"{{}}.__globals__[{name!r}]", item
