"""Reversible changes to other modules and their classes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, TypeVar

from .._base.hidden_frames import HIDDEN_FILE_SUFFIX, hide_from_warnings
from .._source.tracebacks import drop_own_frames
from .._values.static import MISSING, class_member

F = TypeVar("F", bound=Callable[..., Any])


def hide_hook(hook: F) -> F:
    """Hides an integration's hook, and the functions and methods beside it through which it may call the tool."""
    plain = hook.func if isinstance(hook, functools.partial) else hook
    owner = type(getattr(plain, "__self__", None))
    pending = [getattr(plain, "__func__", plain)]
    for function in pending:
        if type(function) is FunctionType and not function.__code__.co_filename.endswith(HIDDEN_FILE_SUFFIX):
            hide_from_warnings(function)
            namespace = function.__globals__
            for name in function.__code__.co_names:
                helpers = (namespace.get(name), class_member(owner, name))
                pending += [each for each in helpers if type(each) is FunctionType and each.__globals__ is namespace]
    return hook


class _Unbinding(staticmethod):  # type: ignore[type-arg]
    """Replaces a builtin or a bound method, neither of which gains a `self` when a class keeps it as an attribute."""

    def __get__(self, *_: object) -> Any:
        return self

    def __reduce__(self) -> str:
        return self.__func__.__qualname__

    def __repr__(self) -> str:
        return repr(self.__func__.__wrapped__)  # type: ignore[attr-defined]


class Patch:
    """One replaced attribute. A replacement that outlives its undoing looks at `is_active`, and then steps aside."""

    def __init__(self, owner: Any, name: str, replacement: Any) -> None:
        self.is_active = True
        self._owner = owner
        self._name = name
        self._replacement = replacement
        self._original = vars(owner).get(name, MISSING)

    def apply(self) -> None:
        setattr(self._owner, self._name, self._replacement)

    def undo(self) -> None:
        self.is_active = False
        if vars(self._owner).get(self._name) is not self._replacement:
            return  # Someone has patched over ours since, and restoring the original would remove theirs.
        if self._original is MISSING:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._original)


class Patches:
    """A group of patches that are undone together."""

    def __init__(self, steps_aside: Callable[[], bool] = bool) -> None:
        """While `steps_aside` gives True, a wrapped function is called as if it were not wrapped."""
        self._steps_aside = steps_aside
        self._applied: list[Patch] = []

    def apply(self, patch: Patch) -> None:
        patch.apply()
        self._applied.append(patch)

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Sends calls of a function or method to `around(original, *args, **kwargs)`."""
        # `getattr` would bind a static or class method, so those are taken from the class that declares them.
        member = class_member(owner, name) if isinstance(owner, type) else MISSING
        descriptor = type(member) if isinstance(member, staticmethod | classmethod) else None
        original = member.__func__ if descriptor else getattr(owner, name)
        if not isinstance(owner, type) and isinstance(original, BuiltinFunctionType | MethodType | _Unbinding):
            descriptor = _Unbinding
        steps_aside = self._steps_aside
        hide_from_warnings(around)

        # Dynamo can trace `patched` only if all that it closes over are functions.
        def is_active() -> bool:
            return patch.is_active

        @functools.wraps(original)
        @hide_from_warnings
        def patched(*args: Any, **kwargs: Any) -> Any:
            if steps_aside() or not is_active():
                return original(*args, **kwargs)
            try:
                return around(original, *args, **kwargs)
            except BaseException as error:
                drop_own_frames(error)
                raise

        patch = Patch(owner, name, descriptor(patched) if descriptor else patched)
        self.apply(patch)

    def __len__(self) -> int:
        return len(self._applied)

    def undo(self, keeping: int = 0) -> None:
        """Undoes all but the first few."""
        while len(self._applied) > keeping:
            self._applied.pop().undo()
