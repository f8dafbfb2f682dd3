"""Chooses the trials for outputs that differ, and keeps only the nodes whose correction changes those outputs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ... import _schema as schema
from ..._base.progress import status_line
from ..._codec import from_json, replace
from ..._conversion.spans import tool_span
from ..._journal.verdicts import GraphError, Verification
from ..shrink import Items
from ..trials import answers, messages
from ..trials.answers import Answer
from ..trials.messages import Reply, Request
from ..trials.search import Search, Stopped
from .results import FULL_PRECISIONS, CaptureCheck

# At a low precision every node adds some error. Only one that alone makes this share of it can be a cause.
_SHARE_OF_A_CAUSE = {True: 0.01, False: 0.5}
_MAX_NODES_OF_A_CAUSE = {True: 12, False: 1}
_MAX_CAUSES = {True: 32, False: 8}
_RANKED_TO_TRY = 6
_MAX_TRIALS_CHARTED = 64
SPOILT = 1e6  # A larger error stands for a NaN, an infinity or another shape.
NO_SINGLE_NODE = "no single node causes it"


@dataclass
class Cause:
    """Some nodes that together put an error into the outputs."""

    answer: Answer
    error: float
    alike: int = 0  # The nodes of the same op and line, if the outputs need all of them corrected.
    description: Reply = field(default_factory=Reply)


@dataclass
class Explanation:
    capture: CaptureCheck = field(default_factory=CaptureCheck)
    causes: list[Cause] = field(default_factory=list)
    remaining: float | None = None  # The error with all causes corrected, if that could be measured.
    remark: str = ""  # Why no node is named.
    narrowed: Reply = field(default_factory=Reply)  # The few nodes that were left when the search was stopped.
    nodes: int = 0
    graph_errors: list[GraphError] = field(default_factory=list)
    has_local_errors: bool = False
    was_interrupted: bool = False


class MismatchSearch(Search):
    """A trial counts as the same failure if its nodes alone put enough of an error into the model's outputs."""

    def __init__(self, ask: Callable[[Request], Reply], seconds: float, verification: Verification) -> None:
        super().__init__(ask, seconds)
        self._seconds = seconds
        self._tolerance = verification.tolerance or 0.0
        self._is_full_precision = verification.precision in FULL_PRECISIONS
        self._max_nodes = _MAX_NODES_OF_A_CAUSE[self._is_full_precision]
        self._least_error = self._tolerance / 2
        self._errors: dict[tuple[int, ...], float | None] = {}
        self._ranking: list[GraphError] = []
        self._places: dict[int, int] = {}  # Where each node is among those that can be tried.
        self._found = Explanation()

    def check_capture(self) -> CaptureCheck:
        with suppress(Stopped):
            if text := self._ask(Request("capture")).text:
                self._found.capture = from_json(text.encode(), type=CaptureCheck)
        return self._found.capture

    def explain(self) -> Explanation:
        found = self._found
        with tool_span("locate by trials", schema.KIND_CONTEXT) as span, status_line() as self._show:
            try:
                self._find_causes()
            except (Stopped, KeyboardInterrupt) as stop:
                found.was_interrupted = isinstance(stop, KeyboardInterrupt)
                found.remark = f"{'Ctrl-C' if found.was_interrupted else stop} stopped the search for a node"
                found.causes = found.causes if self._is_full_precision else []
                if self._is_full_precision and not found.causes:
                    found.narrowed = self._describe(self._best_so_far(""))
            span.set(trials=self._count)
            found.causes.sort(key=lambda cause: (-round(cause.error, 3), min(cause.answer.nodes)))
            for cause in found.causes:
                cause.description = self._describe(cause.answer)
            found.graph_errors, found.has_local_errors = self._graph_errors(), bool(self._ranking)
        return found

    def _graph_errors(self) -> list[GraphError]:
        """The error that each ranked node adds. Without a ranking, those of the trials that had no gap."""
        guilty = {position: cause for cause in self._found.causes for position in cause.answer.nodes}
        places = self._places
        if self._ranking:
            ranked = [each for each in self._ranking if each.first in places]
            return [
                replace(each, first=places[each.first], last=places[each.first], is_cause=each.first in guilty)
                for each in ranked
            ]
        tried = []
        for nodes, error in self._errors.items():
            if error is None or not nodes or not all(each in places for each in nodes):
                continue
            first, last = places[nodes[0]], places[nodes[-1]]
            if last - first + 1 != len(nodes):
                continue
            measured = GraphError(first, last, error if error < SPOILT else None)
            cause = guilty.get(nodes[0])
            tried.append(_as_cause(measured, cause) if cause and set(cause.answer.nodes) == set(nodes) else measured)
        return sorted(tried, key=lambda each: not each.is_cause)[:_MAX_TRIALS_CHARTED]

    def _find_causes(self) -> None:
        found = self._found
        self._show("otel-diag: preparing the graph (Ctrl-C stops)")
        outline = self._ask(Request("outline"))
        found.nodes = len(outline.nodes)
        self._places = {position: place for place, position in enumerate(outline.nodes)}
        started = time.monotonic()
        whole = self._try(outline.nodes) if outline.nodes else outline
        if whole.error is None or whole.error <= self._least_error:
            not_tried = f"the graph could not be converted again in a trial: {whole.detail}".rstrip(": ")
            found.remark = "no node is named, since " + (
                not_tried if whole.error is None else "the error did not come back in a trial"
            )
            return
        self._limit_trials(started)
        self._ranking = from_json((self._ask(Request("rank")).text or "[]").encode(), type=list[GraphError])
        if self._ranking:  # Two files were read and ranked, which takes as long as their size demands.
            self._deadline = time.monotonic() + self._seconds
        converted, candidates, error = outline.nodes, outline.nodes, whole.error
        while len(found.causes) < _MAX_CAUSES[self._is_full_precision] and (
            error > self._tolerance or not found.causes
        ):
            self._least_error = max(self._tolerance / 2, min(error, 1) * _SHARE_OF_A_CAUSE[self._is_full_precision])
            answer = self._shrink(candidates) if candidates and self._fails(candidates) else Answer(answers.NO_NODE)
            if answer.kind != answers.ALONE:
                break
            cause = Cause(answer, self._error_of(answer.nodes) or error)
            found.causes.append(cause)
            corrected, remaining = self._correct(cause, converted)
            candidates = _without(candidates, corrected)
            if remaining is not None and remaining > error * 1.5:
                found.causes.pop()  # Its error is one that another node takes back.
                continue
            found.remaining = remaining
            if outline.switches and not self._ranking and len(found.causes) == 1:
                cause.answer = answer._replace(switches=self._switches_to_blame(answer.nodes, outline.switches))
            if remaining is None:
                return
            converted, error = _without(converted, corrected), remaining
        is_improved = error <= self._tolerance or error <= min(whole.error, 1) / 2
        is_clear = self._is_full_precision and error != whole.error
        if not found.causes or not (is_improved or is_clear):
            found.causes, found.remark = [], NO_SINGLE_NODE

    def _correct(self, cause: Cause, converted: Items) -> tuple[Items, float | None]:
        """The nodes to correct for a cause, and the error that is left without them."""
        nodes = cause.answer.nodes
        remaining = self._error_of(_without(converted, nodes))
        if remaining is not None and remaining > self._tolerance and self._is_full_precision and not self._ranking:
            alike = self._ask(Request("alike", [nodes[0]])).nodes
            others = _without(alike, nodes)
            if others and len(nodes) == 1 and self._fails(others):
                cause.alike = len(alike)
                return alike, self._error_of(_without(converted, alike))
        return nodes, remaining

    def _first_tries(self, nodes: Items) -> Iterator[Items]:
        left = set(nodes)
        yield from [[each.first] for each in self._ranking if each.first in left][:_RANKED_TO_TRY]
        yield nodes

    def _error_of(self, nodes: Items) -> float | None:
        key = tuple(sorted(nodes))
        if key and key not in self._errors:
            self._try(key)
        return self._errors[key] if key else 0.0

    def _fails(self, nodes: Items, **variation: Any) -> bool:
        return super()._fails(nodes, **variation) if variation else (self._error_of(nodes) or 0) > self._least_error

    def _try(self, nodes: Items, **variation: Any) -> Reply:
        reply = super()._try(nodes, least_error=self._least_error, **variation)
        if not variation:
            self._errors[tuple(sorted(nodes))] = reply.error
        # A part that cannot be converted without a pass says nothing of that pass.
        return reply if reply.outcome != messages.OTHER_FAILURE else Reply(messages.INVALID)


def _as_cause(measured: GraphError, cause: Cause) -> GraphError:
    """Marks an error as that of a cause, and names the node with which the cause leads."""
    marked = replace(measured, is_cause=True)
    if not (cause.description.facts and cause.description.facts[0]):
        return marked
    node = cause.description.facts[0][0]
    return replace(marked, id=node.id, op=node.op, name=node.name, module=node.origin.module, source=node.origin.source)


def _without(nodes: Items, others: Items) -> list[int]:
    left_out = set(others)
    return [each for each in nodes if each not in left_out]
