"""Notices the libraries that replace the handlers of SIGSEGV and its like, with their own that report a crash.

Other libraries must keep the first place, such as a JVM, which handles those signals in the course of its work.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._base.own_imports import own_imports
from .._hooks.imports import when_imported
from .._hooks.patches import Patches

_REPLACING_AT_IMPORT = ("paddle", "tvm", "tvm_ffi")
_DATA_LOADER = "torch.utils.data._utils.signal_handling"
_FATAL_SIGNALS = ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV")
_SIGACTION_BYTES = 256  # This is more than `struct sigaction` takes on any system.


def call_after_replacements(restore: Callable[[], None]) -> None:
    def after_setting_handlers(set_handlers: Callable[..., None], /, *args: Any) -> None:
        set_handlers(*args)
        restore()

    def hook(module: ModuleType) -> None:
        if module.__name__ != _DATA_LOADER:
            restore()
        elif hasattr(module, "_set_worker_signal_handlers"):
            Patches().wrap(module, "_set_worker_signal_handlers", after_setting_handlers)

    when_imported(hook, (*_REPLACING_AT_IMPORT, _DATA_LOADER))


def put_faulthandler_first(enable: Callable[[], None], disable: Callable[[], object]) -> list[str]:
    """Has faulthandler write its dump, and then call the handlers that have replaced it. Returns their signals."""
    with own_imports:
        import ctypes
        import signal

    sigaction = ctypes.CDLL(None).sigaction
    pointer_bytes = (sys.maxsize.bit_length() + 1) // 8

    def action_for(name: str) -> bytes:
        action = ctypes.create_string_buffer(_SIGACTION_BYTES)
        sigaction(getattr(signal, name).value, None, action)
        return action.raw

    before = {name: action_for(name) for name in _FATAL_SIGNALS}
    disable()
    enable()
    # The struct begins with the handler's address.
    replaced = [name for name in before if before[name][:pointer_bytes] != action_for(name)[:pointer_bytes]]
    disable()
    for name in replaced:
        sigaction(getattr(signal, name).value, before[name], None)
    enable()
    return replaced
