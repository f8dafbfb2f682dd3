"""Finds which terms of Paddle's guards fail, and spells them as paths to the user's values."""

from __future__ import annotations

import ast
import re
from typing import Any

_VARIABLE = re.compile(r"frame\.f_(?:locals|globals|builtins)\['(\w+)'\]")
_MOST_TERMS = 5000


def failed_guards(guards: list[Any], frame: Any) -> list[str]:
    """Compares with the earlier compile that comes closest: the others fail for reasons that are no longer new."""
    candidates = [_failures(guard, frame) for guard in reversed(guards)]
    return min(filter(None, candidates), key=len, default=[])


def _failures(guard: Any, frame: Any) -> list[str]:
    source = getattr(guard, "inlined_expr", None)
    if source is None:
        return []
    body = ast.parse(source, mode="eval").body.body
    names = {**guard.__globals__, "frame": frame}
    paths: list[str] = []
    for term in _terms(body)[:_MOST_TERMS]:
        path = _path(term)
        # Later terms about a value take for granted what the failed one checked.
        if not any(path.startswith(failed) and not path[len(failed) : len(failed) + 1].isalnum() for failed in paths):
            try:
                holds = bool(eval(compile(ast.Expression(term), "<guard>", "eval"), names))
            except Exception:
                holds = False
            paths += [] if holds else [path]
    return paths


def _terms(expression: ast.expr) -> list[ast.expr]:
    if isinstance(expression, ast.BoolOp) and isinstance(expression.op, ast.And):
        return [term for value in expression.values for term in _terms(value)]
    return [expression]


def _path(term: ast.expr) -> str:
    """The outermost chain of attributes and items that starts at one of the frame's variables."""
    called = {id(each.func) for each in ast.walk(term) if isinstance(each, ast.Call)}
    for each in ast.walk(term):
        if isinstance(each, ast.Attribute | ast.Subscript) and id(each) not in called:
            text = ast.unparse(each)
            if _VARIABLE.match(text):
                return re.sub(r"\.shape\[\d+\]$", ".shape", _VARIABLE.sub(r"\1", text))
    return ast.unparse(term)
