"""Records the versions of Python, and of the converters and frameworks that the program imports."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import ModuleType

from .._base.own_imports import own_imports
from .._hooks.imports import when_imported
from .._source.locations import TOOLS, file_of, owner_of
from .._values.static import instance_dict
from .._values.text import label
from . import watcher_link
from .state import tracing

# An upgrade of one of these breaks conversions about as often as that of a converter.
_LIBRARIES = (
    "diffusers", "google.protobuf", "numpy", "optimum", "sklearn", "timm", "torchaudio", "torchvision", "transformers",
)  # fmt: skip
# functorch is a part of torch, and has its version.
_WATCHED = tuple(name for name in (*TOOLS, *_LIBRARIES) if name != "functorch")
_MAX_VERSION_LENGTH = 100

_stop_watching_imports: Callable[[], None] | None = None


def _record(name: str, version: str, folder: str = "") -> None:
    # Each is recorded at once, because a crash leaves no later chance.
    version = label(version, _MAX_VERSION_LENGTH)
    tracing.add_journal_note("version", {"name": name, "version": version})
    watcher_link.tell(imported=[name, version, folder])


def _record_import(module: ModuleType) -> None:
    name = module.__name__
    version = version_of(name)
    file = file_of(module) if name in TOOLS else None
    if version:
        _record(name.removeprefix("google."), version, os.path.dirname(file or ""))


def version_of(name: str) -> str | None:
    """The version of a package that has been imported."""
    version = instance_dict(sys.modules.get(name)).get("__version__")
    return str(version) if isinstance(version, str) else _installed_version(name)


def watch_tools(names: list[str]) -> None:
    """Counts an integration's packages among the tools, whose versions are recorded and whose lines are not blamed."""
    if new := [name for name in names if name not in TOOLS]:
        TOOLS.extend(new)
        owner_of.cache_clear()
        if _stop_watching_imports is not None:
            when_imported(_record_import, new)


def record_installed(name: str) -> None:
    """For a package that bears on the result, though the program itself has not imported it."""
    if name not in sys.modules and (version := _installed_version(name)):
        _record(name, version)


def _installed_version(name: str) -> str | None:
    """For a package that does not state its version, as ExecuTorch."""
    with own_imports:
        from importlib import metadata

    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def set_enabled(enabled: bool) -> None:
    global _stop_watching_imports
    if enabled and _stop_watching_imports is None:
        _record("python", sys.version.partition(" ")[0])
        _stop_watching_imports = when_imported(_record_import, _WATCHED)
    elif not enabled and _stop_watching_imports is not None:
        _stop_watching_imports()
        _stop_watching_imports = None
