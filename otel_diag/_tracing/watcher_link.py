"""A Python process's link to the watcher of `otel-diag run`, which learns through it how the process ends.

The link is a socket, or a file on Windows. faulthandler writes the threads' stacks to it at a crash. Our own messages
are lines of JSON that begin with a zero byte, which no dump contains. Outside `run`, `tell` does nothing.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._base import register_at_fork
from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports
from .._base.unpatched import time
from .._hooks.patches import Patches
from .._platform import system
from .._settings import handover
from .._settings.inherited import read_inherited
from . import crash_handlers

_PR_SET_PTRACER = 0x59616D61


class _Link:
    """The channel to the watcher, and the program's own wishes for faulthandler."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._channel = system.channel_to_watcher()
        self.can_attach = self._channel.can_attach
        self._identity: os.stat_result | None = None
        # faulthandler has room for one file. If the program gives it one, the watcher copies the dump there.
        self.programs_file: Any = None

    @property
    def descriptor(self) -> int:
        return self._channel.descriptor

    def connect(self) -> None:
        self._channel.connect(self.address)
        self._identity = os.fstat(self.descriptor)
        parent = read_inherited().parent_variables().get("TRACEPARENT", "")
        ids = {"pid": os.getpid(), "parent_pid": os.getppid(), "parent": parent}
        # The watcher may start after us, so it cannot go by its own clock.
        self.send(ids | {"command": sys.orig_argv[:8], "started": time.time_ns()})
        _allow_attaching()

    @property
    def is_open(self) -> bool:
        """False if the program has closed the socket, as a daemon does."""
        try:
            return self._identity is not None and os.path.samestat(os.fstat(self.descriptor), self._identity)
        except OSError:
            reraise_signal_exception()
            return False

    def send(self, message: dict[str, object], descriptor: int | None = None) -> bool:
        """Sends a message, and with it a copy of `descriptor`. Returns whether the watcher is still there."""
        if not self.is_open:
            return False
        try:
            self._channel.write(handover.MESSAGE_MARK + json.dumps(message).encode() + b"\n", descriptor)
        except OSError:
            reraise_signal_exception()
            return False
        return True


_link: _Link | None = None


def tell(**facts: object) -> None:
    if _link is not None:
        _link.send(facts)


def tell_of_exit() -> None:
    memory = system.memory()
    tell(exiting=True, peak_memory=memory.peak if memory else 0)


def leave() -> None:
    """For a forked helper of our own, whose crash or end is none of the program's."""
    if _link is not None and _link.is_open:
        tell(is_helper=True)


def _allow_attaching() -> None:
    """Under Yama, only an ancestor may read a process's native stack, unless the process names who else may."""
    if supervisor := os.environ.get(handover.PTRACER_VARIABLE):
        with own_imports:
            import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(int(supervisor)), 0, 0, 0)


def _descriptor_of(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())


