"""Copies what a fork would inherit from the program's process, as far as that bears on a conversion."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ..._conversion.onnx_model import own_runs
from ..._graph import fx
from ..._source import locations
from ..._tracing.state import tracing
from ..._values.static import instance_dict
from ..stand_ins import InHelper
from .pickler import is_users_module

_OWN_PACKAGE = __name__.partition(".")[0]
_MAX_ENTRIES = 20_000  # A larger dictionary is a cache, and no registry.
_MAX_FILLED_IN = 64


class End(NamedTuple):
    worker: Any


class Start:
    """The helper first takes on the program's folder, command, settings and imports."""

    def __reduce__(self) -> tuple[Any, ...]:
        settings = tracing.ensure_config().settings
        own = {"enabled": "false", "dir": settings.folder, "formatter": None}
        facts = own_runs(), locations.kept_sources(), locations.TOOLS, dict(fx.helper_frames)
        folder = ""
        with suppress(OSError):
            folder = os.getcwd()
        commands = sys.argv, sys.orig_argv
        return _start, (folder, commands, tracing.ensure_config().given | own, facts, list(_packages()))


def _packages() -> dict[str, ModuleType]:
    """The modules of installed packages. One that is still being imported may be the very one that converts."""
    found = {}
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package not in sys.stdlib_module_names and package != _OWN_PACKAGE and locations.file_of(module):
            spec = instance_dict(module).get("__spec__")
            is_imported = getattr(spec, "name", None) == name and not getattr(spec, "_initializing", False)
            if is_imported and not is_users_module(module):
                found[name] = module
    return found


def _start(folder: str, commands: Any, settings: dict[str, Any], facts: Any, modules: list[str]) -> None:
    runs, sources, tools, helper_frames = facts
    sys.argv[:], sys.orig_argv[:] = commands
    tracing.configure(settings)
    own_runs().update(runs)
    locations.TOOLS[:] = tools
    fx.helper_frames.update(helper_frames)
    for file, source in sources.items():
        locations.keep_source(file, source)
    for name in modules:
        with suppress(Exception, SystemExit):
            importlib.import_module(name)
    with suppress(OSError):
        os.chdir(folder)  # The paths that lead to the model's lines may be relative.


def changes_to_packages(is_users: Callable[[object], bool]) -> list[object]:
    """The user's functions and classes that the program has put into installed packages, and the settings of torch."""
    changes: list[object] = []
    aliases: list[tuple[str, str, str, str]] = []
    if "torch" in sys.modules:
        from .torch_state import torch_state

        changes += torch_state()
    for name, module in _packages().items():
        is_tool = name.partition(".")[0] in locations.TOOLS
        for key, value in list(instance_dict(module).items()):
            cls = type(value)
            if is_users(value):
                changes.append(InHelper(_set, name, [key], value))
            elif issubclass(cls, type):
                members = type.__dict__["__dict__"].__get__(value)
                for each, member in list(members.items()) if members.get("__module__") == name else ():
                    function = member.__func__ if type(member) in (classmethod, staticmethod) else member
                    if type(function) is FunctionType and is_users(function):
                        changes.append(InHelper(_set, name, [key, each], member))
            elif cls in (FunctionType, BuiltinFunctionType):
                if value.__name__ != key and value.__module__:
                    aliases.append((name, key, value.__module__, value.__name__))
            elif not key.startswith("__") and (is_tool or "registry" in key.lower()):
                for path, registry in _dictionaries_in(key, value):
                    # A library may note its models as they are made, and a copy is made without `__init__`.
                    is_whole = not is_tool and dict.__len__(registry) <= _MAX_FILLED_IN
                    pairs = list(dict.items(registry))
                    changes += [InHelper(_fill_in, name, path, dict(pairs))] * is_whole
                    if entries := [pair for pair in pairs if is_users(pair[0]) or is_users(pair[1])]:
                        changes.append(InHelper(_register, name, path, entries))
    return [InHelper(_rebind, aliases), *changes]


def _dictionaries_in(key: str, value: Any) -> Iterator[tuple[list[str], dict[Any, Any]]]:
    """A registry is a dictionary, or an object that has one."""
    is_registry = "registry" in key.lower() and not issubclass(type(value), ModuleType | dict)
    inner = [([key, name], each) for name, each in instance_dict(value).items()] if is_registry else []
    for path, each in [([key], value), *inner]:
        if issubclass(type(each), dict) and dict.__len__(each) <= _MAX_ENTRIES and "cache" not in path[-1].lower():
            yield path, each


def _found(module: str, path: list[str]) -> Any:
    found = sys.modules[module]
    for name in path:
        found = getattr(found, name)
    return found


def _set(module: str, path: list[str], value: object) -> None:
    with suppress(KeyError, AttributeError, TypeError):
        setattr(_found(module, path[:-1]), path[-1], value)


def _rebind(aliases: list[tuple[str, str, str, str]]) -> None:
    """The program may have put one of a package's functions in the place of another, as in `F.mish = F.silu`."""
    for module, key, home, name in aliases:
        with suppress(KeyError):
            if getattr(vars(sys.modules[module])[key], "__name__", name) == key:
                setattr(sys.modules[module], key, vars(sys.modules[home])[name])


def _fill_in(module: str, path: list[str], entries: dict[Any, Any]) -> None:
    with suppress(KeyError, AttributeError):
        _found(module, path).update(entries | dict(_found(module, path)))


def _register(module: str, path: list[str], entries: list[Any]) -> None:
    with suppress(KeyError, AttributeError):
        _found(module, path).update(entries)
