"""The summary's account of failures and warnings: those that are alike as one group, and the foremost in detail."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable

from ... import _schema as schema
from ..._codec import Struct, asdict
from ..._journal.fixes import Fix
from ..._values import Attributes, Scalar
from ..analysis.findings import Finding, ModelLine, text_in, whole_message
from ..reading.catalog import Choice
from ..reading.lookup import look_up
from ..reading.scanned_span import ScannedSpan
from ..reading.span_facts import RecordedNode, producer_ids, text_attribute

WRONG_NUMBERS = "wrong numbers"  # The fate of a mismatch that a verification has found.
CANNOT_RUN = "found by the verification"  # That of an artifact which a verification could not load or run.
FAILED_THE_TEST = "failed the test"
LED_TO = "which led to"  # The relation of the exception that wraps a failure.
_MAX_PRODUCERS = 6
_FATE_BY_ENDING: dict[object, str] = {
    schema.ENDING_OF_THREAD: "ended its thread",
    schema.ENDING_AFTER_PRINTING: "caught and printed",
    schema.ENDING_OF_EXIT_HANDLER: "ended an exit handler",
}


class MemberLine(ModelLine, frozen=True, kw_only=True):
    """A line at which some members of a group went wrong, with their module."""

    module: str | None


class RelatedException(Struct):
    """Another exception that the traceback shows, as `caused by KeyError: 'x'`, with the user's line in it."""

    message: str
    location: str | None


class Group(ModelLine, frozen=True, kw_only=True):
    """Failures or warnings that are alike. All but the count, the nodes and the lines are those of the first."""

    conversion: str | None
    kind: str
    level: str
    op: str | None
    count: int
    ended_run: bool
    fate: str | None  # What came of a failure, such as `caught`, `ended the run` or `failed the test`.
    message: str
    suggestion: str | None  # The name that a misspelt one was probably meant to be.
    span: str
    span_id: str
    is_in_span: bool  # False if the span stands only for the end of a process or a thread.
    program: str
    test: str | None
    nodes: list[RecordedNode]
    certainty: str | None  # How the node or the shared line of the suspects is known: observed, confirmed or inferred.
    suspects: list[RecordedNode]  # The nodes that fit, when no single one is known.
    stages: list[str]  # The compiles and passes around it, outermost first.
    input_types: list[str]
    remarks: list[str]
    lines: list[MemberLine]
    raised_at: str | None
    raised_at_text: str | None
    helper: str | None  # The line that made the op, in a helper that a library's models share.
    helper_text: str | None
    causes: list[RelatedException]
    stack: str | None
    has_reproducer: bool
    fix: Fix | None  # The fix that `run --fix` has confirmed.


class Producer(Struct):
    """A node that fed a failed node, or fed the producer before it in the list."""

    input: str
    node: RecordedNode
    other_inputs: int  # The chain follows the input that has producers of its own, which is the data and no weight.


class FirstFailure(ModelLine, frozen=True, kw_only=True):
    """The failure that ended the run, or else the first, with where its data came from."""

    conversion: str | None
    trace_id: str
    span_id: str
    span: str
    kind: str
    message: str
    ended_run: bool
    node: RecordedNode | None
    certainty: str | None
    suspects: list[RecordedNode]
    raised_at: str | None
    producers: list[Producer]
    paths: dict[str, list[Scalar]]
    fix: Fix | None


def group_failures(failures: list[Finding], foremost: Finding | None) -> list[Group]:
    """Those that ended the run come first, and the foremost is the first of its group."""
    in_order = sorted(failures, key=lambda each: (not each.ended_run, each is not foremost, not each.failed_test))
    return _grouped(in_order, _failure_likeness)


def group_warnings(warnings: list[Finding]) -> list[Group]:
    return _grouped(warnings, _warning_likeness)


def _failure_likeness(failure: Finding) -> Hashable:
    node = failure.node
    # The user has seen each printed exception in the terminal, so none may hide behind another.
    message = failure.message if failure.span.get(schema.ENDING) == schema.ENDING_AFTER_PRINTING else None
    suspects = tuple(failure.listed(schema.ERROR_SUSPECTS))
    place = node.op if node else failure.source
    return failure.kind, place, message, suspects, _fate(failure), failure.test, failure.conversion


def _warning_likeness(warning: Finding) -> Hashable:
    # Warnings that differ only in numbers and quoted names are one kind.
    pattern = re.sub(r"'[^']*'|\d+", "#", warning.message[:200])
    # A model that is compiled again and again gives the same warnings each time.
    return warning.kind, warning.logged_level or warning.level, pattern, warning.model


def _fate(failure: Finding) -> str:
    if failure.follows_another:
        return "probably a result of the failure in another process"
    if failure.span.get(schema.NOT_REACHED):
        return "the conversion had not reached it"
    if failure.span.get(schema.BLOCKS_TOO):
        return "it blocks the conversion too"
    if failure.span.get(schema.VERIFY_NOT_FINITE) is not None:
        return WRONG_NUMBERS
    if failure.span.get(schema.VERIFY_STAGE):
        return CANNOT_RUN
    if failure.ended_run:
        return "ended the run"
    if failure.failed_test:
        return FAILED_THE_TEST
    if failure.failed_cell:
        return "failed the cell"
    if failure.ended_process:
        return "ended its process"
    # An integration may have put the failure at a node inside the span of the ending.
    endings = filter(None, (span.get(schema.ENDING) for span in failure.span.outwards()))
    return _FATE_BY_ENDING.get(next(endings, None), "caught")


