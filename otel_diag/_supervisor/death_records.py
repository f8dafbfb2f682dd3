"""Stores what is known of each death in the journal, where reports and the shipper find them."""

from __future__ import annotations

import os
import time

from msgspec.structs import astuple

from .. import _schema as schema
from .._journal import records
from .._journal.assembler import Assembler
from .._journal.deaths import KILLED_FOR_MEMORY, Death, innermost_with_nodes
from .._journal.folders import Stream, streams_of
from .._journal.reader import Reader, tally
from .._journal.spans import BoundedSpan, SpanData
from .._journal.writer import Writer
from .._record.callsite import Callsite
from .._record.explanation import Known, place_attributes
from .._record.span import Span
from .._settings.inherited import trace_parent
from .._source.locations import blame
from .._tracing.config import Config
from .._tracing.resource import describe_process
from .._values.program_name import program_name
from .._values.text import MAX_VALUE_SIZE
from . import stack_analysis
from .death_analysis import ProcessDeath
from .watched import WatchedProcess

_SITE = Callsite("ending", {schema.KIND: schema.KIND_CONTEXT, schema.ENDING: schema.ENDING_OF_PROCESS})
_SECONDS_TO_LET_GO = 1.0


class DeathRecorder:
    """Writes each death beside the streams of its process, in the run below `root`."""

    def __init__(self, run: str, root: Span, config: Config) -> None:
        self._run = run
        self._root = root
        self._config = config
        self._streams: dict[int, list[Stream]] = {}
        for stream in streams_of(run):
            self._streams.setdefault(stream.pid, []).append(stream)

    def record(self, dead: ProcessDeath) -> None:
        streams = self._streams.get(dead.process.pid, [])
        deadline = time.monotonic() + _SECONDS_TO_LET_GO  # A killed process lets go of its lock a moment later.
        while any(stream.is_alive() for stream in streams) and time.monotonic() < deadline:
            time.sleep(0.01)

        death = dead.death
        open_spans = [span for stream in streams for span in _open_spans(stream)] if death.cause else []
        self._describe(death, dead.process, open_spans)
        if dead.needs_span and not open_spans:
            streams = [self._write_span_for(dead.process)]
        for stream in streams:
            try:
                stream.save_death(death)
            except OSError:
                continue  # Its spans are marked unfinished all the same.

    def _describe(self, death: Death, process: WatchedProcess, open_spans: list[SpanData]) -> None:
        """Adds the attributes for the unfinished spans, and makes all text in the stacks fit to be stored."""
        capture = self._root.recorder.capture
        # A thread that runs no Python may have crashed, on behalf of one that does.
        frames = next((thread.frames for thread in death.threads if thread.frames), [])
        death.attributes = place_attributes(capture, frames, blame(frames), _known_from(open_spans))
        if death.threads:
            death.attributes[schema.STACKS] = capture.text(stack_analysis.as_text(death.threads), MAX_VALUE_SIZE)
        if death.cause == KILLED_FOR_MEMORY:
            death.attributes[schema.OUT_OF_MEMORY] = True
        if process.peak_memory:
            death.attributes[schema.MEMORY_PEAK] = process.peak_memory
        death.threads = stack_analysis.storable(death.threads)

    def _write_span_for(self, process: WatchedProcess) -> Stream:
        """Leaves the stream that the process would have left, had it died in one span that covered its whole life."""
        config = self._config
        command = process.command or ["python"]
        info = describe_process(os.path.basename(self._run), False, config.settings, config.destinations, command)
        info.pid = info.resource["process.pid"] = process.pid
        info.started = process.started
        root = self._root
        parent = trace_parent(process.parent)
        parent_id = parent.span_id if parent and parent.trace_id == root.trace_id else root.span_id
        flags = root.flags | records.LOCAL_ROOT | records.REMOTE_PARENT
        flags |= records.HOSTED if process.opts_out_of_sending else 0
        name = program_name(info.command)

        writer = Writer(self._run, info, config.settings.max_disk, 0, lambda: None)
        start = records.Start(
            os.urandom(8), info.started, _SITE.id, root.trace_id, parent_id, flags, None, [], name=name
        )
        writer.write((records.START, *astuple(start)), _SITE)
        writer.spans_to_send += records.is_ours_to_send(flags)
        writer.close()
        return writer.stream


def _open_spans(stream: Stream) -> list[SpanData]:
    if tally(stream).sealed:
        return []
    assembler = Assembler(BoundedSpan)
    for _ in assembler.finished(Reader(stream).records()):
        pass
    return list(assembler.open.values())


def _known_from(open_spans: list[SpanData]) -> Known:
    """The node's line, unless several threads were in nodes. A stack does not say which thread had which span."""
    nodes = {node for _, node in innermost_with_nodes(open_spans) if node}
    if len(nodes) != 1:
        return Known(is_in_node=bool(nodes))
    (node,) = nodes
    return Known(node.get(schema.NODE_SOURCE), node.get(schema.CALLER), is_in_node=True)
