"""A run's summary as data. This is the JSON of `otel-diag summary`, and the page is drawn from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from functools import cache

from msgspec import Struct

from .. import _schema as schema
from .._journal import records
from .._journal.spans import EventData
from .._settings.local_jaeger import trace_link
from .._values import Attributes, Scalar
from .catalog import Choice
from .findings import Finding
from .lookup import look_up
from .run import Run, RunDescription
from .scan import Scan
from .scanned_span import ScannedSpan
from .span_facts import Node, is_command, producer_ids, text_attribute
from .timings import Total

_MOST_PRODUCERS = 6
_NOTES_SHOWN = ("integration", "untraced", "threads")


class Group(Struct):
    """Failures or warnings that are alike. The message, the span and the source are those of the first."""

    kind: str
    level: str
    op: str | None
    count: int
    ended_run: bool
    message: str
    span: str
    source: str | None
    nodes: list[Node]


class Producer(Struct):
    """A node that fed a failed node, or fed the producer before it in the list."""

    input: str
    node: Node
    other_inputs: int


class FirstFailure(Struct):
    """The failure that ended the run, or else the first, with where its data came from."""

    trace_id: str
    span_id: str
    span: str
    kind: str
    message: str
    ended_run: bool
    node: Node | None
    source: str | None
    raised_at: str | None
    producers: list[Producer]
    paths: dict[str, list[Scalar]]


class Place(Struct):
    """A traced function, and the `file:line` where it is defined."""

    name: str
    location: str | None


class OpenWork(Struct):
    """A span that a death cut short or that is open now, with the node, the call and the step that it was in."""

    trace_id: str
    span_id: str
    span: str
    pid: int
    state: str
    seconds: float
    signal: str | None
    node: Node | None
    call: Place | None
    step: Place | None


class Summary(Struct):
    """All that `otel-diag summary` says."""

    run: RunDescription
    failed: bool
    trimmed_failures: int
    failures: list[Group]
    first_failure: FirstFailure | None
    warnings: list[Group]
    unfinished: list[OpenWork]
    stages: list[Total]
    slowest: list[Total]
    notes: list[Attributes]
    link: str | None


def summarise(scan: Scan, jaeger: str | None) -> Summary:
    """`jaeger` is the address of the UI to link to."""
    run = scan.run
    foremost = scan.foremost_failure
    notes = sorted((note for note in run.notes if note.kind in _NOTES_SHOWN), key=lambda note: note.time)
    return Summary(
        run=run.describe(),
        failed=scan.has_failed,
        trimmed_failures=run.trimmed_failures,
        failures=_grouped(scan.failures, _failure_likeness),
        first_failure=_explain(run.choice, foremost) if foremost else None,
        warnings=_grouped(scan.warnings, _warning_likeness),
        unfinished=_open_work(run, scan.innermost_open),
        stages=scan.stages,
        slowest=scan.slowest,
        notes=[{"kind": note.kind, **note.details} for note in notes],
        link=_link(scan, jaeger) if jaeger and run.sent_to else None,
    )


def _link(scan: Scan, jaeger: str) -> str | None:
    problem = scan.first_problem
    target = problem or scan.first_root
    if target is None or not target.start.flags & records.SAMPLED:
        return None
    return trace_link(jaeger, target.start.trace, problem.start.span if problem else None)


def _failure_likeness(failure: Finding) -> Hashable:
    node = failure.node
    return failure.kind, node and node.op, failure.ended_run


def _warning_likeness(warning: Finding) -> Hashable:
    # Warnings that differ only in numbers and quoted names are one kind.
    pattern = re.sub(r"'[^']*'|\d+", "#", warning.message[:200])
    return warning.kind, warning.logged_level or warning.level, pattern


def _grouped(findings: list[Finding], likeness: Callable[[Finding], Hashable]) -> list[Group]:
    alike: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(likeness(finding), []).append(finding)
    return sorted(map(_group, alike.values()), key=lambda group: not group.ended_run)


def _group(members: list[Finding]) -> Group:
    first = members[0]
    first_node = first.node
    node_spans = {node.start.span: node for member in members if (node := member.span.node)}
    return Group(
        kind=first.kind,
        level=first.logged_level or first.level,
        op=first_node.op if first_node else None,
        count=len(members),
        ended_run=first.ended_run,
        message=first.message,
        span=first.span.name,
        source=first.source,
        nodes=list(map(Node.of, node_spans.values())),
    )


def _explain(choice: Choice, failure: Finding) -> FirstFailure:
    return FirstFailure(
        trace_id=failure.span.start.trace.hex(),
        span_id=failure.span.start.span.hex(),
        span=failure.span.name,
        kind=failure.kind,
        message=failure.message,
        ended_run=failure.ended_run,
        node=failure.node,
        source=failure.source,
        raised_at=failure.raised_at,
        producers=_producer_chain(choice, failure.span.node),
        paths=_argument_paths(failure.span),
    )


def _producer_chain(choice: Choice, node: ScannedSpan | None) -> list[Producer]:
    chain: list[Producer] = []
    while node is not None and len(chain) < _MOST_PRODUCERS:
        input_names = producer_ids(node)
        found = look_up(choice, input_names, ScannedSpan)
        producers = [found[span_id] for span_id in input_names if span_id in found]
        if not producers:
            break
        # The input with a history of its own is the data, and the others are weights.
        node = next((each for each in producers if each.links), producers[0])
        chain.append(Producer(input_names[node.start.span], Node.of(node), other_inputs=len(producers) - 1))
    return chain


def _argument_paths(failed: ScannedSpan) -> dict[str, list[Scalar]]:
    """Where in the model the failed calls' tensors are, by argument. The innermost call comes first."""
    paths: dict[str, list[Scalar]] = {}
    for span in failed.outwards():
        for key, value in (span.extra or {}).items():
            if key.startswith(schema.PATH_PREFIX) and isinstance(value, list):
                paths.setdefault(key.removeprefix(schema.PATH_PREFIX), value)
    return paths


def _open_work(run: Run, spans: list[ScannedSpan]) -> list[OpenWork]:
    @cache  # Open spans share ancestors, which may have many events.
    def running_steps(span: ScannedSpan) -> list[EventData]:
        return span.running_steps

    def describe(span: ScannedSpan) -> OpenWork:
        calls = (each for each in span.outwards() if each.get(schema.KIND) == schema.KIND_CALL and not is_command(each))
        call = next(calls, None)
        steps = (step for each in span.outwards() for step in running_steps(each))
        step = max(steps, key=lambda step: step.time, default=None)
        return OpenWork(
            trace_id=span.start.trace.hex(),
            span_id=span.start.span.hex(),
            span=span.name,
            pid=span.process.pid,
            state="unfinished" if span.unfinished else "open",
            seconds=run.seconds(span),
            signal=text_attribute(span, schema.EXIT_SIGNAL),
            node=Node.of(span.node) if span.node else None,
            call=_place(call.name, call.site.attributes) if call else None,
            step=_place(step.name, step.attributes) if step else None,
        )

    return list(map(describe, spans))


def _place(name: str, attributes: Attributes) -> Place:
    file = attributes.get(schema.FILE_PATH)
    return Place(name, f"{file}:{attributes.get(schema.LINE_NUMBER)}" if file else None)
