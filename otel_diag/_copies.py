"""Loads second copies of modules for otel_diag's own use, which the program's mocks and monkey patches do not reach.

Nor does the program find the module imported already, which for `ssl` would break a later `gevent.monkey.patch_all()`.
"""

from __future__ import annotations

import _io
import builtins
import os
import sys
from _thread import RLock
from collections.abc import Collection, Mapping, Sequence
from importlib.machinery import BuiltinImporter, PathFinder, SourceFileLoader, SourcelessFileLoader
from importlib.util import module_from_spec, resolve_name
from types import ModuleType
from typing import Any

# The name of each copy begins with this, and so does that of its logger.
PREFIX = f"{__name__}."


class Copies:
    """Copies of some top-level packages. Where one of them imports another, it gets the copy.

    `stand_ins` are ready objects that take the place of modules, by name.
    """

    def __init__(self, packages: Collection[str] = (), stand_ins: Mapping[str, Any] | None = None) -> None:
        self._stand_ins = stand_ins or {}
        self._packages = {*packages, *self._stand_ins}
        self._modules: dict[str, ModuleType] = {}
        self._builtins = {**vars(builtins), "open": _io.open, "__import__": self._import_statement}
        self._lock = RLock()
        self._unfinished_loads = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._recover_from_fork)

    def load(self, name: str) -> Any:
        """The copy of the module with this full name."""
        if name in self._stand_ins:
            return self._stand_ins[name]
        with self._lock:
            parent_name, _, last_part = name.rpartition(".")
            parent = self.load(parent_name) if parent_name else None
            if name not in self._modules:  # Its package may have just imported it.
                self._unfinished_loads += 1
                try:
                    self._execute(name, parent)
                except BaseException:
                    self._modules.pop(name, None)
                    raise
                finally:
                    self._unfinished_loads -= 1
                if parent is not None:
                    setattr(parent, last_part, self._modules[name])
            return self._modules[name]

    def _execute(self, name: str, parent: ModuleType | None) -> None:
        folders = getattr(parent, "__path__", []) if parent else None
        spec = BuiltinImporter.find_spec(name) or PathFinder.find_spec(name, folders)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        loader: Any = spec.loader
        is_python = isinstance(loader, SourceFileLoader | SourcelessFileLoader) or hasattr(loader, "archive")
        if not is_python:
            module = self._modules[name] = module_from_spec(spec)
            loader.exec_module(module)
            return
        module = self._modules[name] = sys.modules[PREFIX + name] = ModuleType(PREFIX + name)
        vars(module).update(__builtins__=self._builtins, __file__=spec.origin, __package__=PREFIX + (spec.parent or ""))
        if spec.submodule_search_locations is not None:
            module.__path__ = list(spec.submodule_search_locations)
        exec(loader.get_code(name), vars(module))

    def _import_statement(
        self, name: str, namespace: Any = None, _: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> Any:
        """Stands in for `__import__` in the code of the copies."""
        if level:
            name = resolve_name("." * level + name, namespace["__package__"].removeprefix(PREFIX))
        package = name.partition(".")[0]
        if package not in self._packages:
            return builtins.__import__(name, fromlist=fromlist)
        module = self.load(name)
        for member in fromlist or ():
            if hasattr(module, "__path__") and not hasattr(module, member) and member != "*":
                self.load(f"{name}.{member}")
        return module if fromlist else self.load(package)

    def _recover_from_fork(self) -> None:
        """A thread that the child lacks may have been in the middle of loading."""
        self._lock = RLock()
        if self._unfinished_loads:
            self._unfinished_loads = 0
            self._modules = {}
