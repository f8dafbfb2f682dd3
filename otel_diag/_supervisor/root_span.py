"""The span that `run` puts around its command, and the environment through which processes join it."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._loan import path_with_bootstrap
from .._settings import handover
from .._settings.inherited import VARIABLE, Inherited, read_inherited
from .._settings.table import Settings, state_folder
from .._tracing.api import open_block
from .._tracing.state import tracing
from .._values.program_name import is_python, program_name, service_name
from . import native_stacks
from .timeout import DUMP_SIGNAL

if TYPE_CHECKING:
    from .._record.span import Span
    from .._tracing.config import Config

# `run` itself records nothing but the root, whatever the settings ask of the processes below it.
_OWN_SETTINGS = {"propagate": "false", "integrations": "none", "instrument": "[]", "formatter": lambda value: None}


def with_outer_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """Our flags over those of an enclosing `run` or traced program. We keep its settings, but start a new run."""
    outer = read_inherited()
    os.environ.pop(VARIABLE, None)
    if outer.parent:
        os.environ[VARIABLE] = Inherited(parent=outer.parent).text()
    for name, value in outer.variables.items():
        os.environ.setdefault(name, value)
    # The protocol and the credentials of one endpoint are not for another.
    left_out = ("protocol", "headers") if "endpoint" in flags else ()
    return {name: value for name, value in outer.given.items() if name not in left_out} | flags


def _root_name(command: list[str], model: str | None) -> str:
    """This and the service are all that Jaeger's list of traces shows."""
    program = program_name(command)
    return f"run {program} ({model})" if model and model != program else f"run {program}"


class RootSpan:
    """The root of a supervised run. This process also sends the spans of all the processes below it."""

    def __init__(self, span: Span, config: Config, flags: dict[str, Any], command: list[str], name: str | None) -> None:
        self.span = span
        self.config = config
        self.run = tracing.output_for(config).run
        self.has_warnings = False
        self._flags = flags
        self._command = command
        self.name = name and span.recorder.capture.name(name)
        if self.name:
            span.set({schema.RUN_NAME: self.name})

    @classmethod
    def open(cls, command: list[str], flags: dict[str, Any], name: str | None) -> RootSpan | None:
        """Starts a run with the settings given as `flags`. Returns None if the environment turns tracing off."""
        settings = Settings(flags)
        keywords = flags | _OWN_SETTINGS
        if not settings.service_name and not settings.resource_attributes.get("service.name"):
            keywords["service_name"] = service_name(command)
        config = tracing.configure(keywords, as_supervisor=True)
        if config.is_disabled:
            return None
        output = tracing.output_for(config)
        output.ship_to(config.destinations, config.settings, as_supervisor=True)
        redacted = output.writer_for(config.settings, config.destinations, command=command).info.command
        span = open_block(_root_name(redacted, name), schema.KIND_CALL, {schema.COMMAND: shlex.join(redacted)})
        return cls(span, config, flags, redacted, name) if span else None

    def child_environment(self, report_folder: str, watcher_address: str) -> dict[str, str]:
        """Our environment, with what makes each Python below us trace into this run."""
        inherited = Inherited(
            self.run,
            self._flags,
            asked=True,
            supervised=True,
            supervisor_sends=bool(self.config.destinations),
            variables=self.config.variables,
            name=self.name,
            # Jaeger searches within one service, and a shell or `make` would otherwise be one apart from its Pythons.
            service=None if is_python(self._command) else self.config.settings.service_name,
        )
        added = {
            **inherited.as_variables(self.span.as_parent(), is_public=self.config.settings.publishes_parent),
            "PYTHONPATH": path_with_bootstrap(),
            handover.FOLDER_VARIABLE: report_folder,
            handover.DUMP_SIGNAL_VARIABLE: str(DUMP_SIGNAL.value),
            handover.WATCHER_VARIABLE: watcher_address,
            handover.STATE_VARIABLE: state_folder(),
        }
        if native_stacks.needs_permission():
            added[handover.PTRACER_VARIABLE] = str(os.getpid())
        return os.environ | added

    def name_after(self, model: str) -> None:
        self.span.update_name(_root_name(self._command, model))
