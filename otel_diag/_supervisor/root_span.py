"""The span that `run` puts around its command, and the environment through which processes join it."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._journal.folders import Removed, streams_of
from .._journal.reader import tally
from .._loan import path_with_bootstrap
from .._record.callsite import Callsite
from .._record.explanation import Known, place_attributes
from .._record.failures import record_described_exception
from .._report.catalog import Choice
from .._report.conversions import recorded_conversions
from .._report.ending import outcome_of_run, root_summary
from .._report.scan import Scan, scan_run
from .._report.span_facts import is_command
from .._settings import handover
from .._settings.inherited import VARIABLE, Inherited, read_inherited
from .._settings.table import Settings, state_folder
from .._tracing.api import open_block
from .._tracing.state import tracing
from .._values import Attributes
from .._values.headline import short_type
from .._values.places import add_tool_folder, blame, keep_source
from .._values.program_name import is_python, program_name, service_name
from .._values.text import label
from . import native_stacks
from .autopsy import Autopsy, signal_name
from .death_records import DeathRecorder
from .timeout import DUMP_SIGNAL
from .watcher import WatchedProcess

if TYPE_CHECKING:
    from .._record.span import Span
    from .._tracing.config import Config

# `run` itself records nothing but the root, whatever the settings ask of the processes below it.
_OWN_SETTINGS = {"propagate": "false", "integrations": "none", "instrument": "[]", "formatter": lambda value: None}
_SITE_OF_PRINTED = Callsite("ending", {schema.KIND: schema.KIND_CONTEXT, schema.ENDING: schema.ENDING_AFTER_PRINTING})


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
        self._name = name and span.recorder.capture.name(name)
        if self._name:
            span.set({schema.RUN_NAME: self._name})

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
            name=self._name,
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

    def close(self, autopsy: Autopsy) -> Scan | None:
        """Records how the command ended, and delivers the run. Returns its scan, unless it is plainly healthy."""
        try:
            for file, source in autopsy.sources.items():
                keep_source(file, source)
            self._record_pythons(list(autopsy.pythons.values()))
            self._record_exit(autopsy)
            self._record_last_printed(autopsy)
            deaths = DeathRecorder(self.run, self.span, self.config)
            for verdict in autopsy.verdicts():
                deaths.record(verdict)
            self.has_warnings = any(python.has_warned for python in autopsy.pythons.values())
            scan = self._record_failures(ended_badly=bool(autopsy.status or autopsy.timeout))
            self._record_result(scan)
            return scan
        finally:
            # The run is closed and sent even if its journal cannot be read.
            self.span.finish()
            tracing.finish()

    def _record_result(self, scan: Scan | None) -> None:
        self.span.set({schema.OUTCOME: outcome_of_run(scan) if scan else schema.OUTCOME_OK})
        if not self._name:
            conversions = scan.conversions if scan else recorded_conversions(Choice(self.run))
            if len(conversions) == 1:
                self.span.update_name(_root_name(self._command, conversions[0].name))

    def _record_pythons(self, pythons: list[WatchedProcess]) -> None:
        """Records the memory and the versions of every Python, including those that wrote no journal."""
        if not pythons:
            return
        versions: dict[str, dict[str, None]] = {}
        for name, version, folder in (each for python in pythons for each in python.imports):
            versions.setdefault(name, {})[version] = None
            if folder:
                add_tool_folder(folder)
        joined: Attributes = {name: ", ".join(sorted(each)) for name, each in versions.items()}
        tracing.add_journal_note("versions", joined)
        self.span.set({schema.VERSION_PREFIX + name: version for name, version in joined.items()})
        self.span.set({schema.MEMORY_PEAK: max(python.peak_memory for python in pythons)})
        columns: Attributes = {
            "pid": [python.pid for python in pythons],
            "parent": [python.parent_pid for python in pythons],
            "program": [label(program_name(python.command), 200) for python in pythons],
            "started": [python.started for python in pythons],
            "peak": [python.peak_memory for python in pythons],
        }
        tracing.add_journal_note("pythons", columns)

    def _record_exit(self, autopsy: Autopsy) -> None:
        status = autopsy.status
        note: Attributes = {"pid": autopsy.child.pid}
        if status < 0:
            name = note["signal"] = signal_name(-status)
            self.span.set({schema.EXIT_SIGNAL: name})
        else:
            note["code"] = status
            self.span.set({schema.EXIT_CODE: status})
        if autopsy.is_out_of_memory:
            note["out_of_memory"] = True
            self.span.set({schema.OUT_OF_MEMORY: True})

        if autopsy.timeout:
            note["timeout"] = f"{autopsy.timeout.seconds:g}"
            self.span.set_failed("timeout", f"timed out after {note['timeout']} s")
        elif status < 0:
            self.span.set_failed(name, f"killed by {name}")
        elif status:
            self.span.set_failed("exit", f"exit code {status}")
            note |= self._place_of_exit(autopsy)
        tracing.add_journal_note("exit", note)

    def _place_of_exit(self, autopsy: Autopsy) -> Attributes:
        """What is known of how a command that is itself a Python came to exit."""
        python = autopsy.pythons.get(autopsy.child.pid)
        if python is None:
            return {}
        frames = python.exited_at
        return {"abrupt": not python.exiting} | place_attributes(
            self.span.recorder.capture, frames, blame(frames), Known()
        )

    def _record_last_printed(self, autopsy: Autopsy) -> None:
        """A program that prints an exception and then exits with a bare code has said why, and so must we."""
        # Below a shell, it is the Python that ended last which may have given the command its exit code.
        python = max(autopsy.pythons.values(), key=lambda python: python.ended, default=None)
        if autopsy.status <= 0 or python is None or python.has_recorded_ending or not python.last_printed:
            return
        name = f"printed {short_type(str(python.last_printed[schema.EXCEPTION_TYPE]))}"
        span = self.span.recorder.start(self.span, _SITE_OF_PRINTED, [], None, name)
        record_described_exception(span, python.last_printed)
        span.finish()

    def _record_failures(self, *, ended_badly: bool) -> Scan | None:
        # A healthy run is known by its totals, so it is not read through.
        children = [stream for stream in streams_of(self.run) if stream.pid != os.getpid()]
        tallies = {stream: tally(stream) for stream in children}
        is_doubtful = (each.failures or not each.sealed or stream.death().cause for stream, each in tallies.items())
        if not (ended_badly or self.has_warnings or any(is_doubtful) or Removed.of(self.run).failures):
            return None
        scan = scan_run(Choice(self.run))
        scan.open_work = [work for work in scan.open_work if not is_command(work.span)]  # Ours is about to end.
        self.span.set({schema.ERROR_COUNT: scan.failure_count})
        if scan.has_failed:
            self.span.set({schema.ERROR_SUMMARY: root_summary(scan)})
        return scan
