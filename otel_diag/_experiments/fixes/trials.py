"""Asks the helper for the trials of one conversion, within the time allowed, and gives each a span."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from ... import _schema as schema
from ..._codec import from_json, to_json
from ..._conversion.spans import tool_span
from ..._source.signature import Signature
from ..trials import messages
from ..trials.link import Gone
from ..trials.messages import Reply, Request
from ..trials.search import Stopped
from .messages import Question, Site, Trial
from .remedy import Remedy

# A trial that takes this many times as long as the slowest so far counts as hanging.
_HANG_FACTOR = 10
_MIN_SECONDS_FOR_A_TRIAL = 90.0
# Converters keep caches, and a new worker is without them.
_MAX_GROWTH_OF_MEMORY = 1.25


class Trials:
    def __init__(self, ask: Callable[[Request], Reply], job: int, seconds: float, show: Callable[[str], None]) -> None:
        self._ask_helper = ask
        self._job = job
        self._deadline = time.monotonic() + seconds
        self._show = show
        self._slowest = 0.0
        self._first_memory = 0
        self._wants_new_worker = False
        self.count = 0
        self.tried: dict[str, None] = {}

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _ask(self, action: str, question: Question) -> Reply:
        question.job, left = self._job, self.seconds_left
        limit = max(self._slowest * _HANG_FACTOR, _MIN_SECONDS_FOR_A_TRIAL) if self._slowest else left
        request = Request(action, subject=to_json(question).decode(), seconds=min(left, limit))
        request.wants_new_worker, self._wants_new_worker = self._wants_new_worker, False
        try:
            reply = self._ask_helper(request) if left > 0 else Reply(messages.TIMED_OUT)
        except Gone:
            raise Stopped(has_helper_gone=True) from None
        if reply.outcome == messages.TIMED_OUT and self.seconds_left <= 0:
            raise Stopped
        return reply

    def sites(self, remedies: Sequence[Remedy]) -> list[Site]:
        sites: list[Site] = from_json(
            (self._ask("sites", Question(remedies=list(remedies))).text or "[]").encode(), type=list[Site]
        )
        return sites

    def remedies(self, applied: Sequence[Remedy], sites: Sequence[Site], failure: Trial) -> list[Remedy]:
        """The least invasive comes first."""
        question = Question(
            0,
            list(applied),
            list(sites),
            message=failure.message,
            is_mismatch=failure.is_mismatch,
        )
        reply = self._ask("remedies", question)
        if not reply.text:
            self.tried[f"the remedies could not be listed: {reply.detail or reply.outcome}"] = None
        found: list[Remedy] = from_json((reply.text or "[]").encode(), type=list[Remedy])
        return sorted((each for each in found if each not in applied), key=lambda each: each.invasiveness)

    def run(self, remedies: Sequence[Remedy], sites: Sequence[Site] = (), **details: Any) -> Trial:
        """Converts the whole model, or else only the calls at `sites`."""
        self.count += 1
        what = ", ".join(each.name for each in sites[:3]) or "the model"
        change = remedies[-1].description if remedies else "no change"
        self._show(f"otel-diag: trial {self.count} for a fix, of {what}: {change}"[:100] + " (Ctrl-C stops)")
        span, started = tool_span(f"trial of {what}", schema.KIND_CONTEXT), time.monotonic()
        try:
            span.set_list(schema.TRIAL_REMEDIES, (each.description for each in remedies))
            reply = self._ask("try", Question(0, list(remedies), list(sites), **details))
            if reply.text:
                trial: Trial = from_json(reply.text.encode(), type=Trial)
                self._slowest = max(self._slowest, time.monotonic() - started)
            else:
                message = (
                    f"it died of {reply.detail}" if reply.outcome == messages.CRASHED else reply.detail or "it hung"
                )
                trial = Trial(Signature(reply.outcome if reply.outcome == messages.INVALID else message), message)
            has_passed = trial.has_passed and trial.share <= 1
            span.set_text(schema.TRIAL_OUTCOME, messages.PASSED if has_passed else messages.FAILED)
            span.set(memory=trial.memory)
            span.set_text(
                schema.TRIAL_DETAIL, trial.message or [*trial.errors, f"{trial.share:.0%} of the tolerance"][0]
            )
        finally:
            span.end()
        self._first_memory = self._first_memory or trial.memory
        self._wants_new_worker = trial.memory > self._first_memory * _MAX_GROWTH_OF_MEMORY
        return trial

    def confirm(self, remedies: Sequence[Remedy], **details: Any) -> Trial:
        """In a new worker, where nothing is left of the remedies that were tried before."""
        self._wants_new_worker = True
        return self.run(remedies, **details)
