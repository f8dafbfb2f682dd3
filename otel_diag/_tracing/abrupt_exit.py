"""Does the work of exit before `os._exit`, with which every forked worker ends, and which runs no exit handler."""

from __future__ import annotations

import os
from collections.abc import Callable

from .._base.guard import log_internal_error
from .._hooks.patches import Patches
from .api import innermost_open_span
from .state import tracing

listeners: list[Callable[[], None]] = []

_patches = Patches()


def _exit(exit_now: Callable[[int], None], /, status: int) -> None:
    try:
        _deliver()
    except Exception:
        log_internal_error("delivery before os._exit")
    finally:
        exit_now(status)


def _deliver() -> None:
    for listener in listeners:
        listener()
    config = tracing.ensure_config()
    if (hosted := tracing.hosted_recorder) is not None:
        hosted.flush_before_exit(config.settings.exit_timeout)
    if config.is_supervised:
        return
    if innermost_open_span() is None:
        tracing.finish()
    else:
        # The journal is left unsealed, since the process does die in the middle of its work.
        for output in tracing.outputs:
            output.send_unless_another_will()


def set_enabled(enabled: bool) -> None:
    if enabled and not _patches:
        _patches.wrap(os, "_exit", _exit)
        os._exit.__module__ = "os"  # `pickle` looks for it there.
    elif not enabled:
        _patches.undo()
