"""Reads the user's source for the ways to exit that call no function, and that no hook can therefore see."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._base.own_imports import own_imports
from .._source.locations import Frame, kept_sources

_FILE_NAME = "<otel_diag>"


def _nodes_in(source: str, kind: str) -> Iterator[Any]:
    with own_imports:
        import ast
        import warnings

    # Python has warned of this source already. `catch_warnings` would make it repeat the program's other warnings.
    filters: Any = warnings.filters
    filters.insert(0, ignore := ("ignore", None, Warning, re.compile(_FILE_NAME), 0))
    try:
        tree = ast.parse(source, _FILE_NAME)
    except (SyntaxError, ValueError):
        return iter(())
    finally:
        filters.remove(ignore)
    return (node for node in ast.walk(tree) if type(node).__name__ == kind)


def lines_that_raise(message: str) -> list[Frame]:
    """Each `raise SystemExit(...)` whose literal text is all in this message."""
    found = []
    for file, source in kept_sources().items():
        for statement in _nodes_in(source, "Raise") if "SystemExit(" in source else ():
            call = statement.exc
            if getattr(getattr(call, "func", None), "id", None) == "SystemExit" and call.args:
                literals = _literals_in(call.args[0])
                if any(map(str.strip, literals)) and all(literal in message for literal in literals):
                    found.append((file, statement.lineno, "<module>"))
    return found


def _literals_in(expression: Any) -> list[str]:
    """The fixed text of a string, an f-string or a sum of strings. Of a template, it is the part before a field."""
    match type(expression).__name__:
        case "Constant" if isinstance(expression.value, str):
            return [expression.value]
        case "JoinedStr":
            return [literal for part in expression.values for literal in _literals_in(part)]
        case "BinOp" if type(expression.op).__name__ == "Add":
            return _literals_in(expression.left) + _literals_in(expression.right)
        case "BinOp":
            return [literal.partition("%")[0] for literal in _literals_in(expression.left)]
        case "Call" if getattr(expression.func, "attr", None) == "format":
            return [literal.partition("{")[0] for literal in _literals_in(expression.func.value)]
    return []


class Handler(NamedTuple):
    """What an `except` clause says about the exceptions that it catches."""

    names_import_error: bool = False
    gives_up: bool = False  # It ends with a `raise`, or with `return 1` as in a `main` function.


def handler_around(file: str, line: int) -> Handler:
    """The innermost `except` clause around this line."""
    clauses = _nodes_in(kept_sources().get(file, ""), "ExceptHandler")
    around = [clause for clause in clauses if clause.lineno <= line <= clause.end_lineno]
    if not around:
        return Handler()
    last = around[-1].body[-1]
    code = getattr(last.value, "value", None) if type(last).__name__ == "Return" else None
    names = {getattr(each, "id", None) for each in getattr(around[-1].type, "elts", [around[-1].type])}
    gives_up = type(last).__name__ == "Raise" or (type(code) is int and code != 0)
    return Handler(bool(names & {"ImportError", "ModuleNotFoundError"}), gives_up)
