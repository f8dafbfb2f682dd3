"""What the changes of arguments and the rewrites both need."""

import functools
import linecache
import pkgutil
import sys
import traceback
from typing import Any


def wrap(path: str, around: Any) -> None:
    """Sends the calls of the function at `path` to `around(original, args, kwargs)`."""
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(owner_path)
    original = getattr(owner, name)
    wrapped = functools.wraps(original)(lambda *args, **kwargs: around(original, args, kwargs))
    # A package may offer one function in several of its modules.
    modules = [module for key, module in list(sys.modules.items()) if key.split(".")[0] == path.split(".")[0]]
    for each in [owner, *(each for each in modules if getattr(each, "__dict__", {}).get(name) is original)]:
        setattr(each, name, wrapped)


def running_lines() -> list[str]:
    return [linecache.getline(frame.f_code.co_filename, at).strip() for frame, at in traceback.walk_stack(None)]
