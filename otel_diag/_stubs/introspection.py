"""Reads what a stub needs from live objects, in the way that each version of Python requires."""

from __future__ import annotations
import __future__

import ast
import inspect
import sys
import types
import typing
from typing import Any

from .._api.instrument.members import Target
from .._hooks.signatures import definition_of
from .annotations import Scope


def scope_of(definition: Any) -> Scope:
    """The global variables that the annotations of a module, class or function refer to."""
    module: types.ModuleType | None = definition
    if not isinstance(definition, types.ModuleType):
        module = sys.modules.get(getattr(definition, "__module__", ""))
    return getattr(definition, "__globals__", None) or (vars(module) if module else {})


def annotations_of(target: Target) -> dict[str, Any]:
    """The annotations of the target's own variables, without those of its bases."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(target, format=annotationlib.Format.FORWARDREF)
    found = vars(target).get("__annotations__")
    return found if isinstance(found, dict) else {}


def overloads_of(function: Any) -> list[Any]:
    """The variants of the function that are marked with `@overload`."""
    function = definition_of(function)
    if not inspect.isfunction(function):
        return []
    if sys.version_info >= (3, 11):
        return [getattr(each, "__func__", each) for each in typing.get_overloads(function)]
    return _overloads_in_source(function)


def _overloads_in_source(function: types.FunctionType) -> list[Any]:
    """Python 3.10 keeps no overloads at run time, so they are found in the source and defined again."""
    try:
        source_lines, _ = inspect.findsource(function)
        owner: Any = ast.parse("".join(source_lines))
        for class_name in function.__qualname__.split(".")[:-1]:
            owner = next(node for node in owner.body if isinstance(node, ast.ClassDef) and node.name == class_name)
    except (OSError, SyntaxError, StopIteration):
        return []
    overloads = []
    for node in owner.body:
        has_same_name = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == function.__name__
        if has_same_name and any(ast.unparse(each).endswith("overload") for each in node.decorator_list):
            node.decorator_list = []
            # The flag leaves the annotations as strings, since they may use names that only a type checker sees.
            code = compile(ast.Module([node], []), "<overload>", "exec", __future__.annotations.compiler_flag)
            namespace = dict(function.__globals__)
            exec(code, namespace)
            overloads.append(namespace[node.name])
    return overloads


def docstring_of(documented: object) -> str | None:
    """The docstring without its indentation, or None if it is missing or blank. A class does not inherit one."""
    if documented is None:
        return None
    text = vars(documented).get("__doc__") if isinstance(documented, type) else getattr(documented, "__doc__", None)
    return inspect.cleandoc(text) if isinstance(text, str) and text.strip() else None
