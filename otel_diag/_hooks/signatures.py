"""Finds the signature and the definition of any callable, without raising."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports

if TYPE_CHECKING:
    from inspect import Signature

# `__wrapped__` may form a loop, so the walk below decorators has to stop somewhere.
_MAX_DECORATORS = 50


def signature_of(function: Callable[..., Any]) -> Signature | None:
    """The function's signature, or None if it has none, as with many builtins."""
    with own_imports:
        import inspect

    try:
        if sys.version_info >= (3, 14):
            import annotationlib

            return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
        return inspect.signature(function)
    except Exception:
        reraise_signal_exception()
        return None


def definition_of(function: Any) -> Any:
    """The function that the user wrote, below decorators and partials."""
    for _ in range(_MAX_DECORATORS):
        inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
        if inner is None:
            break
        function = inner
    return function
