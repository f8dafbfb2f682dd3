"""Turns tracing on, from `configure()`, the variables or `otel-diag run`, and installs the hooks that are asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ._base import lifecycle
from ._base.guard import log_internal_error
from ._base.own_imports import own_imports
from ._tracing.state import tracing

if TYPE_CHECKING:
    from ._tracing.config import Config


# These variables ask for hooks, which must be in place before the first traced call, since they are what makes it.
_VARIABLES_FOR_HOOKS = ("OTEL_DIAG_INTEGRATIONS", "OTEL_DIAG_INSTRUMENT", "OTEL_DIAG_VERIFY")
# This repeats `handover.WATCHER_VARIABLE`, whose module is not imported while tracing is off.
_SET_BY_RUN = "_OTEL_DIAG_WATCHER"


def start_if_variables_ask() -> None:
    """Runs at the end of `import otel_diag`. With none of the variables set, it does nothing."""
    if _SET_BY_RUN in os.environ:
        try:
            boot()  # A launcher may have hidden the bootstrap of `run` from this Python.
        except ImportError:
            return  # The bootstrap calls `boot` too, and tells the user what is missing.
    elif any(map(os.environ.get, _VARIABLES_FOR_HOOKS)):
        try:
            tracing.ensure_config()
        except Exception:
            log_internal_error("reading the settings")


def configure(**settings: Any) -> None:
    """Turns tracing on. It takes effect when the next top-level span starts.

    Each keyword overrides one of the settings. A value may be text, as in the environment, or a Python value
    such as `True` or `2.0`. A call replaces the keywords of any earlier call.
    """
    from ._settings.table import spell

    # A keyword that is None goes through `spell` too, so that a misspelt name raises whatever its value.
    as_text = {name: spell(name, value) for name, value in settings.items()}
    tracing.configure({name: value for name, value in as_text.items() if settings[name] is not None})


def boot() -> None:
    """Starts tracing in a Python below `otel-diag run`, or raises if that Python lacks what tracing needs.

    The `run` of any release calls this function by name.
    """
    if _is_imported("_tracing.watcher_link") and tracing.config is not None:
        return
    with own_imports:
        from ._base.lending import IS_LENT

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
            plugins.register(import_module(f"{__package__}._hosts.pytest_plugin"), "otel_diag")
            count += 1
        return count

    Patches().wrap(pytest_config.PytestPluginManager, "load_setuptools_entrypoints", load_entry_points)


def _is_imported(module: str) -> bool:
    """Whether one of our modules is loaded. If it is not, it has installed no hook that would have to be undone.

    The functions below ask this so that they import their module only when there is something to do or to undo.
    """
    return f"{__package__}.{module}" in sys.modules


def _apply_import_guard(config: Config) -> None:
    own_imports.cover_own_modules(config.mode != "off" or config.asks_for_hooks)


def _tell_of_opt_out(config: Config) -> None:
    if config.opts_out_of_sending:
        from ._tracing import watcher_link

        watcher_link.tell(opts_out_of_sending=True)


def _apply_propagation(config: Config) -> None:
    if config.propagates or _is_imported("_tracing.propagation"):
        from ._tracing import propagation

        propagation.set_enabled(config.propagates)


def _apply_process_hooks(config: Config) -> None:
    if config.is_capturing:
        return  # A test's `capture` block says nothing about the process.
    has_journal = config.mode == "standalone" or (config.mode == "hosted" and config.was_asked_for)
    if has_journal or _is_imported("_tracing.ending_hooks"):
        from ._tracing import ending_hooks, sources, versions
        from ._values.redaction import secret_values

        ending_hooks.set_enabled(has_journal)
        sources.set_enabled(has_journal)
        versions.set_enabled(has_journal)
        secret_values.on_secret_met[:] = [_mark_secret] if has_journal else []
    if config.mode != "off" or _is_imported("_tracing.abrupt_exit"):
        from ._tracing import abrupt_exit

        abrupt_exit.set_enabled(config.mode != "off")


def _mark_secret(secret: str) -> None:
    from ._journal import secret_marks

    config = tracing.ensure_config()
    if not config.is_capturing and config.mode != "off":
        secret_marks.add(tracing.output_for(config).run, secret)


def _apply_integrations(config: Config) -> None:
    names = config.settings.integrations
    if names is None and (config.inherited.supervised or config.settings.verify):
        names = ("auto",)
    if config.settings.verify:
        from ._journal.verdicts import ASKED_NOTE

        tracing.add_journal_note(ASKED_NOTE, {})
    # While the mode is only off for lack of a provider, the hooks wait for the application to set one.
    if config.is_disabled or names == ("none",):
        names = ()
    if names or _is_imported("integrations._loading.registry"):
        from .integrations._loading import registry

        registry.choose(names or ())


def _apply_instrument_patterns(config: Config) -> None:
    wanted = () if config.is_disabled else config.settings.instrument
    if wanted or _is_imported("_api.instrument.patterns"):
        from ._api.instrument import patterns

        patterns.choose(wanted)
        if config.inherited.run is None:
            lifecycle.call_at_exit(patterns.warn_of_unmatched)


tracing.on_configure(_apply_import_guard)
tracing.on_configure(_tell_of_opt_out)
tracing.on_configure(_apply_propagation)
tracing.on_configure(_apply_process_hooks)
tracing.on_configure(_apply_integrations)
tracing.on_configure(_apply_instrument_patterns)
