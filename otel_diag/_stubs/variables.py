"""Writes the lines of a stub that declare variables: annotated fields, enum members, aliases and plain values."""

from __future__ import annotations

import dataclasses
import enum
import typing
from typing import Any

from .._api.instrument.members import Member, Target
from .annotations import Speller, spell_value
from .introspection import scope_of


def dataclass_fields_of(target: Target) -> dict[str, dataclasses.Field[Any]]:
    """The fields by name, if the target itself was decorated as a dataclass."""
    fields: dict[str, dataclasses.Field[Any]] = vars(target).get("__dataclass_fields__", {})
    return fields


def annotated_line(speller: Speller, target: Target, name: str, hint: Any) -> str:
    """Declares a variable that has an annotation, such as a field of a dataclass, NamedTuple or TypedDict."""
    annotation = speller.spell(hint, scope_of(target))
    if annotation.endswith((".Final", ".TypeAlias")):
        annotation = speller.any  # These two take their type from a value, which the stub does not show.
    if typing.is_typeddict(target):
        annotation = _with_totality(speller, target, name, annotation)
    return f"{name}: {annotation}{_field_default(speller, target, name)}"


def unannotated_line(speller: Speller, member: Member) -> str:
    """Declares a variable by its present value."""
    value = member.value
    if isinstance(member.owner, enum.EnumMeta) and isinstance(value, member.owner):
        return f"{member.name} = {spell_value(value._value_)}"
    is_type_alias = typing.get_origin(value) is not None and not isinstance(member.owner, type)
    if is_type_alias:
        return f"{member.name} = {speller.spell(value, scope_of(member.owner))}"
    # The class of a placeholder, a descriptor or a type variable does not tell what a program will find here.
    if value is None or hasattr(type(value), "__get__") or type(value).__module__ == "typing":
        return f"{member.name}: {speller.any}"
    return f"{member.name}: {speller.spell_class(type(value))}"


def _with_totality(speller: Speller, typed_dict: Any, key: str, annotation: str) -> str:
    """Marks a key as Required or NotRequired if it differs from its TypedDict's `total`.

    The bases of a TypedDict are not known at run time, so the keys that came from them are declared with its own.
    """
    if "Required[" in annotation:
        return annotation
    is_required = key in typed_dict.__required_keys__
    if is_required == typed_dict.__total__:
        return annotation
    qualifier = speller.imported("typing_extensions", "Required" if is_required else "NotRequired")
    return f"{qualifier}[{annotation}]"


def _field_default(speller: Speller, target: Target, name: str) -> str:
    """The text after a field's annotation, from which a type checker derives the constructor's parameter."""
    field = dataclass_fields_of(target).get(name)
    if field is None:
        named_tuple_defaults = vars(target).get("_field_defaults", {})
        return " = ..." if name in named_tuple_defaults else ""
    has_default = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
    options = []
    if not field.init:
        options.append("init=False")
    if field.kw_only is True:
        options.append("kw_only=True")
    if not options:
        return " = ..." if has_default else ""
    if has_default:
        options.append("default=...")
    return f" = {speller.imported('dataclasses', 'field')}({', '.join(options)})"
