"""Turns tracing on, from `configure()` or below `otel-diag run`, and installs the hooks that the settings ask for."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import _lifecycle
from ._loan import IS_LENT
from ._tracing.state import tracing

if TYPE_CHECKING:
    from ._tracing.config import Config


def configure(**settings: Any) -> None:
    """Turns tracing on, from the next root span. Each keyword overrides its variable; see docs/settings.md.

    A call replaces the keywords of any earlier one. A value may be text, as in the environment, or of its own type.
    """
    from ._settings.table import spell

    # A keyword that is None goes through `spell` too, so that a misspelt name raises whatever its value.
    as_text = {name: spell(name, value) for name, value in settings.items()}
    tracing.configure({name: value for name, value in as_text.items() if settings[name] is not None})


def boot() -> None:
    """Starts tracing in a Python below `otel-diag run`, or raises if that Python lacks what tracing needs.

    The `run` of any release calls this function by name.
    """
    if IS_LENT:
        from ._hooks.imports import when_imported

        when_imported(_offer_pytest_plugin, ["_pytest.config"])
    else:
        _check_dependencies()
    from ._tracing import watcher_link

    watcher_link.open_link()
    tracing.on_exit(watcher_link.tell_of_exit)
    tracing.ensure_config()


def _check_dependencies() -> None:
    from importlib.machinery import PathFinder

    for name in ("msgspec", "platformdirs", "opentelemetry"):
        if name not in sys.modules and PathFinder.find_spec(name) is None:
            raise ImportError(f"its own otel_diag lacks {name}; install that, or uninstall otel-diag there")


def _offer_pytest_plugin(pytest_config: ModuleType) -> None:
    """A lent copy has no entry point, so its plugin is registered where pytest looks for those."""
    from importlib import import_module

    from ._hooks.patches import Patches

    def load_entry_points(load: Callable[..., int], plugins: Any, group: str, name: str | None = None) -> int:
        count = load(plugins, group, name)
        if name in (None, "otel_diag") and not plugins.has_plugin("otel_diag") and not plugins.is_blocked("otel_diag"):
            plugins.register(import_module(f"{__package__}._pytest_plugin"), "otel_diag")
            count += 1
        return count

    Patches().wrap(pytest_config.PytestPluginManager, "load_setuptools_entrypoints", load_entry_points)


def _is_imported(module: str) -> bool:
    """Whether one of our modules is loaded. If it is not, it has installed no hook that would have to be undone.

    The functions below ask this so that they import their module only when there is something to do or to undo.
    """
    return f"{__package__}.{module}" in sys.modules


def _apply_propagation(config: Config) -> None:
    if config.propagates or _is_imported("_tracing.propagation"):
        from ._tracing import propagation

        propagation.set_enabled(config.propagates)


def _apply_process_hooks(config: Config) -> None:
    if config.is_capturing:
        return  # A test's `capture` block says nothing about the process.
    has_journal = config.mode == "standalone" or (config.mode == "hosted" and config.was_asked_for)
    if has_journal or _is_imported("_tracing.endings"):
        from ._tracing import endings, sources, versions

        endings.set_enabled(has_journal)
        sources.set_enabled(has_journal)
        versions.set_enabled(has_journal)


def _apply_integrations(config: Config) -> None:
    names = config.settings.integrations
    if names is None and config.inherited.supervised:
        names = ("auto",)
    if names is None and config.settings.verify:
        names = ("torch_onnx", "onnx_ir")
    if config.mode == "off" or names == ("none",):
        names = ()
    if names or _is_imported("integrations._registry"):
        from .integrations import _registry

        _registry.choose(names or ())


def _apply_instrument_patterns(config: Config) -> None:
    wanted = () if config.mode == "off" else config.settings.instrument
    if wanted or _is_imported("_instrument.patterns"):
        from ._instrument import patterns

        patterns.choose(wanted)
        if config.inherited.run is None:
            _lifecycle.call_at_exit(patterns.warn_of_unmatched)


tracing.on_configure(_apply_propagation)
tracing.on_configure(_apply_process_hooks)
tracing.on_configure(_apply_integrations)
tracing.on_configure(_apply_instrument_patterns)
