"""Finds the name that a misspelt one was meant to be, as Python does when it prints an uncaught exception."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports
from .tracebacks import entries_of

_LEAST_LIKENESS = 0.7


def suggested_name(error: BaseException) -> str | None:
    """This may run the program's `__dir__`, so it is only for the exception that ends a process."""
    try:
        wrong_name, candidates = _name_and_candidates(error)
        if not isinstance(wrong_name, str):
            return None
        with own_imports:
            from difflib import get_close_matches

        others = [name for name in candidates if isinstance(name, str) and name != wrong_name]
        return next(iter(get_close_matches(wrong_name, others, n=1, cutoff=_LEAST_LIKENESS)), None)
    except Exception:
        reraise_signal_exception()
        return None  # Python gives no suggestion either if the program's `__dir__` raises.


def _name_and_candidates(error: BaseException) -> tuple[object, Iterable[object]]:
    if isinstance(error, AttributeError):
        return error.name, dir(error.obj)
    if isinstance(error, ImportError):
        # Python 3.12 and later keep the name that `from module import name` did not find.
        return getattr(error, "name_from", None), dir(sys.modules.get(error.name or ""))
    entries = list(entries_of(error))
    if not isinstance(error, NameError) or not entries:
        return None, ()
    frame = entries[-1].tb_frame
    return error.name, [*frame.f_code.co_varnames, *frame.f_globals, *frame.f_builtins]
