"""Keeps otel_diag's imports apart from a user's file that has the name of a standard module, such as `signal.py`.

Inside `with own_imports:`, such a name means the standard module. Outside, it means the user's file, as it does
untraced. Without such a file the block changes nothing. This module imports only what Python has loaded at its start.
"""

import os
import sys
from _thread import get_ident

from . import register_at_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder
    from types import ModuleType
    from typing import Any
else:
    from _frozen_importlib import FrozenImporter, ModuleSpec
    from _frozen_importlib_external import PathFinder

_STANDARD_FOLDER = os.path.dirname(getattr(os, "__file__", None) or "")
# A frozen program, as PyInstaller builds, has only one module of each name.
_SHADOWABLE = frozenset(() if hasattr(sys, "frozen") else sys.stdlib_module_names).difference(sys.builtin_module_names)
_OWN_PREFIX = __name__.partition(".")[0] + "."


class _OwnImports:
    """The `with` block, and the import finder that serves it."""

    def __init__(self) -> None:
        self._covers_own_modules = False
        self._depths: dict[int, int] = {}  # How many blocks each thread is in.
        self._shadowed: set[str] = set()
        # The user's modules with those names while a block is open, and the standard ones at other times.
        self._set_aside: dict[str, ModuleType] = {}

    def cover_own_modules(self, is_on: bool) -> None:
        """While this is on, each module of otel_diag is loaded inside the block."""
        self._covers_own_modules = is_on
        self._update_finder()

    def __enter__(self) -> None:
        is_first = not self._depths
        self._depths[get_ident()] = self._depths.get(get_ident(), 0) + 1
        if is_first:
            self._update_finder()
            if _STANDARD_FOLDER in sys.path:
                self._shadowed.update(filter(_is_users_module, _SHADOWABLE.intersection(list(sys.modules))))
            self._swap()

    def __exit__(self, *_: object) -> None:
        if depth := self._depths.pop(get_ident(), 1) - 1:
            self._depths[get_ident()] = depth
        elif not self._depths:
            self._swap()
            self._update_finder()

    def after_fork_in_child(self) -> None:
        """The child lacks the other threads, so their blocks never end."""
        if self._depths and get_ident() not in self._depths:
            self._depths.clear()
            self.__exit__()

    def _swap(self) -> None:
        if self._shadowed:
            names = [name for name in list(sys.modules) if name.partition(".")[0] in self._shadowed]
            present = {name: sys.modules.pop(name) for name in names}
            sys.modules.update(self._set_aside)
            self._set_aside = present

    def _update_finder(self) -> None:
        is_needed = self._covers_own_modules or bool(self._depths)
        # The list is replaced, because an import in another thread may be going through it.
        if is_needed != (self in sys.meta_path):
            sys.meta_path = [self, *sys.meta_path] if is_needed else [each for each in sys.meta_path if each != self]

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None) -> "Any":
        if get_ident() in self._depths:
            return self._find_standard_module(name) if name in _SHADOWABLE else None
        if name.startswith(_OWN_PREFIX) and (spec := PathFinder.find_spec(name, path)) and spec.loader:
            spec.loader = _LoaderInsideBlock(spec)  # type: ignore[assignment]
            return spec
        return None

    def _find_standard_module(self, name: str) -> ModuleSpec | None:
        if _STANDARD_FOLDER not in sys.path or FrozenImporter.find_spec(name):
            return None
        position = sys.path.index(_STANDARD_FOLDER)
        users = PathFinder.find_spec(name, sys.path[:position])
        # A folder without `__init__.py` has no origin, and hides no module.
        if users is None or users.origin is None:
            return None
        self._shadowed.add(name)
        return PathFinder.find_spec(name, sys.path[position:])


def _is_users_module(name: str) -> bool:
    try:
        file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]  # This wakes no lazy module.
    except (AttributeError, KeyError):
        return False
    # A package may replace a standard module on purpose, as setuptools does with distutils.
    return str(file).endswith(".py") and not file.startswith(_STANDARD_FOLDER) and "-packages" not in file


class _LoaderInsideBlock:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        with own_imports:
            self._loader.exec_module(module)


own_imports = _OwnImports()
register_at_fork(after_in_child=own_imports.after_fork_in_child)
