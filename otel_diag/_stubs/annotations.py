"""Spells annotations for a stub, and collects the imports that they need."""

from __future__ import annotations

import ast
import builtins
import collections.abc
import enum
import functools
import inspect
import sys
import types
import typing
from typing import Any

_LITERALS = (bool, int, str, bytes, types.NoneType)


class Names:
    """The names of one stub. Every outside name goes through its module's alias, so no member can shadow it."""

    def __init__(self) -> None:
        self.declared: dict[int, str] = {}  # The classes that the stub declares, by id.
        self.shadowed: set[str] = set()
        self.imports: set[str] = set()
        self.variables: dict[str, str] = {}

    def outside(self, module: str, name: str) -> str:
        if module == "builtins" and name not in self.shadowed:
            return name
        self.imports.add(module)
        return f"{_alias(module)}.{name}"

    @property
    def any(self) -> str:
        return self.outside("typing", "Any")

    def header(self) -> list[str]:
        return [*(f"import {module} as {_alias(module)}" for module in sorted(self.imports)), *self.variables.values()]

    def of_class(self, cls: type) -> str:
        if id(cls) in self.declared:
            return self.declared[id(cls)]
        for module in (cls.__module__, "types", cls.__module__.partition(".")[0]):
            for name in (cls.__qualname__, *(key for key, value in vars(types).items() if value is cls)):
                if _lookup(module, name) is cls:
                    return self.outside(module, name)
        return self.any

    def spell(self, hint: Any, scope: dict[str, Any], depth: int = 0) -> str:
        if depth > 12:
            return self.any  # A recursive alias.
        if isinstance(hint, typing.ForwardRef):
            hint = hint.__forward_arg__
        if isinstance(hint, str):
            return self._spell_text(hint, scope, depth)

        def each(hints: Any) -> str:
            return ", ".join(self.spell(item, scope, depth + 1) for item in hints)

        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if hint is None or hint is types.NoneType or hint is ...:
            return "..." if hint is ... else "None"
        if isinstance(hint, list):
            return f"[{each(hint)}]"
        if isinstance(hint, typing.ParamSpecArgs | typing.ParamSpecKwargs):
            return f"{self.spell(origin, scope)}.{'args' if isinstance(hint, typing.ParamSpecArgs) else 'kwargs'}"
        if isinstance(hint, typing.TypeVar | typing.ParamSpec):
            return self._variable(hint, scope)
        if origin is typing.Union or origin is types.UnionType:
            return " | ".join(dict.fromkeys(self.spell(item, scope, depth + 1) for item in arguments))
        if origin is typing.Literal:
            return f"{self.outside('typing', 'Literal')}[{', '.join(map(self._literal, arguments))}]"
        if origin is typing.Annotated:
            return self.spell(arguments[0], scope, depth + 1)
        if origin is not None and origin is not hint:
            base = self.spell(origin, scope, depth + 1)
            return f"{base}[{each(arguments)}]" if arguments and base != self.any else base
        if type(hint).__module__ == "typing" and (name := getattr(hint, "_name", None)):
            return self.outside("typing", name)  # Any, NoReturn, Self, ClassVar and the like.
        return self.of_class(hint) if isinstance(hint, type) else self.any

    def _spell_text(self, text: str, scope: dict[str, Any], depth: int) -> str:
        """Only names and subscripts are evaluated, and a name that is unknown at run time becomes Any."""
        try:
            tree = ast.parse(text.strip(), mode="eval")
        except (SyntaxError, ValueError):
            return self.any
        if any(isinstance(node, ast.Call) for node in ast.walk(tree)):
            return self.any
        known = {**vars(typing), **vars(collections.abc), **vars(builtins), **scope}
        unknown = {node.id: Any for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id not in known}
        try:
            return self.spell(eval(compile(tree, "<annotation>", "eval"), known | unknown), scope, depth + 1)
        except Exception:
            return self.any

    def _literal(self, value: object) -> str:
        return f"{self.of_class(type(value))}.{value.name}" if isinstance(value, enum.Enum) else repr(value)

    def _variable(self, variable: Any, scope: dict[str, Any]) -> str:
        name = f"_{variable.__name__.lstrip('_')}"
        if name not in self.variables:
            self.variables[name] = ""
            parts = [repr(name), *(self.spell(each, scope, 1) for each in getattr(variable, "__constraints__", ()))]
            if isinstance(variable, typing.TypeVar) and variable.__bound__ is not None:
                parts.append(f"bound={self.spell(variable.__bound__, scope, 1)!r}")
            parts += [
                f"{word}=True" for word in ("covariant", "contravariant") if getattr(variable, f"__{word}__", False)
            ]
            self.variables[name] = f"{name} = {self.outside('typing', type(variable).__name__)}({', '.join(parts)})"
        return name

    def parameters(self, signature: inspect.Signature, scope: dict[str, Any], *, bare_first: bool) -> str:
        spelt = []
        for at, each in enumerate(signature.parameters.values()):
            keep = each.annotation is not each.empty and not (bare_first and at == 0)
            default = (
                each.default
                if each.default is each.empty
                else _Text(repr(each.default) if is_literal(each.default) else "...")
            )
            annotation = _Text(self.spell(each.annotation, scope)) if keep else each.empty
            if keep and each.default is None and not annotation.endswith(("None", self.any)):  # type: ignore[union-attr]
                annotation = _Text(f"{annotation} | None")
            spelt.append(each.replace(annotation=annotation, default=default))
        returned = signature.return_annotation
        result = returned if returned is signature.empty else _Text(self.spell(returned, scope))
        if bare_first and isinstance(result, str) and result.partition("[")[0].endswith((".TypeGuard", ".TypeIs")):
            result = _Text(self.outside("builtins", "bool"))  # A method cannot narrow its own `self`.
        return str(inspect.Signature(spelt, return_annotation=result))


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def is_literal(value: object) -> bool:
    return type(value) in _LITERALS and len(repr(value)[:61]) <= 60


def _alias(module: str) -> str:
    return "_" + module.replace(".", "_")


def _lookup(module: str, qualified: str) -> object:
    try:
        return functools.reduce(getattr, qualified.split("."), sys.modules[module])
    except Exception:
        return None
