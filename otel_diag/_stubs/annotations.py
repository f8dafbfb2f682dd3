"""Spells annotations for a stub, and collects the imports and type variables that they need."""

from __future__ import annotations

import ast
import builtins
import collections.abc
import enum
import functools
import sys
import types
import typing
from collections.abc import Iterable
from typing import Any

# The global variables in which an annotation that is written as a string is evaluated.
Scope = dict[str, Any]

_LITERAL_TYPES = (bool, int, str, bytes, types.NoneType)
_MAX_LITERAL_LENGTH = 60

# A recursive alias has no end, so whatever is nested deeper than this is spelt as Any.
_DEEPEST_NESTING = 12


class Speller:
    """Spells the types of one stub.

    A name from another module is spelt through an alias of that module, as in `_typing.Any`, so that no member of the
    target can shadow it. Spelling such a name adds its import to the stub's `header`.
    """

    def __init__(self) -> None:
        self.declared_classes: dict[int, str] = {}  # The dotted name of each class in the stub, by its `id()`.
        self.shadowed_builtins: set[str] = set()  # A member hides these at the place that is being written.
        self._imports: set[str] = set()
        self._type_variables: dict[str, str] = {}  # The line that declares each one, by its name.

    def imported(self, module: str, name: str) -> str:
        """Spells a name from another module."""
        if module == "builtins" and name not in self.shadowed_builtins:
            return name
        self._imports.add(module)
        return f"{_alias(module)}.{name}"

    @property
    def any(self) -> str:
        return self.imported("typing", "Any")

    def header(self) -> list[str]:
        """The imports and type variables for everything that has been spelt so far."""
        imports = [f"import {module} as {_alias(module)}" for module in sorted(self._imports)]
        return [*imports, *self._type_variables.values()]

    def spell_class(self, cls: type) -> str:
        """A name by which the stub can reach the class, or Any if there is none."""
        if id(cls) in self.declared_classes:
            return self.declared_classes[id(cls)]
        # A class may not be where it says it is. The class of functions calls itself `builtins.function`, but is
        # reached as `types.FunctionType`, and that of an extension module may be found only in the top package.
        top_package = cls.__module__.partition(".")[0]
        names_in_types = [name for name, value in vars(types).items() if value is cls]
        for module in (cls.__module__, "types", top_package):
            for name in (cls.__qualname__, *names_in_types):
                if _look_up(module, name) is cls:
                    return self.imported(module, name)
        return self.any

    def spell(self, hint: Any, scope: Scope, depth: int = 0) -> str:
        """Spells an annotation, which may be an object or a string."""
        if depth > _DEEPEST_NESTING:
            return self.any
        if isinstance(hint, typing.ForwardRef):
            hint = hint.__forward_arg__
        if isinstance(hint, str):
            return self._spell_string(hint, scope, depth)
        if hint is None or hint is types.NoneType:
            return "None"
        if hint is ...:
            return "..."
        if isinstance(hint, list):  # These are the parameters of a Callable.
            return f"[{', '.join(self._spell_each(hint, scope, depth))}]"
        origin = typing.get_origin(hint)
        if isinstance(hint, typing.ParamSpecArgs):
            return f"{self.spell(origin, scope)}.args"
        if isinstance(hint, typing.ParamSpecKwargs):
            return f"{self.spell(origin, scope)}.kwargs"
        if isinstance(hint, typing.TypeVar | typing.ParamSpec):
            return self._spell_type_variable(hint, scope)
        if origin is not None and origin is not hint:
            return self._spell_subscript(origin, typing.get_args(hint), scope, depth)
        if type(hint).__module__ == "typing" and (name := getattr(hint, "_name", None)):
            return self.imported("typing", name)  # It is a special form, such as NoReturn, Self or ClassVar.
        return self.spell_class(hint) if isinstance(hint, type) else self.any

    def _spell_each(self, hints: Iterable[Any], scope: Scope, depth: int) -> list[str]:
        return [self.spell(hint, scope, depth + 1) for hint in hints]

    def _spell_subscript(self, origin: Any, arguments: tuple[Any, ...], scope: Scope, depth: int) -> str:
        if origin is typing.Union or origin is types.UnionType:
            alternatives = dict.fromkeys(self._spell_each(arguments, scope, depth))
            return " | ".join(alternatives)
        if origin is typing.Literal:
            values = ", ".join(map(self._spell_literal, arguments))
            return f"{self.imported('typing', 'Literal')}[{values}]"
        if origin is typing.Annotated:
            return self.spell(arguments[0], scope, depth + 1)
        generic = self.spell(origin, scope, depth + 1)
        if not arguments or generic == self.any:
            return generic
        return f"{generic}[{', '.join(self._spell_each(arguments, scope, depth))}]"

    def _spell_string(self, text: str, scope: Scope, depth: int) -> str:
        """Evaluates the text unless it holds a call. A name that is unknown at run time becomes Any."""
        try:
            tree = ast.parse(text.strip(), mode="eval")
        except (SyntaxError, ValueError):
            return self.any
        if any(isinstance(node, ast.Call) for node in ast.walk(tree)):
            return self.any
        # A module may import from `typing` and `collections.abc` only under TYPE_CHECKING, so their names are supplied.
        namespace = {**vars(typing), **vars(collections.abc), **vars(builtins), **scope}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                namespace.setdefault(node.id, Any)
        try:
            hint = eval(compile(tree, "<annotation>", "eval"), namespace)
            return self.spell(hint, scope, depth + 1)
        except Exception:
            return self.any

    def _spell_literal(self, value: object) -> str:
        return f"{self.spell_class(type(value))}.{value.name}" if isinstance(value, enum.Enum) else repr(value)

    def _spell_type_variable(self, variable: Any, scope: Scope) -> str:
        """Gives a TypeVar or ParamSpec a private name, and declares it in the header at its first use."""
        name = f"_{variable.__name__.lstrip('_')}"
        if name in self._type_variables:
            return name
        self._type_variables[name] = ""  # Reserve the name now, because the bound may refer to the variable itself.
        arguments = [repr(name)]
        arguments += [self.spell(each, scope, depth=1) for each in getattr(variable, "__constraints__", ())]
        if isinstance(variable, typing.TypeVar) and variable.__bound__ is not None:
            arguments.append(f"bound={self.spell(variable.__bound__, scope, depth=1)!r}")
        for variance in ("covariant", "contravariant"):
            if getattr(variable, f"__{variance}__", False):
                arguments.append(f"{variance}=True")
        constructor = self.imported("typing", type(variable).__name__)
        self._type_variables[name] = f"{name} = {constructor}({', '.join(arguments)})"
        return name


def spell_value(value: object) -> str:
    """A default or an enum's value as a stub shows it, which is `...` for anything but a short literal."""
    if type(value) in _LITERAL_TYPES and len(repr(value)) <= _MAX_LITERAL_LENGTH:
        return repr(value)
    return "..."


def _alias(module: str) -> str:
    return "_" + module.replace(".", "_")


def _look_up(module: str, qualified_name: str) -> object:
    """The object of that name in a module that is already imported, or None."""
    try:
        return functools.reduce(getattr, qualified_name.split("."), sys.modules[module])
    except Exception:
        return None
