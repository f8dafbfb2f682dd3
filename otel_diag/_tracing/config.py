"""Works out from the settings which mode this process is in, and what it hands to its children."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, Literal

from .._base.guard import log_warning_once
from .._settings.inherited import Inherited
from .._settings.table import GIVEN, TABLE, Problem, Settings, without_credentials

if TYPE_CHECKING:
    from .._settings.destination import Destination

Mode = Literal["off", "hosted", "standalone"]


def application_provider() -> Any:
    """The TracerProvider that the application has set, or None if it has set none that records."""
    trace: Any = sys.modules.get("opentelemetry.trace")
    provider = getattr(trace, "_TRACER_PROVIDER", None)
    if provider is None or isinstance(provider, trace.NoOpTracerProvider | trace.ProxyTracerProvider):
        return None
    return provider


class Config:
    """The settings as they were at one moment, and what follows from them. It never changes once it is made.

    Only the application's provider is looked for again each time, since the application may set it late.
    """

    def __init__(self, keywords: dict[str, Any] | None, inherited: Inherited, *, is_capturing: bool = False) -> None:
        """`keywords` are those of `configure()`, or None if it was not called. `is_capturing` is for tests."""
        self.inherited = inherited
        self.is_capturing = is_capturing
        self.given = inherited.given | (keywords or {})
        self._environment = {**inherited.variables, **os.environ}
        self.settings = settings = Settings(self.given, self._environment)

        self.has_own_keywords = keywords is not None
        self.was_asked_for = self.has_own_keywords or inherited.asked or settings.enabled is True or settings.verify
        self.is_disabled = not is_capturing and (settings.sdk_disabled or settings.enabled is False)
        self.destinations: list[Destination] = []
        if not self.is_disabled and (settings.endpoint or settings.exporter):
            from .._settings.destination import destinations

            self.destinations = destinations(settings)

        is_destination_given = bool(self.destinations) and GIVEN in map(settings.sources.get, ("endpoint", "exporter"))
        self.ignores_provider = is_destination_given or inherited.supervisor_sends or is_capturing
        wants_spans = self.was_asked_for or bool(settings.endpoint or self.destinations) or is_capturing
        self.records_without_provider = wants_spans and not self.is_disabled

    def host_provider(self) -> Any:
        """The provider that hosts our spans, or None if the mode is not hosted."""
        return None if self.is_disabled or self.ignores_provider else application_provider()

    @property
    def mode(self) -> Mode:
        if self.host_provider() is not None:
            return "hosted"
        return "standalone" if self.records_without_provider else "off"

    @property
    def asks_for_hooks(self) -> bool:
        """Whether the settings name tools to trace, in a program that may have no decorator of ours."""
        settings = self.settings
        has_integrations = settings.integrations not in (None, (), ("none",))
        return not self.is_disabled and (has_integrations or bool(settings.instrument) or settings.verify)

    @property
    def opts_out_of_sending(self) -> bool:
        """Whether this process has turned exporting off below a `run` that exports."""
        return self.inherited.supervisor_sends and "none" in self.settings.exporter

    @property
    def propagates(self) -> bool:
        """Whether threads, pools and subprocesses are patched to carry the current span."""
        return self.settings.propagate and self.mode == "standalone"

    def warn_of_problems(self, *, is_mode_settled: bool) -> None:
        """Warns of bad values. Those of standard variables are the application's business if it has an SDK."""
        for problem in self._new_problems():
            if problem.is_ours or (is_mode_settled and self.mode != "hosted"):
                log_warning_once(f"{problem.text}; {problem.outcome}")

    def _new_problems(self) -> list[Problem]:
        """The bad values among the settings, less those that the parent process has already warned of."""
        if not self.settings.problems:
            return []
        reported = Settings(self.inherited.given, self.inherited.variables).problems
        if self.inherited.supervised and not self.inherited.supervisor_sends:
            # `run` cannot tell whether its command has an SDK of its own, so it has left these to us.
            reported = [each for each in reported if each.is_ours]
        return [each for each in self.settings.problems if each not in reported]

    @property
    def parents_run(self) -> str | None:
        """The folder of the parent process's run, unless this process has chosen another journal folder."""
        run = self.inherited.run
        if run is None:
            return None
        # The texts are compared, because a relative path means the parent's folder wherever the child runs.
        has_same_variable = self._environment.get("OTEL_DIAG_DIR") == self.inherited.variables.get("OTEL_DIAG_DIR")
        has_same_keyword = self.given.get("dir") == self.inherited.given.get("dir")
        leads_there = self.settings.dir in (None, os.path.dirname(os.path.dirname(run)))
        return run if (has_same_variable and has_same_keyword) or leads_there else None

    @property
    def is_supervised(self) -> bool:
        """Whether `otel-diag run` sends this process's spans."""
        return self.inherited.supervised and self.parents_run is not None

    @property
    def variables(self) -> dict[str, str]:
        """The settings' environment variables, without credentials."""
        names = (each for name, setting in TABLE.items() if name != "headers" for each in setting.variables)
        return {name: without_credentials(self._environment[name]) for name in names if name in self._environment}

    def for_child(self, run: str, *, imports_our_main: bool) -> Inherited:
        """What a child process needs to join `run`. The workers of `multiprocessing` import our `__main__`."""
        given = dict(self.given)
        if callable(formatter := given.get("formatter")):
            given["formatter"] = _import_path(formatter, imports_our_main)
        return Inherited(
            run=run,
            given=given,
            asked=self.was_asked_for,
            supervised=self.is_supervised,
            supervisor_sends=self.inherited.supervisor_sends,
            variables=self.variables,
            service=self.inherited.service,
        )


def _import_path(function: object, imports_our_main: bool) -> str:
    """A function as `module:name`, or nothing if a child process could not import it."""
    module = getattr(function, "__module__", None)
    name = getattr(function, "__qualname__", "<unnamed>")
    is_importable = module and "<" not in name and (imports_our_main or module != "__main__")
    return f"{module}:{name}" if is_importable else ""
