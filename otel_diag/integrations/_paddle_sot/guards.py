"""Finds which terms of Paddle's guards fail, and spells them as paths to the user's values.

A guard is a lambda that says whether compiled code may be reused for a frame. Its terms are joined by `and`.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from ..._base.guard import reraise_signal_exception

# A guard spells the user's variable `x` as `frame.f_locals['x']`.
_VARIABLE = re.compile(r"frame\.f_(?:locals|globals|builtins)\['(\w+)'\]")
_DIMENSION = re.compile(r"\.shape\[\d+\]$")
# Each term is compiled on its own, so this bounds the time that a large model's guard can take.
_MAX_TERMS = 5000


def failed_guards(guards: list[Any], frame: Any) -> list[str]:
    """The paths of the values for which the frame fails the guard that it comes closest to passing.

    The other guards fail for further reasons, which are no longer new. Of equally close guards, the newest is taken.
    """
    paths_by_guard = [_failing_paths(guard, frame) for guard in reversed(guards)]
    return min(filter(None, paths_by_guard), key=len, default=[])


def _failing_paths(guard: Any, frame: Any) -> list[str]:
    source = getattr(guard, "inlined_expr", None)
    if source is None:
        return []
    guard_lambda = ast.parse(source, mode="eval").body
    namespace = {**guard.__globals__, "frame": frame}
    failed_paths: list[str] = []
    for term in _terms(guard_lambda.body)[:_MAX_TERMS]:
        path = _path(term)
        # Later terms about a value take for granted what the failed one checked, so they must not be evaluated.
        if any(_is_within(path, failed) for failed in failed_paths):
            continue
        if not _holds(term, namespace):
            failed_paths.append(path)
    return failed_paths


def _is_within(path: str, parent: str) -> bool:
    """Whether `path` is `parent` or leads through it, as `x.shape` leads through `x` and `xs` does not."""
    next_character = path[len(parent) : len(parent) + 1]
    return path.startswith(parent) and not next_character.isalnum()


def _holds(term: ast.expr, namespace: dict[str, Any]) -> bool:
    try:
        return bool(eval(compile(ast.Expression(term), "<guard>", "eval"), namespace))
    except Exception:
        reraise_signal_exception()
        return False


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
                path = _VARIABLE.sub(r"\1", text)
                return _DIMENSION.sub(".shape", path)  # A changed shape is reported once, not for each dimension.
    return ast.unparse(term)
