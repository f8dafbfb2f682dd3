"""Whether this copy is lent by `otel-diag run` to a Python that lacks it, and lacks its dependencies too.

`_bootstrap/borrow.py` imports it that way.
"""

from __future__ import annotations

import operator
import os
import sys
from typing import Any

_PACKAGE = sys.modules[__name__.partition(".")[0]]
IS_LENT: bool = getattr(getattr(_PACKAGE, "__spec__", None), "loader_state", None) == "lent"

BOOTSTRAP_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_bootstrap")

_BORROW = """
import sys
if "otel_diag" not in sys.modules:
    import runpy
    runpy.run_path(script)
"""

# What `__reduce__` returns: a function, and the arguments with which unpickling calls it.
Reduced = tuple[Any, tuple[Any, ...]]


class _CallWhenUnpickled:
    def __init__(self, call: Reduced) -> None:
        self._call = call

    def __reduce__(self) -> Reduced:
        return self._call


def pickler_file() -> str:
    """The one file of cloudpickle that a snapshot needs. It is plain Python, so it can be lent too."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("cloudpickle")
    return os.path.join(os.path.dirname(spec.origin), "cloudpickle.py") if spec and spec.origin else ""


def path_with_bootstrap(python_path: str | None) -> str:
    """The PYTHONPATH under which a Python starts tracing, with its own otel_diag or else with this one."""
    entries = python_path.split(os.pathsep) if python_path else []
    others = [entry for entry in entries if not entry.endswith(os.path.join("otel_diag", "_bootstrap"))]
    return os.pathsep.join([BOOTSTRAP_FOLDER, *others])


def after_borrowing(call: Reduced) -> Reduced:
    """Makes a pickle that needs otel_diag work in any worker, also if the program has replaced PYTHONPATH."""
    if not IS_LENT:
        return call
    borrow = exec, (_BORROW, {"script": os.path.join(BOOTSTRAP_FOLDER, "borrow.py")})
    # A tuple's items are unpickled in order, and only the second is kept.
    return operator.getitem, ((_CallWhenUnpickled(borrow), _CallWhenUnpickled(call)), 1)
