"""Finds a node by the id or the name that a user gave."""

from __future__ import annotations

import re

from ... import _schema as schema
from ..._journal import records
from ..._journal.exports import exports_of
from ..._journal.spans import SpanData
from .catalog import Choice
from .lookup import attach_ancestors
from .run import Run
from .scanned_span import ScannedSpan, read_with_parents


class NoSuchNode(Exception):
    """The run has no node with that id. The message says which ids it has."""


class NodeQuery:
    """Says which spans are meant by a node's id, by its name, or by the name of an ONNX node that was made from it."""

    def __init__(self, choice: Choice, text: str) -> None:
        # A report prints `node 18`, and the span of a node without an op is `node_18`.
        self._texts = {text, re.sub("^node[ _](?=[0-9]+$)", "", text)}
        self._lowered_from: set[str] = set()
        self._places: set[tuple[str | None, str | None]] = set()
        for export in exports_of(choice.path):
            for node in export.nodes:
                origin = export.origins[node.origin]
                if node.name == text and node.lowered_from:
                    self._lowered_from.add(node.lowered_from)
                elif node.name == text and (origin.module or origin.source):
                    # The TorchScript exporter does not say which node it made from which, but only from which line.
                    self._places.add((origin.module, origin.source))

    def matches(self, span: SpanData) -> bool:
        """A span inside a node has that node's id too."""
        name = span.get(schema.NODE_NAME)
        own = {str(span.start.node), str(name or ""), str(span.get(schema.NODE_ALIAS) or "")} - {""}
        if own & self._texts or name in self._lowered_from:
            return True
        return (span.get(schema.NODE_MODULE), span.get(schema.NODE_SOURCE)) in self._places


def find_node(choice: Choice, node_id: str) -> ScannedSpan:
    """Of the nodes with this id or name, the first that failed, or else the last."""
    query = NodeQuery(choice, node_id)
    run = Run(choice)
    first_node = last_node = found = None
    for span, is_complete in read_with_parents(run):
        if not span.is_node:
            continue
        if not is_complete:
            first_node = first_node or span
            last_node = span
        elif query.matches(span) and (found is None or found.status != records.ERROR):
            found = span
    if found is not None:
        attach_ancestors(choice, [found])
        return found
    known = "it has no nodes"
    if first_node and last_node:
        known = f"its nodes go from {first_node.start.node} to {last_node.start.node}"
    raise NoSuchNode(f"run {run.id} has no node {node_id}: {known}")
