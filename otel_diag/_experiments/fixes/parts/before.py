"""Changes a converter's arguments."""

import atexit
import collections
import functools
import inspect
import sys
from typing import Any

from .wrap import running_lines, wrap


def before(path: str, at: Any = ()) -> Any:
    """Lets the decorated function change the arguments of the function at `path`.

    `at` chooses the call, by the text of a line and the number of the call from that line. Without it, all are changed.
    """
    counts: collections.Counter[str] = collections.Counter()
    warn = functools.partial(print, f"fix.py: the call of {path} was not found, and so not changed", file=sys.stderr)

    def around(change: Any, original: Any, args: Any, kwargs: Any) -> Any:
        lines = {line for line, _ in at}.intersection(running_lines())
        counts.update(lines)
        if at and not any((line, counts[line]) in at for line in lines):
            return original(*args, **kwargs)
        atexit.unregister(warn)
        names = list(inspect.signature(original).parameters)
        arguments = dict(zip(names, args, strict=False)) | kwargs
        change(arguments)
        return original(*[arguments.pop(each) for each in names[: len(args)]], *args[len(names) :], **arguments)

    atexit.register(warn)
    return lambda change: wrap(path, functools.partial(around, change))
