"""A stand-in for `msgspec.convert`, which checks plain data against an annotation and builds its structs."""

from __future__ import annotations

import typing
from collections.abc import Callable
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, NamedTuple

from .structs import TAG_KEY, Struct


class DecodeError(ValueError):
    """Raised for data that is damaged, or not of the type that was asked for."""


class Meta(NamedTuple):
    """Limits on a number or on a length. A pattern is only for recipes, which a lent copy writes and never reads."""

    ge: int | None = None
    le: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None


# How to convert data to one annotation, by the type that the data has.
_Converters = dict[type, Callable[[Any], Any]]


def convert(value: Any, kind: Any) -> Any:
    return _convert_with(_converters_for(kind), value)


def _convert_with(converters: _Converters, value: Any) -> Any:
    converter = converters.get(type(value))
    if converter is None:
        raise DecodeError(f"a {type(value).__name__} was not expected")
    return converter(value)


@cache
def _converters_for(kind: Any) -> _Converters:
    origin = typing.get_origin(kind)
    parts = typing.get_args(kind)
    if origin in (typing.Union, UnionType):
        return _converters_for_union(parts)
    if origin is Annotated:
        return {parts[0]: partial(_within, parts[1])}
    if origin is list:
        items = _converters_for(parts[0])
        return {list: lambda value: [_convert_with(items, each) for each in value]}
    if origin is dict:
        keys, items = map(_converters_for, parts)
        return {dict: lambda value: {_convert_with(keys, key): _convert_with(items, value[key]) for key in value}}
    if origin is tuple:
        return {list: partial(_fixed_tuple, parts)}
    if issubclass(kind, Struct):
        return {list if kind._layout.array_like else dict: partial(_struct, {kind._layout.tag: kind})}
    if issubclass(kind, tuple):
        return {list: partial(_named_tuple, kind)}
    return {float: _unchanged, int: float} if kind is float else {kind: _unchanged}


def _converters_for_union(members: tuple[Any, ...]) -> _Converters:
    converters: _Converters = {}
    # `float` comes first, so that it takes an integer only if no other member does.
    for member in sorted(members, key=lambda member: member is not float):
        converters |= _converters_for(member)
    structs = {each._layout.tag: each for each in members if type(each) is type and issubclass(each, Struct)}
    for struct in structs.values():
        converters[list if struct._layout.array_like else dict] = partial(_struct, structs)
    return converters


def _unchanged(value: Any) -> Any:
    return value


def _within(limits: Meta, value: Any) -> Any:
    if type(value) is int:
        size, least, most = value, limits.ge, limits.le
    else:
        size, least, most = len(value), limits.min_length, limits.max_length
    if (least is not None and size < least) or (most is not None and size > most):
        raise DecodeError("a value is past its limits")
    return value


def _fixed_tuple(kinds: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    if len(items) != len(kinds):
        raise DecodeError(f"{len(kinds)} items were expected")
    return tuple(map(convert, items, kinds))


def _named_tuple(cls: Any, items: list[Any]) -> Any:
    if len(items) > len(cls._fields):
        raise DecodeError(f"at most {len(cls._fields)} items were expected")
    return _build(cls, dict(zip(cls._fields, items, strict=False)))


def _struct(class_by_tag: dict[Any, Any], value: Any) -> Any:
    is_array = type(value) is list
    tag = None
    if None not in class_by_tag:
        tag = next(iter(value), None) if is_array else value.get(TAG_KEY)
        if type(tag) not in (int, str) or tag not in class_by_tag:
            raise DecodeError("its tag is not known")
    cls = class_by_tag[tag]
    if is_array:
        value = dict(zip(cls._layout.fields, value if tag is None else value[1:], strict=False))
    return _build(cls, value)


def _build(cls: Any, given: dict[str, Any]) -> Any:
    """Fields that the class lacks are passed over, since a later release may have written more."""
    fields = {name: _convert_with(each, given[name]) for name, each in _field_converters(cls).items() if name in given}
    try:
        return cls(**fields)
    except TypeError as error:
        raise DecodeError(str(error)) from None


@cache
def _field_converters(cls: Any) -> dict[str, _Converters]:
    annotations = typing.get_type_hints(cls, include_extras=True)
    return {name: _converters_for(kind) for name, kind in annotations.items() if not name.startswith("_")}
