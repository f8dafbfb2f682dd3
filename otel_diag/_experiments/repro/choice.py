"""Finds the failure that a reproducer is wanted for."""

from __future__ import annotations

from typing import NamedTuple

from ... import _schema as schema
from ..._journal import recipes
from ..._journal.recipes import Recipe
from ..._report.analysis.findings import Finding
from ..._report.analysis.scan import Scan
from ..._report.reading.find_node import NodeQuery
from ..._report.reading.span_facts import RecordedNode
from ..._source.headline import one_line, short_type
from . import CannotReproduce

_MAX_LISTED = 10


class FailedNode(NamedTuple):
    node: RecordedNode
    failure: Finding
    recipe: Recipe
    raised: Finding  # The failure whose exception ended the conversion, which may be that of another node.


def failed_nodes(scan: Scan) -> list[Finding]:
    """The failures that have a node, the foremost first."""
    foremost = scan.answer
    return sorted(
        (each for each in (*scan.failures, *scan.unfinished) if each.node), key=lambda each: each is not foremost
    )


def has_recipe(failure: Finding) -> bool:
    return bool(_recipe_text(failure))


def _recipe_text(failure: Finding) -> str:
    holders = filter(None, [*failure.results, failure.node_span])
    return next((str(text) for each in holders if (text := each.get(schema.NODE_RECIPE))), "")


def ids_of_others(scan: Scan, chosen: Finding) -> list[str]:
    """What `--node` takes for each other failure that has a reproducer. Each conversion counts its nodes from 0."""
    failures = list(filter(has_recipe, failed_nodes(scan)))
    has_several = len({each.conversion for each in failures}) > 1
    return [
        f"{each.conversion}:{each.node.id}" if has_several and each.conversion else str(each.node.id)
        for each in failures
        if each.node and each is not chosen
    ]


def choose(scan: Scan, node_id: str | None) -> FailedNode:
    """The failure of the node with this id or name, or else the first that can be reproduced."""
    failures = failed_nodes(scan)
    if not failures:
        raise CannotReproduce(_why_no_node(scan))
    if node_id is not None:
        known = ", ".join(each.node.label for each in failures[:_MAX_LISTED] if each.node)
        conversion, _, own_id = node_id.rpartition(":")
        in_conversion = [each for each in failures if conversion and each.conversion == conversion]
        query = NodeQuery(scan.run.choice, own_id if in_conversion else node_id)
        failures = [each for each in in_conversion or failures if any(map(query.matches, each.node_spans))]
        if not failures:
            raise CannotReproduce(f"no node {node_id} failed in run {scan.run.id}; those that did are: {known}")
    failure = next(filter(has_recipe, failures), failures[0])
    node = failure.node
    assert node is not None
    if not has_recipe(failure):
        raise CannotReproduce(
            f"{node.label} has no reproducer. There is one for a node that a built-in converter fails at, and for a "
            "mismatch in an ONNX export, unless the node holds graphs or large constants, the shapes of its inputs "
            "are not known, or OTEL_DIAG_CAPTURE kept its arguments out"
        )
    raised = (each for each in (failure, *scan.failures) if each.raised_at and each.conversion == failure.conversion)
    try:
        return FailedNode(node, failure, recipes.from_text(_recipe_text(failure)), next(raised, failure))
    except ValueError as problem:
        raise CannotReproduce(f"the record of {node.label} is damaged: {problem}") from None


def _why_no_node(scan: Scan) -> str:
    answer = scan.answer
    if answer is None:
        return f"run {scan.run.id} has no failure to reproduce"
    what = f"{short_type(answer.kind)}: {one_line(answer.message)}"
    if answer.death:
        return f"there is no node to cut out; for a crash, `run --trial-time 60s` looks for one ({what})"
    return f"the failure has no node, so there is no single op to cut out ({what})"
