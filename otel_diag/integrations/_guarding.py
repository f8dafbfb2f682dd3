"""Keeps a hook's own errors from the program, and has the tool finish the work that the hook left."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .._guard import log_internal_error
from .._hooks.patches import Patches, hide_from_warnings

# The arguments of one call, by position or by keyword.
_Arguments = dict[int | str, Any]
# A call of the tool's function that has returned: its arguments, its keywords and its result.
_Call = tuple[tuple[Any, ...], dict[str, Any], Any]


class _Original:
    """The tool's function as a hook receives it. It remembers its calls.

    Its own attributes are private so that they hide none of the function's, which a hook may read.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._calls: list[_Call] = []
        self._has_raised = False  # Its last call did not return.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    @hide_from_warnings
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._has_raised = True
        result = self._function(*args, **kwargs)
        self._has_raised = False
        self._calls.append((args, kwargs, result))
        return result


def guarded(path: str, around: Callable[..., Any]) -> Callable[..., Any]:
    """The hook `around`, changed so that an exception of its own never reaches the program."""

    @hide_from_warnings
    def guarded_hook(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        original = _Original(function)
        try:
            return around(original, *args, **kwargs)
        except Exception:
            if original._has_raised:
                raise  # The tool itself raised, and the program must see that.
            log_internal_error(f"the hook on {path}")
            _note_failure_of(path)
        if not original._calls:
            return function(*args, **kwargs)
        return _finish(function, args, kwargs, original._calls)

    return guarded_hook


def _note_failure_of(path: str) -> None:
    """The summary must say why a part of the trace is missing."""
    from .._tracing.state import tracing

    text = f"the hook on {path} failed, perhaps because the tool has changed, so some of its work is not recorded"
    tracing.add_journal_note("integration", {"text": text})


@hide_from_warnings
def _finish(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], calls: list[_Call]) -> Any:
    """The result after a hook has failed. If it was handing over a collection piece by piece, the rest goes now."""
    results = [result for _, _, result in calls]
    given = _by_place(args, kwargs)
    passed = [_by_place(positional, named) for positional, named, _ in calls]
    for place, whole in given.items():
        rest = _rest_of(whole, [each.get(place) for each in passed])
        if rest is not None:
            if rest:
                arguments = given | {place: rest}
                keywords = {name: arguments[name] for name in kwargs}
                results.append(function(*(arguments[position] for position in range(len(args))), **keywords))
            are_lists = all(type(result) is list for result in results)
            return [item for result in results for item in result] if are_lists else results[-1]
    return results[-1]


def _by_place(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Arguments:
    return {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]


def _rest_of(whole: Any, pieces: list[Any]) -> list[Any] | None:
    """The items of `whole` that follow the pieces, or None if those are not its first items in order."""
    are_pieces = all(type(piece) in (list, tuple) and piece is not whole for piece in pieces)
    if not are_pieces or not hasattr(type(whole), "__len__") or not hasattr(type(whole), "__iter__"):
        return None
    items = list(whole)
    done = [item for piece in pieces for item in piece]
    is_beginning = len(done) <= len(items) and all(one is other for one, other in zip(done, items, strict=False))
    return items[len(done) :] if is_beginning else None


def hooked(function: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    """Like `Integration.wrap`, for a function that a tool keeps in a table, and not under a name."""
    holder = SimpleNamespace(function=function)
    Patches().wrap(holder, "function", guarded(getattr(function, "__name__", "a function"), hide_from_warnings(around)))
    wrapped: Callable[..., Any] = holder.function
    return wrapped
