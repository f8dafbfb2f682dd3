"""Chooses the mode from the settings. Only the application's provider is looked for again at each root span."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from .._guard import Silence, fault
from .._settings.inherited import Inherited, read_inherited
from .._settings.table import GIVEN, TABLE, Settings, without_credentials

if TYPE_CHECKING:
    from .._settings.destination import Destination
    from .outlet import Outlet
    from .runtime import Runtime
    from .session import Session


def host_provider() -> Any:
    """The TracerProvider that the application has set, unless it is a no-op."""
    trace: Any = sys.modules.get("opentelemetry.trace")
    provider = getattr(trace, "_TRACER_PROVIDER", None)
    if provider is None or isinstance(provider, trace.NoOpTracerProvider | trace.ProxyTracerProvider):
        return None
    return provider


class Plan:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.inherited = runtime.inherited or read_inherited()
        self.given = self.inherited.given | (runtime.given or {})
        self._environment = {**self.inherited.variables, **os.environ}
        settings = self.settings = Settings(self.given, self._environment)
        self.asked = runtime.given is not None or self.inherited.asked or settings.enabled is True
        self.disabled = runtime.sink is None and (settings.sdk_disabled or settings.enabled is False)
        self.destinations: list[Destination] = []
        if not self.disabled and (settings.endpoint or settings.exporter):
            from .._settings.destination import destinations

            self.destinations = destinations(settings)
        destination_given = bool(self.destinations) and GIVEN in map(settings.sources.get, ("endpoint", "exporter"))
        self._overrides_host = destination_given or self.inherited.supervisor_sends or runtime.sink is not None
        self._stands_alone = self.asked or bool(settings.endpoint or self.destinations) or runtime.sink is not None
        self.is_off = self.disabled or not self._stands_alone
        self._standalone: Session | None = None
        self._hosted: tuple[Any, Session | None] | None = None

    @property
    def mode(self) -> str:
        if self.disabled:
            return "off"
        if not self._overrides_host and host_provider() is not None:
            return "hosted"
        return "standalone" if self._stands_alone else "off"

    @property
    def propagates(self) -> bool:
        return self.settings.propagate and self.mode == "standalone"

    def new_problems(self) -> list[str]:
        """Those of the settings that the parent process has not reported already."""
        problems = self.settings.problems
        reported = Settings(self.inherited.given, self.inherited.variables).problems if problems else []
        return [each for each in problems if each not in reported]

    def apply(self) -> None:
        if self.propagates or __package__ + ".propagation" in sys.modules:
            from . import propagation

            propagation.switch(self.propagates)

    def session(self) -> Session | None:
        if self._standalone is not None and self._overrides_host:
            return self._standalone
        provider = None if self.disabled or self._overrides_host else host_provider()
        if provider is not None:
            if self._hosted is None or self._hosted[0] is not provider:
                self._hosted = provider, self._new_session(provider)
                self.runtime.on_plan(self)
            return self._hosted[1]
        if self._standalone is None and not self.is_off:
            self._standalone = self._new_session(None)
        return self._standalone

    def _new_session(self, provider: Any) -> Session | None:
        try:
            with Silence():
                from .session import Session

                self.runtime.has_recorded, self.runtime.dormant = True, False
                if provider is None:
                    return Session(self)
                from .hosted import HostedSession

                return HostedSession(self, provider)
        except Exception:
            fault("starting to trace")
            self.disabled = self.is_off = True
            return None

    def forget_journals(self) -> None:
        self._standalone = self._hosted = None

    def flush_host(self, seconds: float) -> bool:
        flush = getattr(self._hosted[0], "force_flush", None) if self._hosted else None
        return flush is None or bool(flush(max(int(seconds * 1000), 1)))

    def _joins_inherited_run(self) -> bool:
        run, folder = self.inherited.run, self.settings.dir
        # A relative path means the parent's folder, wherever the child runs.
        as_parents = self._environment.get("OTEL_DIAG_DIR") == self.inherited.variables.get("OTEL_DIAG_DIR")
        unchanged = as_parents and self.given.get("dir") == self.inherited.given.get("dir")
        return run is not None and (unchanged or folder in (None, os.path.dirname(os.path.dirname(run))))

    @property
    def variables(self) -> dict[str, str]:
        """The settings' variables, without credentials."""
        names = (each for name, setting in TABLE.items() if name != "headers" for each in setting.variables)
        return {name: without_credentials(self._environment[name]) for name in names if name in self._environment}

    def outlet(self) -> Outlet:
        from .outlet import Outlet, new_run

        joins = self._joins_inherited_run()
        key = str(self.inherited.run) if joins else self.settings.folder
        with self.runtime.lock:
            outlets = self.runtime.outlets
            if key not in outlets:
                run, top = (key, False) if joins else new_run(key)
                outlets[key] = next((each for each in outlets.values() if each.run == run), None) or Outlet(
                    run, top, self.inherited.supervised and joins, self.runtime
                )
            return outlets[key]

    def share_run(self) -> str | None:
        """Before a child starts: the run that it is to join, whose spans we will then send."""
        if self.mode != "standalone" or self.runtime.sink is not None:
            return None
        if self._joins_inherited_run() and self.runtime.given is None:
            return self.inherited.run
        outlet = self.outlet()
        outlet.ship_to(self.destinations, self.settings)
        return outlet.run

    def inheritance(self, *, same_main: bool) -> Inherited | None:
        """`same_main` says that the child imports our `__main__`, as the workers of `multiprocessing` do."""
        run = self.share_run()
        if run is None:
            return None
        given = dict(self.given)
        if callable(formatter := given.get("formatter")):
            module, name = getattr(formatter, "__module__", None), getattr(formatter, "__qualname__", "<unnamed>")
            importable = module and "<" not in name and (same_main or module != "__main__")
            given["formatter"] = f"{module}:{name}" if importable else ""
        supervised = self.inherited.supervised and self._joins_inherited_run()
        return Inherited(run, given, self.asked, supervised, self.inherited.supervisor_sends, None, self.variables)


def adopt_workers(runtime: Runtime) -> None:
    """At the exit of a process that traced nothing itself: its workers may have, and been terminated."""
    plan = Plan(runtime)
    if plan.destinations and plan.mode == "standalone" and plan.inherited.run is None:
        outlet = plan.outlet()
        if os.path.isdir(outlet.run):
            outlet.ship_to(plan.destinations, plan.settings)
