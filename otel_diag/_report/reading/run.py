"""Reads a run's spans one at a time, in order of time across its processes, and gathers the facts about the run."""

from __future__ import annotations

import heapq
import os
import time
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

from ... import _schema as schema
from ..._codec import Struct
from ..._journal import records
from ..._journal.assembler import Assembler, SpanT
from ..._journal.folders import Removed, Stream, streams_of
from ..._journal.reader import LenientReader, Reader, tally
from ..._journal.spans import SpanData
from ..._platform import system
from ..text.wording import counted, timestamp
from .catalog import Choice
from .run_outcome import RunOutcome, outcome_of, top_process
from .setting import PythonProcess, Setting
from .span_facts import is_node


class RunDescription(Struct):
    """A run, as the JSON of every report gives it."""

    id: str
    path: str
    started: str
    seconds: float
    command: str
    outcome: str
    spans: int
    nodes: int
    journal_warnings: list[str]
    versions: dict[str, str]


class Run:
    """One reading of a run. It keeps no spans, and its facts are complete once `read` has been exhausted."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self.id = os.path.basename(choice.path)
        self.now = time.time_ns()  # Spans that are still open count as lasting until this time.
        self.is_alive = False
        self.is_damaged = False
        self.span_count = 0
        self.node_count = 0
        removed = Removed.of(choice.path)
        self.trimmed_failures = removed.failures  # Failures in spans that were removed to fit the disk cap.
        self.notes: list[records.Note] = []
        self.uncaught: dict[int, records.Attributes] = {}  # The exception that ended a process, by process id.
        self.exit: records.Attributes = {}  # What `otel-diag run` noted of its command's end.
        self.cell: str | None = None  # The name of the notebook's cell, if this reading covers only one.
        self._setting = Setting()
        self._streams = streams_of(choice.path)
        self.started = self._streams[0].started if self._streams else 0
        self._last_end = self.started
        self._processes: dict[str, records.ProcessInfo] = {}
        self._top_notes: list[records.Note] = []
        self._top_died = False
        self._trims = [records.Trim(removed.spans, removed.unsent)]
        self._problems: list[str] = []

    def read(self, span_type: type[SpanT]) -> Iterator[tuple[SpanT, bool]]:
        """Yields each span twice: with False when it starts, and with True when all of it has been read.

        The spans that a live process still has open come last, innermost first, and have no `end`.
        """
        still_open: list[SpanT] = []
        timelines = [self._timeline(stream, span_type, still_open) for stream in self._streams]
        for _, span, is_complete in heapq.merge(*timelines, key=itemgetter(0)):
            if span is not None and self._covers(span):
                if is_complete:
                    self._count(span)
                yield span, is_complete
        for span in filter(self._covers, sorted(still_open, key=lambda span: -span.start.time)):
            self._count(span)
            yield span, True

    def complete_spans(self, span_type: type[SpanT]) -> Iterator[SpanT]:
        return (span for span, is_complete in self.read(span_type) if is_complete)

    def seconds(self, span: SpanData) -> float:
        end = self.now if span.end is None else span.end
        return (end - span.start.time) / 1e9

    @property
    def top(self) -> records.ProcessInfo:
        return top_process([self._processes[name] for name in sorted(self._processes)])

    @property
    def main_pid(self) -> object:
        """The id of the process whose end is the run's. That is the command below `run`, or else the top process."""
        return self.exit.get("pid") if self.exit else self.top.pid

    @property
    def pythons(self) -> list[PythonProcess]:
        return sorted(self._setting.pythons.values(), key=lambda python: python.started)

    def parent_pid_of(self, pid: int) -> int | None:
        return self._setting.parent_pids.get(pid)

    @property
    def sent_to(self) -> set[str]:
        """The keys of the destinations that have received some of its spans by now."""
        return {key for stream in self._streams for key, cursor in stream.cursors().items() if cursor.spans}

    @property
    def outcome(self) -> RunOutcome:
        return outcome_of(self._top_notes, is_alive=self.is_alive, top_died=self._top_died)

    @property
    def journal_warnings(self) -> list[str]:
        """What the journal lacks."""
        removed = sum(trim.removed for trim in self._trims)
        if not removed:
            return self._problems
        unsent = sum(trim.unsent for trim in self._trims)
        loss = f"{counted(removed, 'span')} removed, {unsent:,} of them unsent"
        if self.trimmed_failures:
            loss += f", with {counted(self.trimmed_failures, 'failure')}"
        return [*self._problems, f"this run was trimmed to fit OTEL_DIAG_MAX_DISK: {loss}"]

    def describe(self) -> RunDescription:
        return RunDescription(
            id=self.id,
            path=self.choice.shown_path,
            started=timestamp(self.started),
            seconds=(self._last_end - self.started) / 1e9,
            command=system.join(self.top.command),
            outcome=self.outcome.text,
            spans=self.span_count,
            nodes=self.node_count,
            journal_warnings=self.journal_warnings,
            versions=self._setting.versions,
        )

    def _covers(self, span: SpanData) -> bool:
        return self.choice.trace is None or span.start.trace == self.choice.trace

    def _count(self, span: SpanData) -> None:
        self.span_count += 1
        if self.choice.trace is not None and span.get(schema.CELL):
            self.cell = str(span.get(schema.CELL))
            self.started = span.start.time
        self.node_count += is_node(span) and not span.get(schema.TRIAL_EXPLAINS)
        end = self.now if span.end is None else span.end
        if end > self._last_end:
            self._last_end = end

    def _timeline(
        self, stream: Stream, span_type: type[SpanT], still_open: list[SpanT]
    ) -> Iterator[tuple[int, SpanT | None, bool]]:
        """The starts and ends of one process's spans, each with its time."""
        # This holds the stream's place in the merge, so that only processes that overlap are in memory together.
        yield stream.started, None, False

        reader = LenientReader(stream)
        assembler = Assembler(span_type)

        def unfinished() -> Iterator[SpanT]:
            if reader.ended:
                yield from assembler.unfinished(stream.death())

        failures_read = 0
        for span in chain(assembler.finished(reader.records(), with_starts=True), unfinished()):
            if span.end is None:
                yield span.start.time, span, False
                continue
            if span.status:
                failures_read += sum(schema.ERROR_ORIGIN in event.own for event in span.events)
            yield span.end, span, True
        still_open += assembler.open.values()
        if assembler.trim and reader.ended:
            self.trimmed_failures += max(tally(stream).failures - failures_read, 0)
        self._gather_facts(reader, assembler)

    def _gather_facts(self, reader: Reader, assembler: Assembler[SpanT]) -> None:
        """Takes what a stream says about its process, once it has been read to its end."""
        process = self._processes[reader.stream.name] = assembler.process
        self.is_alive |= not reader.ended
        self._setting.take(process, list(assembler.notes))
        self.notes += assembler.notes
        for note in assembler.notes:
            if note.kind == "uncaught":
                self.uncaught.setdefault(process.pid, {}).update(note.details)
            elif note.kind == "exit" and process.top:
                self.exit.update(note.details)
        if process.top:
            self._top_notes += assembler.notes
            self._top_died |= reader.seal is None
        if assembler.trim:
            self._trims.append(assembler.trim)
        if reader.seal and reader.seal.then == records.IN_MEMORY:
            self._problems.append(f"process {process.pid} could not write the rest of its journal")
        self.is_damaged |= bool(reader.damage)
        for damage in reader.damage:
            self._problems.append(f"damaged journal: {damage.replace(self.choice.path, self.choice.shown_path)}")
