"""Finds a node by the id that a user gave."""

from __future__ import annotations

from .._journal import records
from .catalog import Choice
from .lookup import attach_ancestors
from .run import Run
from .scanned_span import ScannedSpan, read_with_parents


class NoSuchNode(Exception):
    """The run has no node with that id. The message says which ids it has."""


def find_node(choice: Choice, node_id: str) -> ScannedSpan:
    """Of the nodes with this id, the first that failed, or else the last."""
    run = Run(choice)
    first_node = last_node = found = None
    for span, is_complete in read_with_parents(run):
        if not span.is_node:
            continue
        if not is_complete:
            first_node = first_node or span
            last_node = span
        elif str(span.start.node) == node_id and (found is None or found.status != records.ERROR):
            found = span
    if found is not None:
        attach_ancestors(choice, [found])
        return found
    known = "it has no nodes"
    if first_node and last_node:
        known = f"its nodes go from {first_node.start.node} to {last_node.start.node}"
    raise NoSuchNode(f"run {run.id} has no node {node_id}: {known}")
