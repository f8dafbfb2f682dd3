"""A run, read whole into a tree."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Iterator
from typing import Any

from .. import _schema as schema
from .._journal import records as r
from .._journal.folders import streams_of
from .._journal.reader import Reader, tally
from .._journal.spans import Assembler, SpanData
from .catalog import Choice, outcome, top_of
from .page import counted, moment


class Run:
    """`spans` is in tree order, with `depths` beside it. A span that is still open has no `end`."""

    def __init__(self, choice: Choice) -> None:
        self.path, self.id = choice.path, os.path.basename(choice.path)
        self.warnings: list[str] = []
        self.notes: list[r.Note] = []
        self.uncaught: dict[int, r.Attributes] = {}  # The exception that ended a process, by process id.
        self.sent_to: set[str] = set()
        self.trimmed_failures = 0
        self.by_id: dict[bytes, SpanData] = {}
        self.spans: list[SpanData] = []
        self.depths: list[int] = []
        self.roots: list[SpanData] = []
        self.alive = False
        self._children: dict[bytes, list[SpanData]] = {}
        self._parents: dict[bytes, SpanData] = {}
        self._nodes: dict[bytes, SpanData | None] = {}
        self.now = time.time_ns()
        self._read(choice.trace)
        self._arrange()

    def _read(self, trace: bytes | None) -> None:
        top_notes: list[r.Note] = []
        infos, died, removed, unsent = [], False, 0, 0
        streams = streams_of(self.path)
        for stream in streams:
            reader, assembler = Reader(stream), Assembler(bounded=False)
            spans = list(assembler.finished(reader.records()))
            self.alive |= not reader.ended
            spans += assembler.unfinished(stream.death()) if reader.ended else assembler.open.values()
            self.by_id.update({each.start.span: each for each in spans if trace is None or each.start.trace == trace})
            info = assembler.process
            infos.append(info)
            self.notes += assembler.notes
            self.uncaught.update((info.pid, note.details) for note in assembler.notes if note.kind == "uncaught")
            if info.top:
                top_notes += assembler.notes
                died |= reader.seal is None
            if assembler.trim:
                removed, unsent = removed + assembler.trim.removed, unsent + assembler.trim.unsent
                kept = sum(schema.ERROR_ORIGIN in event.own for span in spans for event in span.events)
                self.trimmed_failures += max(tally(stream).failures - kept, 0) if reader.ended else 0
            if reader.seal and reader.seal.then == r.IN_MEMORY:
                self.warnings.append(f"process {info.pid} could not write the rest of its journal")
            self.warnings += [f"damaged journal: {each}" for each in reader.damage]
            self.sent_to.update(key for key, cursor in stream.cursors().items() if cursor.spans)
        if removed:
            lost = f"{counted(removed, 'span')} removed, {unsent:,} of them unsent"
            if self.trimmed_failures:
                lost += f", with {counted(self.trimmed_failures, 'failure')}"
            self.warnings.append(f"this run was trimmed to fit OTEL_DIAG_MAX_DISK: {lost}")
        self.top = top_of(infos)
        self.started = streams[0].started if streams else 0
        self.outcome, self.ended_badly = outcome(top_notes, self.alive, died)

    def _arrange(self) -> None:
        by_id, children, parents = self.by_id, self._children, self._parents
        in_time = sorted(by_id.values(), key=lambda span: span.start.time)
        for span in in_time:
            start = span.start
            parent = by_id.get(start.ancestor or start.parent or b"")
            if parent is None:
                self.roots.append(span)
            else:
                parents[start.span] = parent
                children.setdefault(parent.start.span, []).append(span)
        self._walk(self.roots)
        if len(self.spans) < len(in_time):  # Only a forged journal has spans that are their own ancestors.
            for span in in_time:
                if span.start.span not in self._nodes:
                    children[parents.pop(span.start.span).start.span].remove(span)
                    self.roots.append(span)
                    self._walk([span])

    def _walk(self, roots: list[SpanData]) -> None:
        pending: list[tuple[Iterator[SpanData], SpanData | None]] = [(iter(roots), None)]
        while pending:
            siblings, outer_node = pending[-1]
            for span in siblings:
                self.spans.append(span)
                self.depths.append(len(pending) - 1)
                node = self._nodes[span.start.span] = span if is_node(span) else outer_node
                if below := self._children.get(span.start.span):
                    pending.append((iter(below), node))
                    break
            else:
                pending.pop()

    def children(self, span: SpanData) -> list[SpanData]:
        return self._children.get(span.start.span, [])

    def parent(self, span: SpanData) -> SpanData | None:
        return self._parents.get(span.start.span)

    def ancestors(self, span: SpanData) -> Iterator[SpanData]:
        while (above := self.parent(span)) is not None:
            yield (span := above)

    def descendants(self, span: SpanData) -> Iterator[SpanData]:
        pending = self.children(span)[::-1]
        while pending:
            yield (span := pending.pop())
            pending += self.children(span)[::-1]

    def node_of(self, span: SpanData) -> SpanData | None:
        """The span itself if it is a node, else its nearest node."""
        return self._nodes[span.start.span]

    def producers(self, node: SpanData) -> list[tuple[str, SpanData]]:
        """Each input's name and the node that made it."""
        links = (link for link in node.links if link.target in self.by_id and schema.LINK_INPUT in link.attributes)
        return [(str(link.attributes[schema.LINK_INPUT]), self.by_id[link.target]) for link in links]

    def seconds(self, span: SpanData) -> float:
        return ((self.now if span.end is None else span.end) - span.start.time) / 1e9

    def self_times(self) -> Iterator[tuple[SpanData, float]]:
        for span in self.spans:
            own = self.seconds(span)
            for child in self.children(span):
                own -= self.seconds(child)
            yield span, max(own, 0.0)

    def describe(self) -> dict[str, Any]:
        end = max((self.now if each.end is None else each.end for each in self.roots), default=self.started)
        return {
            "id": self.id,
            "path": self.path,
            "started": moment(self.started),
            "seconds": max(end - self.started, 0) / 1e9,
            "command": shlex.join(self.top.command),
            "outcome": self.outcome,
            "spans": len(self.spans),
            "nodes": sum(map(is_node, self.spans)),
            "journal_warnings": self.warnings,
        }


def is_node(span: SpanData) -> bool:
    return span.site.attributes.get(schema.KIND) == "node"


def is_command(span: SpanData) -> bool:
    """The root that `otel-diag run` adds."""
    return span.get(schema.COMMAND) is not None


def describe_node(node: SpanData | None) -> dict[str, Any] | None:
    if node is None:
        return None
    return {"id": node.start.node} | {key: node.get(f"diag.node.{key}") for key in ("op", "name", "module", "source")}


def node_label(node: dict[str, Any]) -> str:
    return " ".join(
        str(part)
        for part in ("node", node["id"], node["op"], node["name"] and f"({node['name']})")
        if part not in (None, "")
    )


def node_in_module(node: dict[str, Any]) -> str:
    return f"{node_label(node)} in {node['module']}" if node["module"] else node_label(node)


def stable_name(node: SpanData) -> object:
    """A module's path outlasts generated names such as conv2d_3, which are numbered in order, as ids are."""
    return node.get(schema.NODE_MODULE) or node.get(schema.NODE_NAME) or node.get(schema.NODE_OUTPUTS)
