"""Reads the nodes around a finding from the journal."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from ... import _schema as schema
from ..._codec import DecodeError, from_json
from ..._graph.surroundings import CONSUMERS_BY_LEVEL, nodes_around, with_few_values
from ..._journal import records
from ..._journal.folders import streams_of
from ..._journal.surroundings import NearbyNode
from ..analysis.findings import Finding
from ..reading.catalog import Choice
from ..reading.lookup import look_up, records_mentioning
from ..reading.scanned_span import ScannedSpan
from ..reading.span_facts import RecordedNode, listed_attribute, producer_ids, text_attribute

_MAX_CENTRES = 4
_MAX_NODES = 60
_MAX_PRODUCERS_LOOKED_UP = 16


def recorded_surroundings(finding: Finding) -> list[NearbyNode]:
    """Those that an integration has stored with the finding's nodes, or with its suspects."""
    found = []
    for span in (finding.node_spans or finding.located or [finding.span])[:_MAX_CENTRES]:
        for text in listed_attribute(span, schema.NODE_SURROUNDINGS):
            with suppress(DecodeError):  # A very long list has been cut.
                found.append(from_json(text.encode(), type=NearbyNode))
    return found[:_MAX_NODES]


def linked_surroundings(choice: Choice, centre: ScannedSpan) -> list[NearbyNode]:
    """The node spans that links lead to. A crash has only these, and so has a converter that marks its own nodes."""
    spans = {centre.start.span: centre}

    def known(span_ids: list[bytes]) -> list[bytes]:
        spans.update(look_up(choice, set(span_ids) - spans.keys(), ScannedSpan))
        return [each for each in span_ids if each in spans and spans[each].is_node]

    def producers(span_id: bytes) -> list[bytes]:
        return known(list(producer_ids(spans[span_id]))[:_MAX_PRODUCERS_LOOKED_UP])

    def consumers(span_id: bytes) -> list[bytes]:
        found = []
        for stream in streams_of(choice.path):
            for record in records_mentioning({span_id}, stream):
                if type(record) is records.Link and record.target == span_id and schema.LINK_INPUT in record.attributes:
                    found.append(record.span)
        return known(found[: max(CONSUMERS_BY_LEVEL)])

    around = [spans[each] for each in nodes_around(centre.start.span, producers, consumers)]
    nodes = [_as_nearby(span, is_centre=span is centre) for span in around]
    _tell_reused_names_apart(dict(zip(around, nodes, strict=True)))
    return with_few_values(nodes)


def _tell_reused_names_apart(nodes: dict[ScannedSpan, NearbyNode]) -> None:
    """A picture joins nodes by the names of values, and a converter may give one name to several results."""
    counts = Counter(name for node in nodes.values() for name in node.outputs)
    ids = {span.start.span: node.id for span, node in nodes.items()}

    def unique(name: str, producer: object) -> str:
        return f"{name} of node {producer}" if counts[name] > 1 else name

    for span, node in nodes.items():
        producers = {name: ids[target] for target, name in producer_ids(span).items() if target in ids}
        node.inputs = {unique(name, producers.get(name, "?")): text for name, text in node.inputs.items()}
        node.outputs = {unique(name, node.id): text for name, text in node.outputs.items()}


def _as_nearby(span: ScannedSpan, *, is_centre: bool) -> NearbyNode:
    node = RecordedNode.of(span)
    described = (each.partition(":[") for each in listed_attribute(span, schema.NODE_INPUT_TYPES))
    types = {name: f"[{rest}" for name, _, rest in described if rest}
    outputs = dict.fromkeys(listed_attribute(span, schema.NODE_OUTPUTS), "")
    if outputs and (result := text_attribute(span, f"{schema.KEYWORD_PREFIX}output")):
        first = next(iter(outputs))
        outputs[first] = result.removeprefix(f"{first}:")
    return NearbyNode(
        op=node.op,
        id=node.id,
        name=node.name,
        module=node.module,
        source=node.source,
        source_text=text_attribute(span, schema.SOURCE_TEXT),
        inputs={name: types.get(name, "") for name in listed_attribute(span, schema.NODE_INPUTS) or types},
        outputs=outputs,
        is_centre=is_centre,
    )
