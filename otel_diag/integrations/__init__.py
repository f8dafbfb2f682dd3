"""Traces third-party tools with no change to their code. docs/writing-an-integration.md shows how to add one."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from .._guard import log_internal_error as _log_internal_error
from .._hooks.patches import Patches as _Patches

__all__ = ["Integration", "Unsupported"]


class Unsupported(Exception):
    """Raised by `install` when the installed tool lacks a hook that the integration needs."""


class Integration:
    """`install` is called right after the program has imported the module `target`, which is never imported for it."""

    target: str
    supported: str = "not stated"  # The versions, as a user should read them.

    def __init__(self) -> None:
        self._patches = _Patches()

    def install(self) -> None:
        raise NotImplementedError

    def uninstall(self) -> None:
        """Undoes each `wrap`."""
        self._patches.undo()

    def require(self, path: str) -> Any:
        """The object at `module:attribute.attribute`."""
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
        split = max(path.rfind("."), path.rfind(":"))
        self._patches.wrap(self.require(path[:split]), path[split + 1 :], _guarded(path, around))


class _Original:
    """The function that a hook stands in front of, noting how far its call has come."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._entered = False
        self._results: tuple[Any, ...] = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._entered, self._results = True, ()
        self._results = (self._function(*args, **kwargs),)
        return self._results[0]


def _guarded(path: str, around: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        original = _Original(function)
        try:
            return around(original, *args, **kwargs)
        except Exception:
            if original._entered and not original._results:
                raise  # The tool's own.
            _log_internal_error(f"the hook on {path}")
        return original._results[0] if original._results else function(*args, **kwargs)

    return guarded
