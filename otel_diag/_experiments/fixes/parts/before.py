"""Changes a converter's arguments."""

import functools
import inspect
import pkgutil
import sys
from typing import Any


def before(path: str) -> Any:
    """Lets the decorated function change the arguments of each call of the function at `path`."""
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(owner_path)
    original = getattr(owner, name)
    names = list(inspect.signature(original).parameters)

    def decorate(change: Any) -> Any:
        @functools.wraps(original)
        def changed(*args: Any, **kwargs: Any) -> Any:
            arguments = dict(zip(names, args, strict=False)) | kwargs
            change(arguments)
            return original(*[arguments.pop(each) for each in names[: len(args)]], *args[len(names) :], **arguments)

        # A package may offer one function in several of its modules.
        modules = [module for key, module in list(sys.modules.items()) if key.split(".")[0] == path.split(".")[0]]
        for each in [owner, *(each for each in modules if getattr(each, "__dict__", {}).get(name) is original)]:
            setattr(each, name, changed)
        return change

    return decorate
