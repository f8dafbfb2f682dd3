"""Remembers which Python recorded a failed node, in the user's state folder.

The path is not kept in the run. A run may come from anywhere, and must not be able to name a program to start.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from functools import cache
from pathlib import Path

from .._base.guard import reraise_signal_exception
from .table import state_folder


def _file_for(run: str, key: str) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.realpath(run)) + key.encode(errors="replace")).hexdigest()[:32]
    return Path(state_folder(), "pythons", f"{name}.json")


@cache
def remember_this_python(run: str) -> str:
    """Returns the key by which `python_of` finds it again."""
    key = hashlib.sha256(os.fsencode(sys.executable)).hexdigest()[:16]
    file = _file_for(run, key)
    try:
        file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        for earlier in file.parent.glob("*.json"):
            if not os.path.isdir(_read(earlier).get("run", "")):
                earlier.unlink(missing_ok=True)
        temporary = file.with_suffix(f".{os.getpid()}")
        temporary.touch(mode=0o600)
        temporary.write_text(json.dumps({"run": os.path.realpath(run), "python": sys.executable}))
        temporary.replace(file)
    except OSError:
        reraise_signal_exception()  # The run then counts as a copy, for which `repro` asks for a Python.
    return key


def python_of(run: str, key: str) -> str | None:
    """None for a run that was not recorded at this place on this machine."""
    return _read(_file_for(run, key)).get("python")


def _read(file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(file.read_text()))
    except (OSError, ValueError, TypeError):
        reraise_signal_exception()
        return {}
