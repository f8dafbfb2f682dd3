"""Traces third-party tools with no change to their code. docs/writing-an-integration.md shows how to add one."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from .._guard import log_internal_error as _log_internal_error
from .._hooks.compilers import is_under_dynamo as _is_under_dynamo
from .._hooks.patches import Patches as _Patches
from .._hooks.patches import hide_from_warnings as _hide_from_warnings

__all__ = ["Integration", "Unsupported"]

_NO_RESULT = object()


class Unsupported(Exception):
    """Raised by `install` when the installed tool lacks a hook that the integration needs."""


class Integration:
    """The base class of the hooks for one tool. A subclass names the tool's module in `target`, and defines `install`.

    `install` is called right after the program has imported that module, which is never imported on its behalf.
    """

    target: str
    supported: str = "not stated"  # The versions of the tool that it works with, in words for the user.

    def __init__(self) -> None:
        # Dynamo would compile a hook along with the program, and so make other graphs and other errors.
        self._patches = _Patches(steps_aside=_is_under_dynamo)

    def install(self) -> None:
        """Puts the hooks in place, usually with `wrap`."""
        raise NotImplementedError

    def uninstall(self) -> None:
        """Undoes each `wrap`."""
        self._patches.undo()

    def require(self, path: str) -> Any:
        """The object at `module:attribute.attribute`. Raises `Unsupported` if there is none."""
        module, _, attributes = path.partition(":")
        try:
            found = sys.modules.get(module) or importlib.import_module(module)
            for name in filter(None, attributes.split(".")):
                found = getattr(found, name)
        except (ImportError, AttributeError):
            raise Unsupported(f"{path} is missing") from None
        return found

    def wrap(self, path: str, around: Callable[..., Any]) -> None:
        """Sends calls of the function at `path` to `around(original, *args, **kwargs)`.

        If `around` itself raises, that is logged once and the program gets the result of its last call of
        `original`, which is called now if it has not been.
        """
        self.require(path)
        last_separator = max(path.rfind("."), path.rfind(":"))
        owner = self.require(path[:last_separator])
        name = path[last_separator + 1 :]
        self._patches.wrap(owner, name, _guarded(path, _hide_from_warnings(around)))


class _Original:
    """The tool's function as a hook receives it. It remembers whether it was called, and what it last returned.

    Its own attributes are private so that they hide none of the function's, which a hook may read.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._was_called = False
        self._result: Any = _NO_RESULT

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    @_hide_from_warnings
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._was_called = True
        self._result = _NO_RESULT  # If this call raises, the result of an earlier one must not be left here.
        self._result = self._function(*args, **kwargs)
        return self._result


def _guarded(path: str, around: Callable[..., Any]) -> Callable[..., Any]:
    """The hook `around`, changed so that an exception of its own never reaches the program."""

    @_hide_from_warnings
    def guarded(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        original = _Original(function)
        try:
            return around(original, *args, **kwargs)
        except Exception:
            if original._was_called and original._result is _NO_RESULT:
                raise  # The tool itself raised, and the program must see that.
            _log_internal_error(f"the hook on {path}")
        if original._result is _NO_RESULT:
            return function(*args, **kwargs)
        return original._result

    return guarded
