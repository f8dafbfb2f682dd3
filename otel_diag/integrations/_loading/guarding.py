"""Keeps a hook's own errors from the program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from ..._base.guard import log_internal_error
from ..._base.hidden_frames import hide_from_warnings
from ..._base.own_imports import own_imports
from ..._hooks.patches import Patches, hide_hook

_NO_RESULT = object()


class _Original:
    """The tool's function as a hook receives it. It remembers how its last call ended.

    Its own attributes are private so that they hide none of the function's, which a hook may read.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._result: Any = _NO_RESULT
        self._error: BaseException | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    @hide_from_warnings
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._error = None
        try:
            self._result = self._function(*args, **kwargs)
        except BaseException as error:
            self._error = error
            raise
        return self._result


def guarded(path: str, around: Callable[..., Any]) -> Callable[..., Any]:
    """The hook `around`, changed so that an exception of its own never reaches the program."""

    @hide_from_warnings
    def guarded_hook(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        original = _Original(function)
        try:
            try:
                return around(original, *args, **kwargs)
            except Exception as error:
                if error is original._error:
                    raise
                log_internal_error(f"the hook on {path}")
                _note_failure_of(path)
            # This is outside the handler, so that the hook's error does not become the context of the tool's.
            if original._error is not None:
                raise original._error
            return function(*args, **kwargs) if original._result is _NO_RESULT else original._result
        finally:
            original._error = None  # Its traceback holds this frame, and the cycle would keep the tool's frames alive.

    return guarded_hook


def _note_failure_of(path: str) -> None:
    """The summary must say why a part of the trace is missing."""
    from ..._tracing.state import tracing

    text = f"the hook on {path} failed, perhaps because the tool has changed, so some of its work is not recorded"
    tracing.add_journal_note("integration", {"text": text})


def hooked(function: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    """Like `Integration.wrap`, for a function that a tool keeps in a table, and not under a name."""
    holder = SimpleNamespace(function=function)
    Patches().wrap(holder, "function", guarded(getattr(function, "__name__", "a function"), hide_hook(around)))
    wrapped: Callable[..., Any] = holder.function
    return wrapped


def arguments(
    original: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], *names: str
) -> dict[str, Any]:
    """The arguments that a hook's call was given, by the names of the tool's parameters.

    `names` are those of the parameters, for a function whose decorator hides them.
    """
    with own_imports:
        import inspect

    parameters = names or inspect.signature(getattr(original, "_function", original)).parameters
    given = dict(zip(parameters, args, strict=False)) | dict(kwargs)
    return {name: given[name] for name in (*parameters, *given) if name in given}
