"""Groups the notes on a run's nodes: what is worth knowing, but is no fault, such as a node left on the CPU."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ... import _schema as schema
from ..._values import Attributes, Scalar
from ..reading.scanned_span import ScannedSpan
from ..reading.span_facts import RecordedNode

NODE_NOTE = "node"  # Their kind among a summary's notes.
_MAX_KEPT = 12


@dataclass
class _Group:
    """Notes that are alike. It keeps only the first few nodes and lines."""

    op: str
    text: str
    count: int = 0
    node_ids: list[Scalar] = field(default_factory=list)
    sources: list[Scalar] = field(default_factory=list)


class NodeNotes:
    """Takes a run's spans as they are read."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], _Group] = {}

    def take(self, span: ScannedSpan) -> None:
        if not span.extra or schema.NODE_NOTE not in span.extra:
            return
        node = RecordedNode.of(span)
        op = node.op or span.name
        text = str(span.extra[schema.NODE_NOTE])
        # Notes that differ only in numbers are one kind.
        group = self._groups.setdefault((op, re.sub(r"_?\d+", "", text)), _Group(op, text))
        group.count += 1
        if len(group.node_ids) < _MAX_KEPT:
            group.node_ids.append(str(node.id))
        source = span.get(schema.NODE_SOURCE)
        if source and source not in group.sources and len(group.sources) < _MAX_KEPT:
            group.sources.append(str(source))

    def as_notes(self) -> list[Attributes]:
        """The largest group comes first."""
        return [
            {
                "kind": NODE_NOTE,
                "text": group.text,
                "op": group.op,
                "count": group.count,
                "nodes": group.node_ids,
                "sources": group.sources,
            }
            for group in sorted(self._groups.values(), key=lambda each: -each.count)
        ]