class _SharedFaultHandler:
    """Keeps faulthandler writing to our socket, while to the program it looks and works as if it had it alone."""

    def __init__(self, link: _Link) -> None:
        import faulthandler

        self._link = link
        self._enable: Callable[..., None] = faulthandler.enable
        self._disable = faulthandler.disable
        self._options: tuple[tuple[Any, ...], dict[str, Any]] = (), {}  # Those that the program gave.
        self._programs_descriptor: int | None = None
        self._follows_redirection = False
        self._patches = Patches()
        # `PYTHONFAULTHANDLER` and `-X faulthandler` have taken effect before we get here.
        if faulthandler.is_enabled():
            link.programs_file = 2
        self._take_over()
        self._patches.wrap(faulthandler, "enable", self._enable_for_program)
        self._patches.wrap(faulthandler, "disable", self._disable_for_program)
        self._patches.wrap(faulthandler, "is_enabled", lambda _: link.programs_file is not None)

    def _take_over(self) -> None:
        """Has the dump go to our socket if the watcher will pass it on, and else straight to the program's file."""
        file = self._link.programs_file
        args, kwargs = self._options
        self._programs_descriptor = None if file is None else _descriptor_of(file)
        if file is not None:
            # Until the watcher has started, only `run` holds the socket, and the dump would be lost if it were killed.
            handover.wait_for_root()
            if not self._follows_redirection:
                self._follows_redirection = True
                self._patches.wrap(os, "dup2", self._redirect_for_program)
        attached = self._programs_descriptor
        is_copied = attached is not None and self._link.can_attach(attached)
        if self._link.send({"copy_dump": is_copied}, attached if is_copied else None) and (is_copied or file is None):
            system.enable_faulthandler(self._enable_on_socket, self._disable, is_ours=file is None)
        elif file is None:
            self._disable()
        else:
            system.enable_faulthandler(lambda: self._enable(file, *args, **kwargs), self._disable, is_ours=False)

    def _enable_on_socket(self) -> None:
        """To read the frames of another thread that is running can turn any signal into SIGSEGV."""
        args, kwargs = ((), {"all_threads": False}) if self._link.programs_file is None else self._options
        self._enable(self._link.descriptor, *args, **kwargs)

    def go_before_library(self) -> None:
        """For when a library has replaced the signal handlers. Untraced, the program's file would get no dump then."""
        if self._link.is_open:
            replaced = crash_handlers.put_faulthandler_first(self._enable_on_socket, self._disable)
            self._link.send({"replaced_handlers": replaced})

    def _enable_for_program(self, enable: Callable[..., None], file: Any = None, *args: Any, **kwargs: Any) -> None:
        enable(file, *args, **kwargs)  # This raises for bad arguments, just as it would without us.
        if self._link.programs_file is None:
            self._disable()  # A library may have replaced the signal handlers since we set them.
        self._link.programs_file = sys.stderr if file is None else file
        self._options = args, kwargs
        self._take_over()

    def _disable_for_program(self, disable: Callable[[], bool]) -> bool:
        was_enabled = self._link.programs_file is not None
        self._link.programs_file = None
        self._options = (), {}
        self._take_over()
        return was_enabled

    def _redirect_for_program(self, dup2: Callable[..., int], /, *args: Any, **kwargs: Any) -> int:
        """The dump must follow a descriptor that is redirected, and the watcher must let go of the old file."""
        descriptor = dup2(*args, **kwargs)
        if descriptor == self._programs_descriptor:
            is_copied = self._link.can_attach(descriptor)
            self._link.send({"copy_dump": is_copied}, descriptor if is_copied else None)
            if not is_copied:
                self._enable(descriptor, *self._options[0], **self._options[1])
        return descriptor

    def after_fork_in_child(self) -> None:
        try:
            if self._link.is_open:
                self._link.connect()
            self._take_over()
        except (OSError, ValueError):
            # `run` has ended, or the program has closed the file that it gave to faulthandler.
            reraise_signal_exception()


def _keep_dump_at_deadline() -> None:
    """The bootstrap has set faulthandler's one timer for `--timeout`. It is set again once the program lets it go."""
    import faulthandler

    def cancel_for_program(cancel: Callable[[], None]) -> None:
        cancel()
        if (seconds := float(deadline) - time.time()) > 0:
            with suppress(OSError):
                faulthandler.dump_traceback_later(seconds, file=handover.report_descriptor(handover.THREADS))

    if deadline := os.environ.get(handover.DEADLINE_VARIABLE, ""):
        Patches().wrap(faulthandler, "cancel_dump_traceback_later", cancel_for_program)


def open_link() -> None:
    """Connects to the watcher, if this process is below `run`."""
    global _link
    address = os.environ.get(handover.WATCHER_VARIABLE)
    if not address or _link is not None:
        return
    link = _Link(address)
    try:
        link.connect()
    except OSError:
        reraise_signal_exception()
        return  # `run` has ended, or this process belongs to another user.
    _link = link
    system.hold_reserve()
    import _signal  # type: ignore[import-not-found]
    import faulthandler

    fault_handler = _SharedFaultHandler(link)
    if not system.has_signals:
        _keep_dump_at_deadline()
        return
    register_at_fork(after_in_child=fault_handler.after_fork_in_child)
    crash_handlers.call_after_replacements(fault_handler.go_before_library)
    if _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL:
        # The thread that gets the signal writes its stack, and the process then dies of the signal as it would have.
        # The other threads are left out, because reading their frames while they run can end in SIGSEGV.
        faulthandler.register(_signal.SIGTERM, link.descriptor, all_threads=False, chain=True)
