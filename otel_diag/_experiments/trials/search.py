"""Chooses the trials for one failure, and gives each a span. It knows the graph only as numbered nodes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ... import _schema as schema
from ..._base.progress import status_line
from ..._conversion.replay import Replay
from ..._conversion.spans import tool_span
from ..._report.text.wording import counted
from ..shrink import Items, Shrinker
from . import answers, messages
from .answers import Answer
from .link import Gone
from .messages import Offer, Reply, Request

# A part of the graph that takes this many times as long as the whole counts as hanging.
_HANG_FACTOR = 5
_MIN_SECONDS_FOR_A_TRIAL = 15.0
# The answer is still described after the time is up.
_SECONDS_TO_DESCRIBE = 20.0
_MAX_SUSPECTS = 32
_MAX_WAYS_OUT = 3
_NEIGHBOURS = 7


class Stopped(Exception):
    """The time is up, or the helper has gone."""

    def __init__(self, *, has_helper_gone: bool = False) -> None:
        super().__init__("the death of the helper process" if has_helper_gone else "--trial-time")
        self.has_helper_gone = has_helper_gone


def search_here(replay: Replay, error: BaseException, offer: Offer) -> None:
    """For a program that has asked for trials, and is not below `run`."""
    from .helpers import link_to
    from .worker import Worker

    with suppress(Gone):
        link = link_to(Worker(replay, error), offer)
        try:
            if Search(link.ask, offer.seconds, is_observed=offer.is_observed).run(offer.failure):
                raise KeyboardInterrupt
        finally:
            link.hang_up()


class Search:
    """`crash` is the signal of which the program died, if that is the failure."""

    _max_nodes: int | None = None

    def __init__(
        self, ask: Callable[[Request], Reply], seconds: float, *, is_observed: bool = False, crash: str | None = None
    ) -> None:
        self._ask_helper = ask
        self._deadline = time.monotonic() + seconds
        self._seconds_for_a_trial = seconds
        self._is_observed = is_observed
        self._crash = crash
        self._count = 0
        self._show: Callable[[str], None] = print
        self._answer: Answer | None = None
        self._shrinker: Shrinker | None = None
        self._suspects: list[int] = []
        self._cleared: set[int] = set()  # These nodes were in a trial that passed.

    def run(self, failure: str) -> bool:
        """Records the answer as that of this failure. Returns whether Ctrl-C has stopped the search."""
        was_interrupted = False
        name = "cut out a reproducer" if self._is_observed else "locate by trials"
        with tool_span(name, schema.KIND_CONTEXT) as span, status_line() as self._show:
            try:
                self._locate()
            except (Stopped, KeyboardInterrupt) as stop:
                was_interrupted = isinstance(stop, KeyboardInterrupt)
                if self._answer is None and not self._is_observed:
                    self._answer = self._best_so_far("Ctrl-C" if was_interrupted else str(stop))
            span.set(trials=self._count)
            if (answer := self._answer) is not None:
                answers.record(failure, answer, self._describe(answer))
        return was_interrupted

    def _describe(self, answer: Answer) -> Reply:
        self._deadline = time.monotonic() + _SECONDS_TO_DESCRIBE
        self._seconds_for_a_trial = _SECONDS_TO_DESCRIBE
        with suppress(Stopped, KeyboardInterrupt):
            if answer.nodes:
                return self._ask(Request("describe", list(answer.nodes), list(answer.helpers)))
        return Reply()

    def _limit_trials(self, started: float) -> None:
        """`started` is when the trial of the whole graph began."""
        self._seconds_for_a_trial = max(_HANG_FACTOR * (time.monotonic() - started), _MIN_SECONDS_FOR_A_TRIAL)

    def _locate(self) -> None:
        self._show("otel-diag: preparing the graph (Ctrl-C stops)")
        outline = self._ask(Request("outline"))
        if not outline.nodes:
            answers.note_no_trials(outline.detail)
            return
        self._suspects = outline.suspects
        if self._is_observed:
            self._answer = Answer(answers.OBSERVED, outline.suspects[:_NEIGHBOURS])
            return
        started = time.monotonic()
        if not self._is_same(whole := self._try(outline.nodes)):
            has_ended = whole.outcome in (messages.PASSED, messages.OTHER_FAILURE)
            self._answer = Answer(answers.NOT_REPEATED if has_ended else answers.NOT_TRIED)
            return
        self._limit_trials(started)
        answer = self._answer = self._shrink(outline.nodes)
        if outline.switches and answer.kind in (answers.ALONE, answers.WITH_ANY_USER):
            switches = self._switches_to_blame([*answer.nodes, *answer.helpers], outline.switches)
            self._answer = answer._replace(switches=switches)

    def _shrink(self, whole: Items) -> Answer:
        shrinker = self._shrinker = Shrinker(whole, self._fails, self._max_nodes)
        nodes = shrinker.shrink(next(filter(shrinker.holds, self._first_tries(whole))), self._nearest_first)
        if len(nodes) > (self._max_nodes or len(nodes)):
            return Answer(answers.NO_NODE)
        # A cut computes some values that its nodes need, and the fault may lie in one of those.
        helpers = [each for each in self._ask(Request("plan", list(nodes))).nodes if each not in nodes]
        if helpers and shrinker.holds(helpers):
            nodes = shrinker.shrink(helpers, self._nearest_first)
        # If a graph of nothing but the inputs fails too, then the fault is in those, or else in no node at all.
        if self._fails(nodes, without_nodes=True):
            if self._fails(whole, without_nodes=True):
                return Answer(answers.NO_NODE)
            strict = Shrinker(whole, lambda each: shrinker.holds(each) and not self._fails(each, without_nodes=True))
            # The first of these nodes makes the value that the tool refuses.
            return Answer(answers.ALONE, sorted(strict.shrink(whole, self._nearest_first)))
        # The node that the error points to may have failed in some other way in each trial, and is then not ruled out.
        is_open = len(self._suspects) == 1 and self._suspects[0] not in {*nodes, *self._cleared}
        if is_open and not shrinker.holds(self._suspects):
            return Answer(answers.UNSETTLED, [*self._suspects, *nodes])
        # The last of several nodes may be needed only because it uses the others' result, as any node would.
        if len(nodes) > 1 and self._fails(nodes[1:], uses_outputs=True):
            return Answer(answers.WITH_ANY_USER, nodes[1:], helpers=nodes[:1])
        return Answer(answers.ALONE, nodes)

    def _first_tries(self, nodes: Items) -> Iterator[Items]:
        """The suspects, then a single suspect with the nodes that lead to it, and last all nodes."""
        yield self._suspects
        if len(self._suspects) == 1:
            earlier = [each for each in nodes if each < self._suspects[0]]
            yield sorted([*self._suspects, *self._nearest_first(self._suspects[0], earlier)[:_NEIGHBOURS]])
        yield nodes

    def _nearest_first(self, node: int, earlier: Items) -> Items:
        candidates = set(earlier)
        ancestors = [each for each in self._ask(Request("order", [node])).nodes if each in candidates]
        return [*ancestors, *sorted(candidates.difference(ancestors), reverse=True)]

    def _switches_to_blame(self, nodes: Items, switches: list[str]) -> list[list[str]]:
        """The smallest sets of passes or delegates without which the nodes do not fail in this way."""

        def passes_without(chosen: Items) -> bool:
            reply = self._try(nodes, switched_off=[switches[each] for each in chosen])
            return reply.outcome in (messages.PASSED, messages.OTHER_FAILURE)

        found: list[Items] = []
        left: Items = range(len(switches))
        while left and len(found) < _MAX_WAYS_OUT and passes_without(left):
            found.append(Shrinker(left, passes_without).shrink(left))
            left = [each for each in left if each not in found[-1]]
        return [[switches[each] for each in chosen] for chosen in found]

    def _best_so_far(self, reason: str) -> Answer:
        if self._shrinker is None:
            return Answer(answers.STOPPED, stopped_by=reason)
        left = self._shrinker.smallest
        is_refuted = self._shrinker.is_refuted(self._suspects) or set(self._suspects).isdisjoint(left)
        if self._suspects and not is_refuted:
            return Answer(answers.STOPPED, stopped_by=reason)
        return Answer(
            answers.NARROWED, left if len(left) <= _MAX_SUSPECTS else (), stopped_by=reason, nodes_left=len(left)
        )

    def _fails(self, nodes: Items, **variation: Any) -> bool:
        return self._is_same(self._try(nodes, **variation))

    def _is_same(self, reply: Reply) -> bool:
        is_same_crash = reply.outcome == messages.CRASHED and reply.detail == self._crash
        return reply.outcome == messages.SAME_FAILURE or is_same_crash

    def _try(self, nodes: Items, **variation: Any) -> Reply:
        request = Request("try", sorted(nodes), **variation)
        self._count += 1
        count = 0 if request.without_nodes else len(nodes)
        left = f", {counted(len(self._shrinker.smallest), 'node')} left" if self._shrinker else ""
        self._show(f"otel-diag: finding the node: trial {self._count}{left} (Ctrl-C stops)")
        # The span must not fail with the exception that stops the search.
        span = tool_span(f"trial of {counted(count, 'node')}", schema.KIND_CONTEXT)
        try:
            span.set(**{schema.TRIAL_NODES: count})
            span.set_list(schema.TRIAL_SWITCHED_OFF, request.switched_off)
            reply = self._ask(request)
            span.set_text(schema.TRIAL_OUTCOME, reply.outcome)
            span.set_text(schema.TRIAL_DETAIL, reply.detail)
            # A node whose inputs cannot be computed lies behind the fault.
            is_cleared = reply.outcome == messages.PASSED or (reply.outcome == messages.INVALID and len(nodes) == 1)
            if is_cleared and not (request.without_nodes or request.switched_off):
                self._cleared.update(nodes)
            return reply
        finally:
            span.end()

    def _ask(self, request: Request) -> Reply:
        seconds_left = self._deadline - time.monotonic()
        request.seconds = min(seconds_left, self._seconds_for_a_trial)
        if seconds_left <= 0:
            raise Stopped
        try:
            reply = self._ask_helper(request)
        except Gone:
            raise Stopped(has_helper_gone=True) from None
        if reply.outcome == messages.TIMED_OUT and request.seconds == seconds_left:
            raise Stopped
        return reply
