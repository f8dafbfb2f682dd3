"""The failures, warnings and unfinished work that single spans show."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ... import _schema as schema
from ..._codec import DecodeError, Struct, from_json
from ..._journal.deaths import Death
from ..._journal.fixes import Fix
from ..._journal.spans import EventData, SpanData
from ..._source.headline import cause_line, error_summary
from ..._values import Attributes
from ..._values.program_name import program_name
from ..reading import old_journals
from ..reading.scanned_span import ScannedSpan, problem_level
from ..reading.span_facts import RecordedNode, listed_attribute, text_attribute

_KINDS_OF_STAGES = (schema.KIND_COMPILE, schema.KIND_PASS)


class ModelLine(Struct, frozen=True):
    """A line of the model as `file:line` with its text, and the user's own line if that is another."""

    source: str | None = None  # The model's `file:line`.
    source_text: str | None = None
    caller: str | None = None  # The user's own nearest line, if `source` is not theirs.
    caller_text: str | None = None
    source_context: str | None = None  # The lines around `source`, each after its number and a bar.

    @classmethod
    def given_in(cls, facts: Attributes) -> ModelLine:
        keys = (schema.SOURCE, schema.SOURCE_TEXT, schema.CALLER, schema.CALLER_TEXT, schema.SOURCE_CONTEXT)
        return cls(*(text_in(facts, key) for key in keys))

    @classmethod
    def of(cls, span: SpanData) -> ModelLine:
        source = text_attribute(span, schema.SOURCE) or text_attribute(span, schema.NODE_SOURCE)
        others = (schema.SOURCE_TEXT, schema.CALLER, schema.CALLER_TEXT, schema.SOURCE_CONTEXT)
        return cls(source, *(text_attribute(span, key) for key in others))


def text_in(facts: Attributes, key: str) -> str | None:
    return str(facts[key]) if facts.get(key) else None


@dataclass(eq=False, slots=True)
class Finding:
    """Something that went wrong in a span."""

    span: ScannedSpan
    time: int
    level: Literal["error", "warning"]
    kind: str  # The error code, else the rule or the type of exception.
    message: str
    error_type: str = ""
    raised_at: str | None = None
    logged_level: str | None = None  # An error that was only logged counts as a warning, but shows its own level.
    facts: Attributes = field(default_factory=dict)  # The attributes of its `exception` event, or of its death.
    death: Death | None = None
    conversion: str | None = None  # The name of the conversion that it is in.
    model: str | None = None  # The same without a prefix or a number.

    from_worker: bool = False  # A process pool raised it as the copy of an exception in its worker.
    pid: int = 0  # The process that it ended up in, which for a pool's failure is the worker's parent.
    failed_test: bool = False
    failed_cell: bool = False
    pools_program: str | None = None  # The program whose pool raised this worker's failure again.
    ended_process: bool = False
    uncaught: Attributes = field(default_factory=dict)  # The exception as it left its process, perhaps wrapped.
    ended_run: bool = False
    follows_another: bool = False  # The end of another process seems to have caused it.

    number: int = 0  # Which of its span's failures it is.
    results: list[ScannedSpan] = field(default_factory=list)  # The spans with what trials have shown of it.
    fix: Fix | None = None

    def __post_init__(self) -> None:
        self.pid = self.span.process.pid

    @property
    def is_from_verification(self) -> bool:
        """A run that does not verify cannot show whether such a failure is still there."""
        return any(self.span.get(key) is not None for key in (schema.VERIFY_STAGE, schema.VERIFY_NOT_FINITE))

    @property
    def id(self) -> str:
        return f"{self.span.start.span.hex()}:{self.number}"

    @property
    def located(self) -> list[ScannedSpan]:
        """The results of trials that overrule its own node and line. The one to lead with comes first."""
        results = [each for each in self.results if each.get(schema.TRIAL_REPLACES)]
        # A failure may have a line and no node, which trials that find no node do not refute.
        is_own_line = (
            self.span.node is None and self.span.get(schema.SOURCE) and not self.span.get(schema.ERROR_SUSPECTS)
        )
        return [each for each in results if each.is_node or not is_own_line]

    @property
    def place(self) -> ScannedSpan:
        """Its span, unless that stands for a node which trials have ruled out."""
        return self.span.parent if self.located and self.span.is_node and self.span.parent else self.span

    @property
    def node_spans(self) -> list[ScannedSpan]:
        return [each for each in self.located if each.is_node] if self.located else list(filter(None, [self.span.node]))

    @property
    def node_span(self) -> ScannedSpan | None:
        return next(iter(self.node_spans), None)

    @property
    def node(self) -> RecordedNode | None:
        return RecordedNode.of(self.node_span) if self.node_span else None

    @property
    def certainty(self) -> str | None:
        if self.located:
            return text_attribute(self.located[0], schema.ERROR_CERTAINTY)
        return text_in(self.facts, schema.ERROR_CERTAINTY) or text_attribute(self.span, schema.ERROR_CERTAINTY)

    @property
    def suspects(self) -> list[RecordedNode]:
        found = []
        for text in self.listed(schema.ERROR_SUSPECTS):
            with suppress(DecodeError):  # A very long text has been cut.
                found.append(from_json(text.encode(), type=RecordedNode))
        return found

    @property
    def line(self) -> ModelLine:
        recorded = ModelLine.given_in(self.facts)
        if self.located:
            line = ModelLine.of(self.located[0])
            return line if line.source else ModelLine(caller=recorded.caller, caller_text=recorded.caller_text)
        lines = (recorded, *map(ModelLine.of, filter(None, (self.span, self.span.node))))
        return next((line for line in lines if line.source), recorded)

    @property
    def lines(self) -> list[tuple[str | None, ModelLine]]:
        """The module and the line of each of its nodes."""
        further = [(RecordedNode.of(span).module, ModelLine.of(span)) for span in self.node_spans[1:]]
        return [(self.module, self.line), *further]

    @property
    def stages(self) -> list[str]:
        """The compiles and passes around it, outermost first."""
        return [each.name for each in self.span.outwards() if each.get(schema.KIND) in _KINDS_OF_STAGES][::-1]

    @property
    def module(self) -> str | None:
        node = self.node
        return node.module if node else text_attribute([*self.located, self.span][0], schema.MODULE)

    def listed(self, key: str) -> list[str]:
        """A list of texts from the attributes of its span, and of the trials' result."""
        # Trials that have found no node say nothing against a line that the failure has of its own.
        holders = [self.span, *(each for each in self.results[:1] if not each.get(schema.TRIAL_REPLACES))]
        if self.located:
            is_about_nodes = self.place.get(schema.ERROR_SUSPECTS) or self.place.is_node
            holders = [self.located[0], *([] if is_about_nodes else [self.place])]
        return [text for each in holders for text in listed_attribute(each, key)]

    @property
    def source(self) -> str | None:
        """The model's line. With no model involved, it is the user's line that raised."""
        return self.line.source

    @property
    def test(self) -> str | None:
        return next(filter(None, (text_attribute(span, schema.TEST) for span in self.span.outwards())), None)

    @property
    def program(self) -> str:
        """The name of its script, or of its cell in a notebook."""
        cells = (text_attribute(span, schema.CELL) for span in self.span.outwards())
        return next(filter(None, cells), None) or self.pools_program or program_name(self.span.process.command)

    @property
    def ended_at(self) -> int:
        return self.time if self.death is None else self.span.end or self.time

    @property
    def summary(self) -> str:
        """The line for `diag.error.summary`."""
        node = self.node
        code = self.facts.get(schema.ERROR_CODE)
        if self.death:
            cause = self.death.cause or self.death.message
        else:
            cause = cause_line(self.error_type, self.message, code, self.facts.get(schema.ERROR_CAUSES))
        return error_summary(node and node.id, node and node.op, self.source, cause, code)


