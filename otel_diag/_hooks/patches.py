"""Reversible changes to other modules and their classes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._values.static import MISSING, class_member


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

    def __init__(self) -> None:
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

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs) if patch.is_active else original(*args, **kwargs)

        patch = Patch(owner, name, descriptor(patched) if descriptor else patched)
        self.apply(patch)

    def undo(self) -> None:
        while self._applied:
            self._applied.pop().undo()