def _grouped(findings: list[Finding], likeness: Callable[[Finding], Hashable]) -> list[Group]:
    alike: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(likeness(finding), []).append(finding)
    return list(map(_group, alike.values()))


def _group(members: list[Finding]) -> Group:
    first = members[0]
    first_node = first.node
    node_spans = {node.start.span: node for member in members for node in member.node_spans}
    return Group(
        **asdict(first.line),
        conversion=first.conversion,
        kind=first.kind,
        level=first.logged_level or first.level,
        op=first_node.op if first_node else None,
        count=len(members),
        ended_run=first.ended_run,
        fate=_fate(first) if first.level == "error" else None,
        message=first.message,
        suggestion=text_in(first.uncaught, "suggestion"),
        span=first.place.name,
        span_id=first.span.start.span.hex(),
        is_in_span=not first.span.get(schema.ENDING),
        program=first.program,
        test=first.test,
        nodes=list(map(RecordedNode.of, node_spans.values())),
        certainty=first.certainty,
        suspects=first.suspects,
        stages=first.stages,
        input_types=first.listed(schema.NODE_INPUT_TYPES),
        remarks=first.listed(schema.REMARKS),
        lines=member_lines(members),
        raised_at=first.raised_at,
        raised_at_text=text_in(first.facts, schema.ERROR_RAISED_AT_TEXT),
        helper=text_attribute(first.node_span or first.span, schema.HELPER),
        helper_text=text_attribute(first.node_span or first.span, schema.HELPER_TEXT),
        causes=related_exceptions(first),
        stack=text_in(first.uncaught, schema.EXCEPTION_STACKTRACE) or text_in(first.facts, schema.EXCEPTION_STACKTRACE),
        fix=first.fix,
        has_reproducer=any(node.get(schema.NODE_RECIPE) for node in (*node_spans.values(), *first.results)),
    )


def member_lines(members: list[Finding]) -> list[MemberLine]:
    lines = dict.fromkeys(line for member in members for line in member.lines)
    return [MemberLine(**asdict(line), module=module) for module, line in lines if module or line.source]


def related_exceptions(failure: Finding) -> list[RelatedException]:
    """A failure's own causes, and then the exception in which it was wrapped when it ended its process."""
    # The first cause of a pool's copy is the worker's traceback, which only repeats the message and the line.
    related = _causes_in(failure.facts)[1 if failure.from_worker else 0 :]
    outer_type = failure.uncaught.get(schema.EXCEPTION_TYPE)
    outer_message = whole_message(failure.uncaught)
    if outer_type and (outer_type, outer_message) != (failure.error_type, failure.message):
        location = text_in(failure.uncaught, schema.SOURCE)
        related.append(RelatedException(f"{LED_TO} {outer_type}: {outer_message}", location))
    return related


def _causes_in(facts: Attributes) -> list[RelatedException]:
    messages = facts.get(schema.ERROR_CAUSES)
    sources = facts.get(schema.ERROR_CAUSE_SOURCES)
    if not isinstance(messages, list) or not isinstance(sources, list):
        return []
    return [
        RelatedException(str(message), str(source) or None) for message, source in zip(messages, sources, strict=False)
    ]


def explain(choice: Choice, failure: Finding) -> FirstFailure:
    return FirstFailure(
        **asdict(failure.line),
        conversion=failure.conversion,
        trace_id=failure.span.start.trace.hex(),
        span_id=failure.span.start.span.hex(),
        span=failure.span.name,
        kind=failure.kind,
        message=failure.message,
        ended_run=failure.ended_run,
        node=failure.node,
        certainty=failure.certainty,
        suspects=failure.suspects,
        raised_at=failure.raised_at,
        producers=_producer_chain(choice, failure.node_span),
        fix=failure.fix,
        paths=_argument_paths(failure.span),
    )


def _producer_chain(choice: Choice, node: ScannedSpan | None) -> list[Producer]:
    chain: list[Producer] = []
    while node is not None and len(chain) < _MAX_PRODUCERS:
        input_names = producer_ids(node)
        found = look_up(choice, input_names, ScannedSpan)
        producers = [found[span_id] for span_id in input_names if span_id in found]
        if not producers:
            break
        # The input with a history of its own is the data, and the others are weights.
        node = next((each for each in producers if each.links), producers[0])
        chain.append(Producer(input_names[node.start.span], RecordedNode.of(node), other_inputs=len(producers) - 1))
    return chain


def _argument_paths(failed: ScannedSpan) -> dict[str, list[Scalar]]:
    """Where in the model the failed calls' tensors are, by argument. The innermost call comes first."""
    paths: dict[str, list[Scalar]] = {}
    for span in failed.outwards():
        for key, value in (span.extra or {}).items():
            if key.startswith(schema.PATH_PREFIX) and isinstance(value, list):
                paths.setdefault(key.removeprefix(schema.PATH_PREFIX), value)
    return paths
