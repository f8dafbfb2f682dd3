"""The state of the process: its settings, its mode, and what happens at fork and exit.

Nothing here is heavy. What recording needs is imported only once a mode other than off is chosen.
"""

from __future__ import annotations

import atexit
import os
import sys
from _thread import RLock
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .._guard import Silence, fault, silenced, warn_once

if TYPE_CHECKING:
    from .._journal.writer import Journal
    from .._settings.inherited import Inherited
    from .._values import Attributes
    from .outlet import Outlet
    from .plan import Plan
    from .session import Session
    from .span import Span

# Kept beside OpenTelemetry's own, where another library's span can take the place of ours.
current: ContextVar[Span | None] = ContextVar("otel_diag.current", default=None)
# Python binds a method of an imported name anew at each call, which shows in the cost of a span.
get_current, set_current, is_silenced = current.get, current.set, silenced.get
_modules = sys.modules


class Runtime:
    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.dormant = False  # Off unless the application sets a provider, and never on so far.
        self.has_recorded = False
        self.given: dict[str, Any] | None = None
        self.inherited: Inherited | None = None
        self.sink: Journal | None = None  # Takes the place of every mode in `testing.capture()`.
        self.outlets: dict[str, Outlet] = {}
        self.notes: list[tuple[str, Attributes]] = []
        self.on_plan: Callable[[Plan], None] = lambda plan: None
        self.last_words: list[Callable[[], None]] = []  # Called at exit, before the journal closes.
        self.suspended: set[Span] = set()
        self.exiting = False
        self.lock = RLock()

    def root_session(self) -> Session | None:
        return (self.plan or self.load()).session()

    def load(self, *, again: bool = False) -> Plan:
        """Reads the environment."""
        with Silence():
            from .plan import Plan

            with self.lock:
                if self.plan is not None and not again:
                    return self.plan
                plan = self.plan = Plan(self)
                self.dormant = plan.is_off and not self.has_recorded
            for problem in plan.new_problems():
                warn_once(f"{problem}; using the default")
            try:
                plan.apply()
                self.on_plan(plan)
            except Exception:
                fault("setting up")
            return plan

    def note(self, kind: str, details: Attributes) -> None:
        """Stores a fact about this process with its spans, if it ever has any."""
        if (kind, details) not in self.notes:
            self.notes.append((kind, details))
            for outlet in list(self.outlets.values()):
                outlet.note(kind, details)

    def flush(self, timeout: float) -> bool:
        import time

        began = time.monotonic()
        with Silence():
            delivered = all([outlet.flush(began, timeout) for outlet in list(self.outlets.values())])  # noqa: C419
            return delivered & (self.plan is None or self.plan.flush_host(began + timeout - time.monotonic()))

    def finish(self) -> None:
        """Closes the journal and waits for delivery. Anything recorded later opens a new one."""
        try:
            with Silence():
                if self.plan is None and "multiprocessing.process" in _modules:
                    from .plan import adopt_workers

                    adopt_workers(self)
                if self.outlets:
                    from .outlet import finish_all

                    finish_all(list(self.outlets.values()))
                    if self.plan:
                        self.plan.forget_journals()
        except KeyboardInterrupt:
            pass  # The user will not wait, and the spans are on disk.
        except Exception:
            fault("delivery at exit")

    @property
    def uncaught(self) -> BaseException | None:
        """The exception that is ending the process."""
        error = getattr(sys, "last_value", None)
        return error if self.exiting and isinstance(error, BaseException) and not hasattr(sys, "ps1") else None

    def _at_exit(self) -> None:
        util = _modules.get("multiprocessing.util")
        if util is not None and not util.is_exiting():  # Its own handler, which ends the workers, has yet to run.
            util.Finalize(None, self.leave, exitpriority=-1000)
        else:
            self.leave()

    def leave_worker(self) -> None:
        """Workers of `multiprocessing` skip `atexit`, and wait for their threads only after its finalisers."""
        getattr(_modules.get("threading"), "_shutdown", lambda: None)()
        self.leave()

    def leave(self) -> None:
        self.exiting = True
        while self.suspended:
            self.suspended.pop().abandon()
        while self.last_words:
            self.last_words.pop()()
        self.finish()

    def _before_fork(self) -> None:
        try:
            with Silence():
                if self.plan:
                    self.plan.share_run()
                for outlet in list(self.outlets.values()):
                    outlet.before_fork()
        except Exception:
            fault("preparing a fork")

    def _after_fork_in_parent(self) -> None:
        for outlet in list(self.outlets.values()):
            outlet.after_fork_in_parent()

    def _after_fork_in_child(self) -> None:
        self.lock, self.last_words = RLock(), []
        for outlet in list(self.outlets.values()):
            outlet.after_fork_in_child()


runtime = Runtime()
# Registered this early so that it runs after the program's own handlers. Both do nothing while tracing is off.
atexit.register(runtime._at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=runtime._before_fork,
        after_in_parent=runtime._after_fork_in_parent,
        after_in_child=runtime._after_fork_in_child,
    )


def session_for(outer: Span | None) -> Session | None:
    """The session that records a new span below `outer`; None if it is not recorded."""
    if runtime.dormant and getattr(_modules.get("opentelemetry.trace"), "_TRACER_PROVIDER", None) is None:
        return None
    if is_silenced():
        return None
    if outer is not None and outer.open:
        return outer.session
    return runtime.root_session()


def open_span() -> Span | None:
    """Our innermost span that can still take events."""
    span = get_current()
    if span is None:
        if runtime.plan is None and not is_silenced():
            runtime.load()
        return None
    while span is not None and not span.open:
        span = span.outer
    return None if span is None or is_silenced() or (span.journal is not None and span.journal.closed) else span
