"""Reversible changes to other modules and their classes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._values.static import MISSING, class_member


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any, Any, list[bool]]] = []

    def replace(self, owner: Any, name: str, replacement: Any) -> list[bool]:
        before, in_force = vars(owner).get(name, MISSING), [True]
        setattr(owner, name, replacement)
        self._made.append((owner, name, before, replacement, in_force))
        return in_force

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Sends calls of a function or method to `around(original, *args, **kwargs)`."""
        member = class_member(owner, name) if isinstance(owner, type) else MISSING  # Unbound, even if inherited.
        if not isinstance(member, staticmethod | classmethod):
            member = getattr(owner, name)
        descriptor = type(member) if isinstance(member, staticmethod | classmethod) else None
        original = member.__func__ if descriptor else member

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs) if in_force else original(*args, **kwargs)

        in_force: list[bool] = []
        in_force = self.replace(owner, name, descriptor(patched) if descriptor else patched)

    def undo(self) -> None:
        """A patch that someone has since wrapped or copied stays where it is, but does nothing."""
        while self._made:
            owner, name, before, replacement, in_force = self._made.pop()
            in_force.clear()
            if vars(owner).get(name) is replacement:
                delattr(owner, name) if before is MISSING else setattr(owner, name, before)
