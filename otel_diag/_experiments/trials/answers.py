"""Words what the trials have shown, and records it in spans that name the failure which they explain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ... import _schema as schema
from ..._conversion.findings import list_suspects
from ..._conversion.spans import ToolSpan, current_span, finding_span, tool_span
from ..._graph.node import Node
from .messages import NodeFacts, Reply

ALONE = "alone"  # The nodes fail by themselves.
WITH_ANY_USER = "with any user"  # They do so if any other node uses their result.
UNSETTLED = "unsettled"  # Some nodes fail by themselves, but the one that the error points to could not be tried.
NO_NODE = "no node"
NARROWED = "narrowed"  # The search was stopped, and has ruled out the node that the clues gave, if they gave any.
STOPPED = "stopped"
NOT_REPEATED = "not repeated"
NOT_TRIED = "not tried"
OBSERVED = "observed"  # A hook has seen the node, and only its reproducer is new.
_CONFIRMING = (ALONE, WITH_ANY_USER)


class Answer(NamedTuple):
    kind: str
    nodes: Sequence[int] = ()
    helpers: Sequence[int] = ()  # A reproducer needs these too.
    switches: Sequence[Sequence[str]] = ()  # Each is a set of passes or delegates that the failure needs.
    stopped_by: str = ""
    nodes_left: int = 0


def note_no_trials(reason: str) -> None:
    current_span().log("info", f"no trials were possible: {reason or 'the graph has no nodes'}")


def record(failure: str, answer: Answer, description: Reply) -> None:
    if answer.kind == OBSERVED:
        _explain(current_span(), failure, replaces=False)
        current_span().set_text(schema.NODE_RECIPE, description.recipe, is_redacted=True)
        return
    nodes = [list(map(as_node, each)) for each in description.facts]
    remarks = _remarks(answer)
    if description.has_made_up_weights:
        remarks.append("the trials ran with made-up weights, since the program no longer had the model")
    # A branch or a loop fails as a whole, and the nodes inside it have not been told apart.
    if answer.kind in _CONFIRMING and nodes and all(len(each) == 1 for each in nodes):
        record_confirmed(failure, [node for node, *_ in nodes], remarks, description.recipe)
        return
    with tool_span("result of the trials", schema.KIND_CONTEXT) as span:
        holds_own_node = answer.kind in _CONFIRMING and not set(description.suspects).isdisjoint(answer.nodes)
        _explain(span, failure, replaces=(bool(nodes) and not holds_own_node) or answer.kind in (NO_NODE, NARROWED))
        if holds_own_node:
            span.set_list(schema.REMARKS, ["trials show that the fault is in the branch or the loop around this node"])
        elif nodes:
            lead = remarks[0] if answer.kind not in _CONFIRMING else "a branch or a loop alone fails in the same way"
            list_suspects([node for each in nodes for node in each], f"{lead}; it is one of these:")
        elif answer.kind not in _CONFIRMING:
            span.set_list(schema.REMARKS, remarks)


def record_confirmed(failure: str, nodes: Sequence[Node], remarks: Sequence[str], recipe: str) -> None:
    for number, node in enumerate(nodes):
        with finding_span(node._replace(remarks=[*node.remarks, *remarks]), schema.CONFIRMED) as span:
            _explain(span, failure, replaces=True)
            span.set_text(schema.ERROR_CERTAINTY, schema.CONFIRMED)
            span.set_text(schema.NODE_RECIPE, "" if number else recipe, is_redacted=True)
            span.mark_failed("the node fails in a trial")


def _explain(span: ToolSpan, failure: str, *, replaces: bool) -> None:
    span.set_text(schema.TRIAL_EXPLAINS, failure, is_redacted=True)
    span.set(**{schema.TRIAL_REPLACES: replaces})


def as_node(facts: NodeFacts) -> Node:
    node = Node(facts.id, facts.op, facts.name, facts.origin, input_types=facts.input_types, remarks=facts.remarks)
    return node._replace(surroundings=lambda: facts.surroundings)


def _remarks(answer: Answer) -> list[str]:
    count = len(answer.nodes)
    nodes_fail = "this node alone fails" if count == 1 else f"these {count} nodes together fail"
    remark = {
        ALONE: f"confirmed: {nodes_fail} in the same way",
        WITH_ANY_USER: f"confirmed: {nodes_fail} in the same way, once another node uses the result",
        UNSETTLED: "the error and the trials point to different nodes",
        NO_NODE: "no node is to blame: a model without nodes fails too, so check your options and inputs",
        NARROWED: f"trials had narrowed it to {answer.nodes_left:,} nodes when {answer.stopped_by} stopped them",
        STOPPED: f"not confirmed: {answer.stopped_by} stopped the trials",
        NOT_REPEATED: "not confirmed: the failure did not come back when the whole graph was converted again",
        NOT_TRIED: "not confirmed: the graph could not be converted again in a trial",
    }[answer.kind]
    return [remark, *ways_out(answer, "this failure")]


def ways_out(answer: Answer, what: str) -> list[str]:
    switches = ", or without ".join(" and ".join(each) for each in answer.switches)
    return [f"{what} goes away without {switches}"] if switches else []
