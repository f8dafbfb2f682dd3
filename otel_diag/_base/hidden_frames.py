"""Keeps a wrapper's frame from taking the place of the user's line in a warning, and in the filters for warnings."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# `warnings.warn` counts frames to find the line that it blames, and passes over those whose file has these two words.
HIDDEN_FILE_SUFFIX = " (hidden like importlib._bootstrap)"


def hide_from_warnings(function: F) -> F:
    plain = getattr(function, "__func__", function)
    if type(plain) is FunctionType and not plain.__code__.co_filename.endswith(HIDDEN_FILE_SUFFIX):
        plain.__code__ = _hidden(plain.__code__)
    return function


def _hidden(code: CodeType) -> CodeType:
    constants = tuple(_hidden(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_filename=code.co_filename + HIDDEN_FILE_SUFFIX, co_consts=constants)
