"""What must be settled before `run` starts its command: the run's folder, the root's ids and the environment.

The command waits for all that this module imports, so it does without the journal and the recorder.
"""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from .._base.lending import path_with_bootstrap, pickler_file
from .._record.sampling import Sampler, parent_of_process
from .._settings import handover
from .._settings.inherited import RANDOM_TRACE_ID_FLAG, SAMPLED_FLAG, VARIABLE, Inherited, TraceParent, read_inherited
from .._settings.table import Settings, runs_folder, state_folder
from .._tracing.config import Config
from .._values.program_name import is_python, service_name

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


class RunPlan:
    """A run of `command` with the settings given as `flags`, of which nothing is on disk yet."""

    def __init__(
        self, command: list[str], flags: dict[str, Any], name: str | None, fix_folder: str | None = None
    ) -> None:
        self.command = command
        self.fix_folder = fix_folder
        self._flags = flags
        self.own_keywords = flags | _OWN_SETTINGS
        settings = Settings(flags)
        self.patterns_to_instrument = settings.instrument
        if not settings.service_name and not settings.resource_attributes.get("service.name"):
            self.own_keywords["service_name"] = service_name(command)
        self.config = Config(self.own_keywords, read_inherited())
        # The warnings come now, so that they do not fall among the command's own output.
        self.config.warn_of_problems(is_mode_settled=bool(self.config.destinations))
        self.name = name and _redacted(name, self.config.settings)
        self.run = os.path.join(runs_folder(settings.folder), os.urandom(8).hex())
        self.started = time.time_ns()
        self.parent, self.trace_state = (None, None) if self.config.is_disabled else parent_of_process(read_inherited())
        self.root = self._new_root()

    def _new_root(self) -> TraceParent:
        parent = self.parent
        trace_id = parent.trace_id if parent else os.urandom(16)
        flags = parent.flags & RANDOM_TRACE_ID_FLAG if parent else 0
        if Sampler(self.config.settings).is_sampled(trace_id, parent.sampled if parent else None):
            flags |= SAMPLED_FLAG
        return TraceParent(trace_id, os.urandom(8), flags)

    def child_environment(self, report_folder: str) -> dict[str, str]:
        """Our environment, with what makes each Python below us trace into this run."""
        config = self.config
        inherited = Inherited(
            self.run,
            self._flags,
            asked=True,
            supervised=True,
            supervisor_sends=bool(config.destinations),
            variables=config.variables,
            # Jaeger searches within one service, and a shell or `make` would otherwise be one apart from its Pythons.
            service=None if is_python(self.command) else config.settings.service_name,
        )
        parent = self.root.as_variables(self.trace_state)
        added = {
            **inherited.as_variables(parent, is_public=config.settings.publishes_parent),
            "PYTHONPATH": path_with_bootstrap(os.environ.get("PYTHONPATH")),
            handover.FOLDER_VARIABLE: report_folder,
            handover.STATE_VARIABLE: state_folder(),
            handover.PICKLER_VARIABLE: pickler_file(),
            handover.PYTHON_VARIABLE: sys.executable,
        }
        return os.environ | added


def _redacted(name: str, settings: Settings) -> str:
    from .._values.capture import Capture

    return Capture(settings).name(name)
