"""Writes the lines of a stub that declare functions, methods and properties."""

from __future__ import annotations

import inspect
import textwrap
import types
from typing import Any

from .._api.instrument.members import Member, MemberKind
from .._hooks.signatures import definition_of, signature_of
from .annotations import Scope, Speller, spell_value
from .introspection import docstring_of, overloads_of, scope_of

INDENT = "    "


class _Verbatim(str):
    """Text that `inspect.Signature` prints as it is, where it would put quotes around a plain string."""

    def __repr__(self) -> str:
        return str(self)


def function_lines(speller: Speller, member: Member) -> list[str]:
    """Declares a function or method, once for each overload if it has several."""
    function = member.function
    is_method = isinstance(member.owner, type)
    is_static = member.kind is MemberKind.STATIC_METHOD or isinstance(member.value, types.BuiltinFunctionType)
    # `__new__` is a static method at run time, but is declared without a decorator and with `cls`.
    is_new = member.name == "__new__"
    decorators = []
    if is_method and not is_new:
        if member.kind is MemberKind.CLASS_METHOD or isinstance(member.value, types.ClassMethodDescriptorType):
            decorators.append(f"@{speller.imported('builtins', 'classmethod')}")
        elif is_static:
            decorators.append(f"@{speller.imported('builtins', 'staticmethod')}")
    if getattr(function, "__isabstractmethod__", False):
        decorators.append(f"@{speller.imported('abc', 'abstractmethod')}")
    variants = overloads_of(function)
    if len(variants) > 1:
        decorators.insert(0, f"@{speller.imported('typing', 'overload')}")
    else:
        variants = [function]
    takes_self = is_method and (is_new or not is_static)
    lines = []
    for variant in variants:
        lines += decorators
        lines += _def_lines(speller, member.name, variant, takes_self=takes_self, documented=function)
    return lines


def property_lines(speller: Speller, member: Member) -> list[str]:
    """Declares a property with its setter and deleter. One without a Python getter is declared as a variable."""
    if not inspect.isfunction(member.function):
        return [f"{member.name}: {speller.any}"]
    if isinstance(member.value, property):
        decorator = speller.imported("builtins", "property")
    else:
        decorator = speller.imported("functools", "cached_property")
    lines = [f"@{decorator}"]
    lines += _def_lines(speller, member.name, member.function, takes_self=True, documented=member.value)
    for role, attribute in (("setter", "fset"), ("deleter", "fdel")):
        if accessor := getattr(member.value, attribute, None):
            lines.append(f"@{member.name}.{role}")
            lines += _def_lines(speller, member.name, accessor, takes_self=True, documented=None)
    return lines


def docstring_lines(documented: object) -> list[str]:
    """The object's docstring as one literal, or an empty list if it has none.

    The literal reads back as the same text, whatever quotes, backslashes and control characters that holds.
    """
    text = docstring_of(documented)
    if text is None:
        return []
    return ['"""' + "".join(map(_escape, text)) + '"""']


def _escape(character: str) -> str:
    if character in ("\\", '"'):
        return "\\" + character
    if character == "\n" or character.isprintable():
        return character
    return ascii(character).strip("'")


def _def_lines(speller: Speller, name: str, function: Any, *, takes_self: bool, documented: object) -> list[str]:
    """One `def` statement, whose body is the docstring of `documented`."""
    signature = signature_of(function)
    if signature is None or (takes_self and not signature.parameters):
        signature_text = _unknown_signature(speller, name, takes_self=takes_self)
    else:
        definition = definition_of(function)
        if inspect.isgeneratorfunction(definition) and not inspect.isgeneratorfunction(function):
            # A decorator such as `contextmanager` has made it return something other than the iterator it declares.
            signature = signature.replace(return_annotation=Any)
        signature_text = _spell_signature(speller, signature, scope_of(definition), takes_self=takes_self)
    keyword = "async def" if inspect.iscoroutinefunction(function) else "def"
    head = f"{keyword} {name}{signature_text}:"
    docstring = docstring_lines(documented)
    return [head, textwrap.indent(docstring[0], INDENT)] if docstring else [f"{head} ..."]


def _unknown_signature(speller: Speller, name: str, *, takes_self: bool) -> str:
    """A signature that accepts any call, for a function that does not reveal its own."""
    self_parameter = "self, " if takes_self else ""
    result = "None" if name == "__init__" else speller.any
    return f"({self_parameter}*args: {speller.any}, **kwargs: {speller.any}) -> {result}"


def _spell_signature(speller: Speller, signature: inspect.Signature, scope: Scope, *, takes_self: bool) -> str:
    parameters = list(signature.parameters.values())
    if takes_self:
        parameters[0] = parameters[0].replace(annotation=signature.empty)
    parameters = [_spell_parameter(speller, parameter, scope) for parameter in parameters]
    if signature.return_annotation is signature.empty:
        return str(inspect.Signature(parameters))
    result = speller.spell(signature.return_annotation, scope)
    if takes_self and result.partition("[")[0].endswith((".TypeGuard", ".TypeIs")):
        result = speller.imported("builtins", "bool")  # A type checker does not let a method narrow its own `self`.
    return str(inspect.Signature(parameters, return_annotation=_Verbatim(result)))


def _spell_parameter(speller: Speller, parameter: inspect.Parameter, scope: Scope) -> inspect.Parameter:
    """The parameter with its annotation and default replaced by their text in the stub."""
    if parameter.annotation is not parameter.empty:
        annotation = speller.spell(parameter.annotation, scope)
        # Type checkers no longer take a default of None to mean that the type is optional.
        if parameter.default is None and not annotation.endswith(("None", speller.any)):
            annotation += " | None"
        parameter = parameter.replace(annotation=_Verbatim(annotation))
    if parameter.default is not parameter.empty:
        parameter = parameter.replace(default=_Verbatim(spell_value(parameter.default)))
    return parameter
