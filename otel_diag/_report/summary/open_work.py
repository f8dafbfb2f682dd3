"""The summary's account of work that a death cut short, or that is going on now."""

from __future__ import annotations

from functools import cache

from ... import _schema as schema
from ..._codec import Struct, asdict
from ..._journal.deaths import Death, ThreadStack
from ..._journal.fixes import Fix
from ..._journal.spans import EventData
from ..._values import Attributes
from ..analysis.findings import Finding, ModelLine, text_in
from ..reading.run import Run
from ..reading.scanned_span import ScannedSpan
from ..reading.span_facts import RecordedNode, is_command, text_attribute
from .failure_groups import MemberLine, member_lines


class Place(Struct):
    """A traced function, and the `file:line` where it is defined."""

    name: str
    location: str | None


class OpenWork(ModelLine, frozen=True, kw_only=True):
    """An innermost open span, with the node, the call and the step that it was in."""

    conversion: str | None
    trace_id: str
    span_id: str
    span: str
    pid: int
    program: str
    state: str
    seconds: float
    signal: str | None
    cause: str | None
    ended_run: bool
    follows_another: bool
    node: RecordedNode | None
    certainty: str | None
    suspects: list[RecordedNode]
    remarks: list[str]
    lines: list[MemberLine]
    call: Place | None
    step: Place | None
    stages: list[str]  # The compiles and passes around it, outermost first.
    test: str | None
    running: str | None  # The `file:line` of the innermost Python frame.
    running_text: str | None
    threads: list[ThreadStack]
    stacks: str | None  # The same as text, with each frame's source line.
    stack_note: str | None
    peak_memory: int | None
    fix: Fix | None


def describe_open_work(run: Run, findings: list[Finding]) -> list[OpenWork]:
    @cache  # Open spans share ancestors, which may have many events.
    def running_steps(span: ScannedSpan) -> list[EventData]:
        return span.running_steps

    def describe(work: Finding) -> OpenWork:
        span = work.span
        death = work.death or Death()
        enclosing = list(span.outwards())
        calls = (each for each in enclosing if each.get(schema.KIND) == schema.KIND_CALL and not is_command(each))
        call = next(calls, None)
        steps = (step for each in enclosing for step in running_steps(each))
        step = max(steps, key=lambda step: step.time, default=None)
        peak = work.facts.get(schema.MEMORY_PEAK)
        return OpenWork(
            **asdict(work.line),
            conversion=work.conversion,
            trace_id=span.start.trace.hex(),
            span_id=span.start.span.hex(),
            span=span.name,
            pid=span.process.pid,
            program=work.program,
            state="unfinished" if span.unfinished else "open",
            seconds=run.seconds(span),
            signal=text_attribute(span, schema.EXIT_SIGNAL),
            cause=death.cause or None,
            ended_run=work.ended_run,
            follows_another=work.follows_another,
            node=work.node,
            certainty=work.certainty or (schema.OBSERVED if work.node else None),
            suspects=work.suspects,
            remarks=work.listed(schema.REMARKS),
            lines=member_lines([work]),
            call=_place(call.name, call.site.attributes) if call else None,
            step=_place(step.name, step.attributes) if step else None,
            stages=work.stages,
            test=work.test,
            running=work.raised_at,
            running_text=text_in(work.facts, schema.ERROR_RAISED_AT_TEXT),
            threads=death.threads,
            stacks=text_in(work.facts, schema.STACKS),
            stack_note=death.stack_note or None,
            peak_memory=peak if type(peak) is int else None,
            fix=work.fix,
        )

    return list(map(describe, findings))


def _place(name: str, attributes: Attributes) -> Place:
    file = attributes.get(schema.FILE_PATH)
    return Place(name, f"{file}:{attributes.get(schema.LINE_NUMBER)}" if file else None)
