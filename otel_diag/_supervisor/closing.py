"""Records on the root span how the command and its processes ended, and closes the run."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from .. import _schema as schema
from .._journal import fixes
from .._journal.folders import Removed, Stream, streams_of
from .._journal.reader import tally
from .._journal.verdicts import worst_of
from .._record.callsite import Callsite
from .._record.explanation import Known, place_attributes
from .._record.failures import record_described_exception
from .._source.headline import short_type
from .._source.locations import add_tool_folder, blame, keep_source
from .._tracing.state import tracing
from .._values import Attributes
from .._values.program_name import program_name
from .._values.text import label
from .death_analysis import DeathAnalysis
from .death_records import DeathRecorder
from .root_span import RootSpan
from .trials import run_trials
from .watched import WatchedProcess

# A healthy run is not scanned, so the reports are imported only when there is something to report.
if TYPE_CHECKING:
    from .._report.analysis.scan import Scan

_STOPPED_FROM_OUTSIDE = ("SIGINT", "SIGTERM", "SIGHUP")
_SITE_OF_PRINTED = Callsite("ending", {schema.KIND: schema.KIND_CONTEXT, schema.ENDING: schema.ENDING_AFTER_PRINTING})


class Closing:
    """The work on a root span once its command has ended."""

    def __init__(self, root: RootSpan) -> None:
        self._root = root
        self._span = root.span

    def close(self, analysis: DeathAnalysis, report_folder: str, inform_user: Callable[[str], None]) -> Scan | None:
        """Records how the command ended, and delivers the run. Returns its scan, unless it is plainly healthy."""
        try:
            for file, source in analysis.sources.items():
                keep_source(file, source)
            self._record_pythons(list(analysis.pythons.values()))
            self._record_exit(analysis)
            self._record_printed(analysis)
            recorder = DeathRecorder(self._root.run, self._span, self._root.config)
            for death in analysis.deaths():
                recorder.record(death)
            child = analysis.child
            if not (analysis.timeout or child.was_interrupted or analysis.fatal_name in _STOPPED_FROM_OUTSIDE):
                started = time.monotonic()
                if run_trials(self._root, report_folder) and self._root.fix_folder is not None:
                    from .fixes import search_for_fix

                    with suppress(KeyboardInterrupt), child.interrupted_by_sigterm():
                        search_for_fix(self._root, report_folder, time.monotonic() - started, inform_user)
                child.was_interrupted = False  # Ctrl-C only ends the search, and the command's exit code stands.
            self._root.has_warnings = self._root.config.settings.verify or any(
                python.has_warned for python in analysis.pythons.values()
            )
            scan = self._record_failures(
                ended_badly=bool(analysis.status or analysis.timeout),
                may_send_cause=not any(python.opts_out_of_sending for python in analysis.pythons.values()),
            )
            self._record_result(scan)
            return scan
        finally:
            # The run is closed and sent even if its journal cannot be read.
            fixes.runs_in_search.discard(self._root.run)
            self._span.finish()
            tracing.finish()

    def _record_result(self, scan: Scan | None) -> None:
        if scan is None:
            self._span.set({schema.OUTCOME: schema.OUTCOME_OK})
        elif verdict := worst_of([each.verdict for each in scan.verifications]):
            self._span.set({schema.VERDICT: verdict})
        if scan is not None:
            self._root.note_conversions([each.name for each in scan.conversions])
        elif self._root.name or any(map(_mentions_a_conversion, streams_of(self._root.run))):
            from .._report.analysis.conversions import recorded_conversions
            from .._report.reading.catalog import Choice

            self._root.note_conversions([each.name for each in recorded_conversions(Choice(self._root.run))])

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
        self._span.set({schema.VERSION_PREFIX + name: version for name, version in joined.items()})
        self._span.set({schema.MEMORY_PEAK: max(python.peak_memory for python in pythons)})
        # The resource tracker of `multiprocessing` may come up after a worker has failed. That is no sign of recovery.
        first_start = min(python.started for python in pythons)
        for python in pythons:
            if "multiprocessing.resource_tracker" in " ".join(python.command):
                python.started = first_start + 1
        columns: Attributes = {
            "pid": [python.pid for python in pythons],
            "parent": [python.parent_pid for python in pythons],
            "program": [label(program_name(python.command), 200) for python in pythons],
            "started": [python.started for python in pythons],
            "peak": [python.peak_memory for python in pythons],
        }
        tracing.add_journal_note("pythons", columns)

    def _record_exit(self, analysis: DeathAnalysis) -> None:
        status = analysis.status
        self._root.describe_process(analysis.child.pid, status)
        note: Attributes = {"pid": analysis.child.pid}
        if name := analysis.fatal_name:
            note["signal"] = name
            self._span.set({schema.EXIT_SIGNAL: name})
        else:
            note["code"] = status
            self._span.set({schema.EXIT_CODE: status})
        if analysis.is_out_of_memory:
            note["out_of_memory"] = True
            self._span.set({schema.OUT_OF_MEMORY: True})

        if analysis.timeout:
            note["timeout"] = f"{analysis.timeout.seconds:g}"
            self._span.set_failed("timeout", f"timed out after {note['timeout']} s")
        elif name:
            self._span.set_failed(name, f"killed by {name}")
        elif status:
            self._span.set_failed("exit", f"exit code {status}")
            note |= self._place_of_exit(analysis)
            python = _last_python(analysis)
            if python and python.stderr_tail and not python.has_recorded_ending:
                note["stderr"] = python.stderr_tail
        tracing.add_journal_note("exit", note)

    def _place_of_exit(self, analysis: DeathAnalysis) -> Attributes:
        """What is known of how a command that is itself a Python came to exit."""
        python = analysis.pythons.get(analysis.child.pid)
        if python is None or python.is_replaced:
            return {}
        frames = python.exited_at
        return {"abrupt": not python.exiting} | place_attributes(
            self._span.recorder.capture, frames, blame(frames), Known()
        )

    def _record_printed(self, analysis: DeathAnalysis) -> None:
        """A program that prints exceptions and then exits with a bad code has said why, and so must we."""
        last = _last_python(analysis)
        if not analysis.status or analysis.fatal_name or last is None:
            return
        for python in analysis.pythons.values():
            for description in python.printed if last.pid in (python.pid, python.parent_pid) else ():
                name = f"printed {short_type(str(description[schema.EXCEPTION_TYPE]))}"
                parent = self._span.as_unsent_parent() if python.opts_out_of_sending else self._span
                span = self._span.recorder.start(parent, _SITE_OF_PRINTED, [], None, name)
                record_described_exception(span, description)
                span.finish()

    def _record_failures(self, *, ended_badly: bool, may_send_cause: bool) -> Scan | None:
        # A healthy run is known by its totals, so it is not read through.
        children = [stream for stream in streams_of(self._root.run) if stream.pid != os.getpid()]
        tallies = {stream: tally(stream) for stream in children}
        is_doubtful = (each.failures or not each.sealed or stream.death().cause for stream, each in tallies.items())
        if not (ended_badly or self._root.has_warnings or any(is_doubtful) or Removed.of(self._root.run).failures):
            return None
        from .._report.analysis.outcome_text import outcome_of_run, root_summary
        from .._report.analysis.scan import scan_run
        from .._report.reading.catalog import Choice
        from .._report.reading.span_facts import is_command

        scan = scan_run(Choice(self._root.run))
        scan.open_work = [work for work in scan.open_work if not is_command(work.span)]  # Ours is about to end.
        self._span.set({schema.ERROR_COUNT: scan.failure_count, schema.OUTCOME: outcome_of_run(scan)})
        if scan.has_failed and may_send_cause:
            self._span.set({schema.ERROR_SUMMARY: root_summary(scan)})
        return scan


def _mentions_a_conversion(stream: Stream) -> bool:
    keys = [key.encode() for key in schema.NAMING_KEYS]
    try:
        return any(key in data for data in map(stream.read, stream.segments()) for key in keys)
    except OSError:
        return True  # The reports know what to make of a segment that has gone.


def _last_python(analysis: DeathAnalysis) -> WatchedProcess | None:
    """The Python that gave the command its exit code. Below a shell, that is probably the one that ended last."""
    last = max(analysis.pythons.values(), key=lambda python: python.ended, default=None)
    command = analysis.pythons.get(analysis.child.pid)
    return command if command and not command.is_replaced else last
