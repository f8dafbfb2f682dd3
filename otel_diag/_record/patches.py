"""Reversible changes to other modules, made only once the program itself has imported them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from .._guard import Silence, fault

_ABSENT: Any = object()
Hook = Callable[[ModuleType], None]


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any, Any, list[bool]]] = []

    def replace(self, owner: Any, name: str, replacement: Any) -> list[bool]:
        before, in_force = vars(owner).get(name, _ABSENT), [True]
        setattr(owner, name, replacement)
        self._made.append((owner, name, before, replacement, in_force))
        return in_force

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Sends calls of a function or method to `around(original, *args, **kwargs)`."""
        member = vars(owner).get(name) or getattr(owner, name)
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
                delattr(owner, name) if before is _ABSENT else setattr(owner, name, before)


class _Watcher:
    """A finder that finds nothing itself. (`wrapt` has one, but imports `asyncio` into every traced process.)"""

    def __init__(self) -> None:
        self.watches: list[tuple[Callable[[str], bool], Hook]] = []

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
        if not any(matches(name) for matches, _ in self.watches):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else ():
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        name = module.__name__
        self._loader.exec_module(module)
        for matches, hook in list(_watcher.watches):
            if matches(name):
                _run(hook, sys.modules.get(name, module))


_watcher = _Watcher()


def _run(hook: Hook, module: ModuleType) -> None:
    try:
        with Silence():
            hook(module)
    except Exception:
        fault(f"patching {module.__name__}")


def when_imported(matches: Callable[[str], bool], hook: Hook) -> Callable[[], None]:
    """Calls `hook` with each matching module, now or right after its import. Returns a function that stops that."""
    watch = (matches, hook)
    _watcher.watches.append(watch)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    for name, module in list(sys.modules.items()):
        if module is not None and matches(name):
            _run(hook, module)

    def stop() -> None:
        if watch in _watcher.watches:
            _watcher.watches.remove(watch)
        if not _watcher.watches and _watcher in sys.meta_path:
            sys.meta_path.remove(_watcher)

    return stop
