"""What every report asks about a single span: whether it is a node, which one, and what fed it."""

from __future__ import annotations

from ... import _schema as schema
from ..._codec import Struct
from ..._journal.spans import SpanData


class RecordedNode(Struct):
    """A node of the model's graph, as the JSON of every report gives it."""

    id: int | str | None
    op: str | None
    name: str | None
    module: str | None
    source: str | None

    @classmethod
    def of(cls, span: SpanData) -> RecordedNode:
        return cls(
            id=span.start.node,
            op=text_attribute(span, schema.NODE_OP),
            name=text_attribute(span, schema.NODE_NAME),
            module=text_attribute(span, schema.NODE_MODULE),
            source=text_attribute(span, schema.NODE_SOURCE),
        )

    @property
    def label(self) -> str:
        parts = ("node", self.id, self.op, self.name and f"({self.name})")
        return " ".join(str(part) for part in parts if part not in (None, ""))

    @property
    def label_with_module(self) -> str:
        return f"{self.label} in {self.module}" if self.module else self.label


def text_attribute(span: SpanData, key: str) -> str | None:
    value = span.get(key)
    return None if value is None else str(value)


def listed_attribute(span: SpanData, key: str) -> list[str]:
    value = span.get(key)
    return list(map(str, value)) if isinstance(value, list) else []


def is_node(span: SpanData) -> bool:
    return span.site.attributes.get(schema.KIND) == schema.KIND_NODE


def is_command(span: SpanData) -> bool:
    """Whether this is the root that `otel-diag run` puts around its command."""
    return span.get(schema.COMMAND) is not None


def stable_name(node: SpanData) -> object:
    """What a node is called in a way that outlasts edits elsewhere in the model."""
    # The module's path comes first, because generated names such as conv2d_3 are numbered in order, as ids are.
    return node.get(schema.NODE_MODULE) or node.get(schema.NODE_NAME) or node.get(schema.NODE_OUTPUTS)


def producer_ids(node: SpanData) -> dict[bytes, str]:
    """The span ids of the nodes that made this node's inputs, each with the input's name."""
    input_links = (link for link in node.links if schema.LINK_INPUT in link.attributes)
    return {link.target: str(link.attributes[schema.LINK_INPUT]) for link in input_links}
