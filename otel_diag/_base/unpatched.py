"""The clock, the threads and the files as Python itself provides them, for the journal and the shipper.

A test that mocks `open` or `time.sleep` must not see our calls, nor answer them. And under gevent the shipper must be
a real thread: the program would wait for a greenlet, and a forked child would inherit it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = ["open", "os", "thread", "time"]

if TYPE_CHECKING:
    import _thread as thread
    import os
    import time
    from builtins import open  # noqa: UP029
else:
    import os as _public_os
    import sys
    from _io import open
    from importlib.machinery import BuiltinImporter
    from types import SimpleNamespace

    def _new_instance(name: str) -> object:
        """A built-in module keeps its functions in C, so a new instance has none of the program's patches."""
        module = BuiltinImporter.create_module(BuiltinImporter.find_spec(name))
        BuiltinImporter.exec_module(module)
        return module

    thread = _new_instance("_thread")
    time = _new_instance("time")
    # Mocks replace the functions of `os`, and leave those of the module that it takes them from.
    _functions = {name: member for name, member in vars(sys.modules[_public_os.name]).items() if callable(member)}
    os = SimpleNamespace(**vars(_public_os) | _functions)
