"""Loads an integration that the user names as `script.py:Class` or `module:Class`, with no package around it."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from functools import cache
from types import ModuleType
from urllib.parse import quote, unquote

from .. import Integration, Unsupported


def load(name: str) -> type[Integration]:
    place, _, class_name = name.rpartition(":")
    cls = getattr(_module_at(place), class_name, None)
    if not (isinstance(cls, type) and issubclass(cls, Integration)):
        raise Unsupported(f"{place} has no subclass of Integration that is called {class_name}")
    if not hasattr(cls, "target"):
        raise Unsupported(f"{class_name} names no target")
    return cls


def with_absolute_path(name: str) -> str:
    """The same name for a process in any other folder. A list of names cannot hold spaces, so those are escaped."""
    place, _, class_name = name.rpartition(":")
    if not place.endswith(".py"):
        return name
    if not os.path.isfile(_path_of(place)):
        raise Unsupported(f"there is no file {_path_of(place)}")
    return f"{quote(_path_of(place))}:{class_name}"


def _path_of(script: str) -> str:
    return os.path.abspath(os.path.expanduser(unquote(script)))


def _module_at(place: str) -> ModuleType:
    if place.endswith(".py"):
        return _script(_path_of(place))
    try:
        return importlib.import_module(place)
    except ModuleNotFoundError:
        # This runs as Python starts, before the script's folder or the working folder is on `sys.path`.
        script_folders = [os.path.dirname(word) for word in sys.orig_argv[1:] if word.endswith(".py")][:1]
        paths = (os.path.join(folder, *place.split(".")) + ".py" for folder in (*script_folders, ""))
        if path := next(filter(os.path.isfile, paths), None):
            return _script(os.path.abspath(path))
        raise


@cache
def _script(path: str) -> ModuleType:
    """It gets a name below our package, so that it shadows nothing of the program's."""
    name = f"{__name__}.script_{_script.cache_info().misses}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
