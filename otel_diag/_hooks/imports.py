"""Runs a hook once the program itself has imported a module."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from .._base.guard import SuppressRecording, log_internal_error
from .._values.static import instance_dict

Hook = Callable[[ModuleType], None]
SearchHook = Callable[[str, Sequence[str] | None], None]


class _Watch(NamedTuple):
    """A hook, and the modules that it waits for."""

    names: Collection[str]
    matches: Callable[[str], bool] | None
    hook: Hook

    def wants(self, name: str) -> bool:
        return name in self.names or (self.matches is not None and self.matches(name))


class _Watcher:
    """An import finder that lets the others find a watched module, and then marks its spec or swaps in our loader.

    `wrapt` has such a finder, but it would import `asyncio` into every traced process.
    """

    def __init__(self) -> None:
        self.watches: list[_Watch] = []
        self._names: set[str] = set()
        self._has_patterns = False
        self.on_search: SearchHook | None = None

    def set_watches(self, watches: list[_Watch]) -> None:
        self.watches = watches
        self._names = {name for watch in watches for name in watch.names}
        self._has_patterns = any(watch.matches for watch in watches)
        if watches and self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        elif not watches and self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
        if self.on_search is not None:
            self.on_search(name, path)
        # This is asked thousands of times while torch is imported, so the usual answer comes first.
        if name not in self._names and not (self._has_patterns and any(each.wants(name) for each in self.watches)):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else ():
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self._mark(spec, is_plain_import=_is_plain_import(sys._getframe(1)))
                return spec
        return None

    def _mark(self, spec: ModuleSpec, *, is_plain_import: bool) -> None:
        """Only reloads and modules loaded by hand get our loader, whose frame shows in warnings and tracebacks."""
        if is_plain_import and type(spec) is ModuleSpec:
            spec.__class__ = _WatchedSpec
        elif hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]


def _is_plain_import(searcher: FrameType) -> bool:
    """Whether the import system itself is about to load the module, which it has asked us to find from this frame."""
    return searcher.f_back is not None and searcher.f_back.f_code.co_name == "_find_and_load_unlocked"


class _WatchedSpec(ModuleSpec):
    """Runs the hooks when the import system marks the module as loaded, and is a plain spec again from then on."""

    def __setattr__(self, name: str, value: object) -> None:
        try:
            # The hooks come first, so that another thread that imports the module waits for them too.
            if name == "_initializing" and not value:
                self.__class__ = ModuleSpec  # type: ignore[assignment]
                if (module := sys.modules.get(self.name)) is not None:
                    _run_hooks(self.name, module)
        finally:
            object.__setattr__(self, name, value)


class _Loader:
    """Loads a module with its real loader, which it leaves in its place, and then runs the hooks."""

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
        _run_hooks(name, sys.modules.get(name, module))


_watcher = _Watcher()
_modules_being_hooked: set[str] = set()


def _run_hooks(name: str, module: ModuleType) -> None:
    _modules_being_hooked.add(name)
    try:
        for watch in _watcher.watches:
            if watch.wants(name):
                _run(watch.hook, module)
    finally:
        _modules_being_hooked.discard(name)


def _run(hook: Hook, module: ModuleType) -> None:
    try:
        with SuppressRecording():
            hook(module)
    except Exception:
        log_internal_error(f"patching {module.__name__}")


def when_imported(
    hook: Hook, names: Collection[str] = (), matches: Callable[[str], bool] | None = None
) -> Callable[[], None]:
    """Calls `hook` with each module that is named or matches, now or right after its import.

    Returns a function that stops the watching.
    """
    watch = _Watch(names, matches, hook)
    _watcher.set_watches([*_watcher.watches, watch])
    for name in list(sys.modules if matches else names):
        if watch.wants(name) and (module := sys.modules.get(name)) is not None and not _waits_for_import(module):
            _run(hook, module)
    return lambda: _watcher.set_watches([each for each in _watcher.watches if each is not watch])


def _waits_for_import(module: ModuleType) -> bool:
    """A tool that imports otel_diag itself is only half made by then, so its hooks wait for the end of its import."""
    spec = instance_dict(module).get("__spec__")
    if spec is None or not getattr(spec, "_initializing", False) or spec.name in _modules_being_hooked:
        return False
    if type(spec) is ModuleSpec:
        spec.__class__ = _WatchedSpec
    return type(spec) is _WatchedSpec


def before_each_import(hook: SearchHook | None) -> None:
    """Calls `hook` with each module's name and its package's path, for as long as any module is being watched for."""
    _watcher.on_search = hook
