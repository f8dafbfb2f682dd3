"""`configure()`, and what starts once the settings are known."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ._record.runtime import runtime

if TYPE_CHECKING:
    from ._record.plan import Plan


def configure(**settings: Any) -> None:
    """Turns tracing on, from the next root span. Each keyword overrides its variable; see docs/settings.md.

    A call replaces the keywords of any earlier one. A value may be text, as in the environment, or of its own type.
    """
    from ._settings.table import spell

    spelt = {name: spell(name, value) for name, value in settings.items()}
    runtime.given = {name: value for name, value in spelt.items() if settings[name] is not None}
    runtime.load(again=True)


def boot() -> None:
    """Called at the start of each Python below `otel-diag run`. Raises if this one lacks what tracing needs."""
    from importlib.machinery import PathFinder

    for name in ("msgspec", "platformdirs", "opentelemetry"):
        if name not in sys.modules and PathFinder.find_spec(name) is None:
            raise ImportError(f"No module named {name!r}")
    runtime.load()


def _start_instrumenting(plan: Plan) -> None:
    settings, active = plan.settings, plan.mode != "off"
    integrations = ("auto",) if settings.integrations is None and plan.inherited.supervised else settings.integrations
    # Each of the two is imported only when it has something to do or to undo.
    if (active and integrations) or f"{__package__}.integrations._registry" in sys.modules:
        from .integrations import _registry

        _registry.choose(integrations if active and integrations else ())
    if (active and settings.instrument) or f"{__package__}._instrument.patterns" in sys.modules:
        from ._instrument import patterns

        patterns.choose(settings.instrument if active else ())
        if patterns.warn_of_unmatched not in runtime.last_words and plan.inherited.run is None:
            runtime.last_words.append(patterns.warn_of_unmatched)


runtime.on_plan = _start_instrumenting
