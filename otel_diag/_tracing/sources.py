"""Keeps the text of the user's files as they are imported, since a model may be edited during a long conversion."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import lru_cache

from .._base.guard import log_internal_error
from .._hooks.imports import before_each_import
from .._source.locations import keep_source, owner_of, read_source
from . import watcher_link

# A checkout of a large library counts as the user's code too. The rest of it is read only when it is needed.
_MAX_CHARACTERS = 2 << 20


@lru_cache(maxsize=1024)  # Importing torch alone asks this thousands of times.
def _is_users(folder: str) -> bool:
    return owner_of(os.path.join(folder, "__init__.py")) == "user"


class _Keeper:
    """Reads the main script, the modules beside it and those of the user's packages."""

    def __init__(self) -> None:
        self._room = _MAX_CHARACTERS
        self._has_main_script = False

    def keep(self, file: str) -> None:
        # Reading a pipe, such as /dev/stdin, would take the script away from Python.
        if not os.path.isfile(file):
            return
        # Python names a file in this way too, without resolving any dots in its path.
        file = file if os.path.isabs(file) else os.path.join(os.getcwd(), file)
        source = read_source(file) if self._room > 0 else None
        keep_source(file, source)
        if source:
            self._room -= len(source)
            # A process that crashes cannot give the text, so the watcher reads it too.
            watcher_link.tell(imported_file=file)

    def keep_main_script(self) -> None:
        # The settings may be read again at any time, and by then the file may have been edited.
        if not self._has_main_script and sys.argv and sys.argv[0].endswith(".py"):
            self._has_main_script = True
            self.keep(sys.argv[0])

    def before_import(self, name: str, package_path: Sequence[str] | None) -> None:
        try:
            folder = next(iter(sys.path if package_path is None else package_path), None)
            if type(folder) is str and _is_users(folder):
                stem = os.path.join(folder, name.rpartition(".")[2])
                self.keep(stem + ".py")
                self.keep(os.path.join(stem, "__init__.py"))
        except Exception:
            log_internal_error("reading a module's source")


_keeper = _Keeper()


def set_enabled(enabled: bool) -> None:
    before_each_import(_keeper.before_import if enabled else None)
    if enabled:
        _keeper.keep_main_script()