def time_of(finding: Finding) -> int:
    return finding.time


def failures_in(span: ScannedSpan) -> list[Finding]:
    """The failures that began in this span, in the order in which they are numbered."""
    if not span.status or not span.get(schema.ERROR_ORIGIN):
        return []
    return [_failure(span, event) for event in span.events if event.own.get(schema.ERROR_ORIGIN)]


def whole_message(facts: Attributes) -> str:
    return str(facts.get(schema.ERROR_MESSAGE) or facts.get(schema.EXCEPTION_MESSAGE, ""))


def _failure(span: ScannedSpan, event: EventData) -> Finding:
    own = event.own
    error_type = str(own.get(schema.EXCEPTION_TYPE, ""))
    kind = str(own.get(schema.ERROR_CODE, error_type))
    failure = Finding(span, event.time, "error", kind, whole_message(own), error_type, facts=own)
    if schema.ERROR_RAISED_AT in own:
        failure.raised_at = str(own[schema.ERROR_RAISED_AT])
        failure.from_worker = bool(own.get(schema.ERROR_FROM_WORKER))
    else:
        stack = str(own.get(schema.EXCEPTION_STACKTRACE, ""))
        failure.raised_at = old_journals.raised_at(stack, error_type, failure.message)
        failure.from_worker = old_journals.came_from_worker(stack)
    return failure


def warnings_in(span: ScannedSpan) -> Iterator[Finding]:
    """The span's warnings, with the errors that it only logged."""
    if _is_reported_warning(span):
        yield Finding(span, span.start.time, "warning", str(span.get(schema.RULE_ID)), str(span.get(schema.MESSAGE)))
    for event in span.events:
        if level := _warning_level(span, event):
            own = event.own
            kind = str(own.get(schema.ERROR_CODE) or own.get(schema.RULE_ID) or "")
            message = str(own.get(schema.LOG_MESSAGE, own.get(schema.MESSAGE, "")))
            yield Finding(span, event.time, "warning", kind, message, logged_level=level)


def has_warning(span: SpanData) -> bool:
    if _is_reported_warning(span):
        return True
    events = span.events
    return bool(events) and any(_warning_level(span, event) for event in events)


def open_work(span: ScannedSpan) -> Finding:
    """The finding for a span that a death cut short. For one that is open now, it has no `death`."""
    death = (span.death or Death()) if span.unfinished else None
    facts = death.attributes if death else {}
    raised_at = text_in(facts, schema.ERROR_RAISED_AT)
    message = f"unfinished: {death.cause}" if death and death.cause else span.message
    return Finding(span, span.start.time, "error", "unfinished", message, raised_at=raised_at, facts=facts, death=death)


def _is_reported_warning(span: SpanData) -> bool:
    """Whether this is a call whose own diagnostic came out as a warning."""
    return span.get(schema.LEVEL) == "warning" and not span.status and bool(span.get(schema.REPORTED))


def _warning_level(span: SpanData, event: EventData) -> str | None:
    level = problem_level(event)
    # An error that is logged where a failure began describes that failure, and must not be counted twice.
    return level if level == "warning" or not span.get(schema.ERROR_ORIGIN) else None
