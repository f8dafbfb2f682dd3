"""The one owner of this process's tracing state, and what it does at a fork and at exit.

This module is imported even while tracing is off. All that recording needs is imported only once it is turned on.
"""

from __future__ import annotations

import atexit
import os
import sys
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._base import lifecycle, register_at_fork
from .._base.guard import SuppressRecording, log_internal_error
from .._base.own_imports import own_imports
from .._record.context import get_current_span, set_current_span, suspended_spans
from . import exit_order
from .open_scopes import OpenScopes

if TYPE_CHECKING:
    from .._journal.writer import Journal
    from .._record.recorder import Recorder
    from .._record.span import Span
    from .._settings.destination import Destination
    from .._settings.inherited import Inherited
    from .._values import Attributes
    from .config import Config
    from .run_output import RunOutput


_VARIABLES_THAT_TURN_ON = (
    "OTEL_DIAG_ENABLED", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER",
)  # fmt: skip


class _Recorders:
    """The recorders under one configuration. Each is made when the first root span needs it."""

    standalone: Recorder | None = None
    hosted: Recorder | None = None
    provider: Any = None  # The application's TracerProvider for which `hosted` was made.


class Tracing:
    """Holds the configuration, the recorders and the run outputs of this process. Only its own methods change them."""

    def __init__(self) -> None:
        # True if nothing has been recorded, and only an application's TracerProvider could turn tracing on.
        # Wrappers read this at every call, so it is a plain attribute.
        self.is_off = False
        # None until the environment has been read, which happens at the first traced call.
        self.config: Config | None = None
        self.has_recorded = False
        self.scopes = OpenScopes()

        self._keywords: dict[str, Any] | None = None
        self._inherited: Inherited | None = None
        self._test_journal: Journal | None = None
        self._listeners: list[Callable[[Config], None]] = []
        self._exit_listeners: list[Callable[[], None]] = []

        self._recorders = _Recorders()
        self._cannot_record = False
        self._is_supervisor = False

        self._outputs: dict[str, RunOutput] = {}
        self._notes: list[tuple[str, Attributes]] = []
        self._lock = RLock()

    def __reduce__(self) -> str:
        """A wrapper that is pickled by value gets the state of the process that unpickles it."""
        return "tracing"

    # Configuration

    def configure(self, keywords: dict[str, Any] | None) -> Config:
        """Reads the environment again, with these settings laid over it in place of any earlier ones."""
        self._keywords = keywords
        return self._load(again=True)

    def supervise(self, keywords: dict[str, Any], run: str) -> Config:
        """Configures the process of `otel-diag run`, which is the top of the run in that folder."""
        from .run_output import RunOutput

        self._is_supervisor = True
        config = self.configure(keywords)
        self._outputs[config.settings.folder] = RunOutput(run, is_top=True, is_supervised=False, service=None)
        return config

    def adopt(self, inherited: Inherited) -> None:
        """Takes on the run and the settings of a parent process, as a pool's worker does for a task."""
        self._inherited = inherited
        self.configure(None)

    def turn_on(self, is_on: bool = True) -> None:
        """Turns tracing and the integrations on as `run` would, in a way that a later `configure()` does not undo."""
        from .._settings.inherited import read_inherited
        from .._settings.table import Settings

        inherited = read_inherited()
        integrations = {"integrations": "auto"} if Settings(inherited.given).integrations is None else {}
        self._inherited = inherited._replace(asked=True, given=inherited.given | integrations) if is_on else None
        self._load(again=True)

    def reread_environment(self) -> None:
        """For a spawned worker, whose parent has just put its own run and settings into the environment."""
        self._inherited = None
        self._load(again=True)

    @contextmanager
    def capture_into(self, journal: Journal) -> Iterator[None]:
        """Sends all spans of a block to `journal` alone, whatever the mode. They start a trace of their own."""
        previous_journal = self._test_journal
        previous_keywords = self._keywords
        previous_span = get_current_span()
        self._test_journal = journal
        set_current_span(None)
        self._load(again=True)
        try:
            yield
        finally:
            self._test_journal = previous_journal
            set_current_span(previous_span)
            self.configure(previous_keywords)

    def on_configure(self, listener: Callable[[Config], None]) -> None:
        """Has `listener` called whenever the settings are read or the mode changes."""
        self._listeners.append(listener)

    def on_exit(self, listener: Callable[[], None]) -> None:
        """Has `listener` called at exit, once the last spans have ended and before the journals are closed."""
        self._exit_listeners.append(listener)

    def ensure_config(self) -> Config:
        """The configuration, for which the environment is read if that has not happened yet."""
        return self.config or self._load(again=False)

    def _load(self, *, again: bool) -> Config:
        with SuppressRecording(), own_imports:
            with self._lock:
                if self.config is not None and not again:
                    return self.config  # Another thread was quicker.
                config = self.config = self._read_config()
                self._cannot_record = False
                self._recorders = _Recorders()
                self.is_off = not config.records_without_provider and not self.has_recorded
            # Without a destination of ours, the application may yet set a provider, whose SDK knows more values.
            config.warn_of_problems(is_mode_settled=bool(config.destinations))
            self._notify_listeners(config)
            return config

    def _read_config(self) -> Config:
        with own_imports:
            from .._settings.inherited import read_inherited
            from .config import Config

        return Config(self._keywords, self._inherited or read_inherited(), is_capturing=self._test_journal is not None)

    def _notify_listeners(self, config: Config) -> None:
        try:
            for listener in self._listeners:
                listener(config)
        except Exception:
            log_internal_error("setting up")

    # Recording

    def root_recorder(self) -> Recorder | None:
        """The recorder for a span that has none of ours around it, or None if tracing is off."""
        if self.config is None:
            self.ensure_config()
        # `_load` replaces these two in the opposite order, so new recorders are never built on an old configuration.
        recorders = self._recorders
        config = self.config or self.ensure_config()
        if recorders.standalone is not None and config.ignores_provider:
            return recorders.standalone
        if self._cannot_record:
            return None
        provider = config.host_provider()
        if provider is not None:
            if provider is not recorders.provider:
                recorders.hosted = self._new_recorder(config, provider)
                recorders.provider = provider
                self._notify_listeners(config)
            return recorders.hosted
        if recorders.standalone is None and config.records_without_provider:
            recorders.standalone = self._new_recorder(config, None)
        return recorders.standalone

    def journal_recorder(self) -> Recorder | None:
        """The recorder that writes straight to the journal, even if the mode is hosted."""
        recorders = self._recorders
        if recorders.standalone is None and self.config is not None and not self._cannot_record:
            recorders.standalone = self._new_recorder(self.config, None)
        return recorders.standalone

    @property
    def keeps_endings(self) -> bool:
        """Whether an exception that has left no span is recorded too."""
        config = self.config
        if config is None or config.is_disabled or config.is_capturing:
            return False
        return config.is_supervised or (config.mode == "standalone" and (self.has_journal or config.asks_for_hooks))

    @property
    def has_journal(self) -> bool:
        return any(output.writers for output in self.outputs)

    def _new_recorder(self, config: Config, provider: Any) -> Recorder | None:
        # A hosted span is the application's to send, so its journal has no destination.
        destinations = config.destinations if provider is None else []
        test_journal = self._test_journal

        def open_journal() -> Journal:
            return test_journal or self._open_journal(config, destinations)

        try:
            with SuppressRecording(), own_imports:
                from .._record.recorder import Recorder, parent_from_environment
                from . import dask_tasks

                self.has_recorded = True
                self.is_off = False
                parent = None if config.is_capturing else parent_from_environment(config.inherited)

                def parent_of_roots() -> Span | None:
                    submitter = dask_tasks.submitter() if "distributed.worker" in sys.modules else None
                    return submitter or self.scopes.parent_under(self.config) or parent

                if provider is None:
                    return Recorder(
                        config.settings,
                        parent_of_roots,
                        open_journal,
                        self.finish,
                        samples_everything=config.is_capturing,
                        is_sent=not config.opts_out_of_sending,
                    )
                from .._record.hosted import HostedRecorder

                return HostedRecorder(
                    config.settings,
                    parent_of_roots,
                    open_journal,
                    self.finish,
                    provider=provider,
                    keeps_journal=config.was_asked_for,
                    # A parent that otel_diag recorded, such as the root of `run`, is not in the application's backend.
                    parent_in_host=parent if config.inherited.run is None else None,
                )
        except Exception:
            log_internal_error("starting to trace")
            self._cannot_record = True
            return None

    def _open_journal(self, config: Config, destinations: list[Destination]) -> Journal:
        with SuppressRecording():
            output = self.output_for(config)
            if not output.writers:
                exit_order.register_if_worker(self.exit)
            return output.writer_for(config.settings, destinations, self._notes)

    def add_journal_note(self, kind: str, details: Attributes, moment: int | None = None) -> None:
        """Stores a fact about this process beside its spans, now or whenever it comes to have any."""
        if (kind, details) not in self._notes:
            self._notes.append((kind, details))
            for output in self.outputs:
                output.write_note(kind, details, moment)

    # Runs

    @property
    def outputs(self) -> list[RunOutput]:
        return list(self._outputs.values())

    def output_for(self, config: Config) -> RunOutput:
        """This process's part in its parent's run, or else in a run of its own in the configured folder."""
        with own_imports:
            from .run_output import RunOutput, new_run

        parents_run = config.parents_run
        key = parents_run or config.settings.folder
        with self._lock:
            if key not in self._outputs:
                run, is_top = (parents_run, False) if parents_run else new_run(key)
                existing = next((each for each in self.outputs if each.run == run), None)
                self._outputs[key] = existing or RunOutput(
                    run, is_top=is_top, is_supervised=config.is_supervised, service=config.inherited.service
                )
            return self._outputs[key]

    def inheritance(self, *, imports_our_main: bool) -> Inherited | None:
        """What a child process needs to join our run, or None if there is no run to join."""
        run = self._share_run(self.config)
        if run is None or self.config is None:
            return None
        return self.config.for_child(run, imports_our_main=imports_our_main)

    def _share_run(self, config: Config | None, *, is_forking: bool = False) -> str | None:
        """The run that a child is to join. If it is our own, we start shipping it, since the child will count on us."""
        if config is None or config.mode != "standalone" or config.is_capturing or self._cannot_record:
            return None
        if config.parents_run and not config.has_own_keywords:
            return config.parents_run
        output = self.output_for(config)
        output.ship_to(config.destinations, config.settings, is_forking=is_forking)
        return output.run

    def flush(self, timeout: float) -> bool:
        """Waits for the spans that have ended, and says whether all were delivered."""
        from .._base.unpatched import time

        deadline = time.monotonic() + timeout
        with SuppressRecording():
            results = [output.flush(deadline) for output in self.outputs]
            if force_flush := getattr(self._recorders.provider, "force_flush", None):
                milliseconds_left = int((deadline - time.monotonic()) * 1000)
                results.append(bool(force_flush(max(milliseconds_left, 1))))
            return all(results)

    # Exit

    def finish(self) -> None:
        """Closes the journals and waits for delivery. Anything recorded later opens a new journal."""
        try:
            with SuppressRecording():
                if self.config is None and "multiprocessing.process" in sys.modules:
                    self._ship_for_workers()
                outputs = self.outputs
                if not outputs:
                    return
                from .._base.unpatched import time

                for output in outputs:
                    output.write_last_notes(self._notes)
                    output.close_writers()
                closed_at = time.monotonic()
                for output in outputs:
                    output.finish_sending(closed_at)
                self._recorders = _Recorders()
        except KeyboardInterrupt:
            pass  # The user will not wait, and the spans are on disk.
        except Exception:
            log_internal_error("delivery at exit")

    @property
    def hosted_recorder(self) -> Recorder | None:
        return self._recorders.hosted

    def _ship_for_workers(self) -> None:
        """A process that traced nothing may still have had workers that did, and that were terminated."""
        config = self._read_config()
        if config.destinations and config.mode == "standalone" and config.inherited.run is None:
            output = self.output_for(config)
            if os.path.isdir(output.run):
                output.ship_to(config.destinations, config.settings)

    def exit(self) -> None:
        """Ends what is still open and delivers it, as the process ends."""
        lifecycle.mark_exiting()
        while suspended_spans:
            suspended_spans.pop().finish_suspended()
        lifecycle.run_exit_callbacks()
        if self.config is not None and not self._is_supervisor:
            self.config.warn_of_problems(is_mode_settled=True)
        for listener in self._exit_listeners:
            listener()
        self.finish()
        if self.has_recorded:
            lifecycle.keep_interrupt_fatal()

    # Fork

    def _before_fork(self) -> None:
        try:
            with SuppressRecording():
                self._share_run(self.config or self._config_for_workers(), is_forking=True)
                for output in self.outputs:
                    output.before_fork()
        except Exception:
            log_internal_error("preparing a fork")

    def _config_for_workers(self) -> Config | None:
        """A parent that traces nothing itself, as Celery's, still sends for its workers, which may crash."""
        if not any(map(os.environ.get, _VARIABLES_THAT_TURN_ON)):
            return None
        config = self._read_config()
        return config if config.inherited.run is None else None

    def _after_fork_in_parent(self) -> None:
        try:
            with SuppressRecording():
                for output in self.outputs:
                    output.after_fork_in_parent()
        except Exception:
            log_internal_error("going on after a fork")

    def _after_fork_in_child(self) -> None:
        self._lock = RLock()  # A thread that the child lacks may have held the old one.
        for output in self.outputs:
            output.after_fork_in_child()


tracing = Tracing()

# Exit handlers run last in, first out, so registering at import puts ours after the program's own.
# Neither it nor the fork handlers do anything while tracing is off.
atexit.register(exit_order.run_after_workers, tracing.exit)
register_at_fork(
    before=tracing._before_fork,
    after_in_parent=tracing._after_fork_in_parent,
    after_in_child=tracing._after_fork_in_child,
)
