"""Records a verdict: a note for the reports, and a failed span for each cause."""

from __future__ import annotations

from collections.abc import Sequence

from ... import _schema as schema
from ..._conversion.findings import list_suspects
from ..._conversion.spans import ToolSpan, finding_span, line_span, tool_span
from ..._journal import verdicts
from ..._journal.verdicts import Verification, percentage
from ..._record.conversions import span_with_conversion
from ..._tracing import watcher_link
from ..._tracing.api import innermost_open_span
from ..._tracing.state import tracing
from ..._values import Attributes
from ..._values.capture import Capture
from ..trials import answers
from .results import EXPORTERS_OPTIMIZER, CaptureCheck
from .search import NO_SINGLE_NODE, SPOILT, Cause, Explanation

_MAX_NODES_OF_A_STEP = 3
_MAX_NOTES = 20
_MAX_OUTPUTS = 64


def store(span: ToolSpan, result: Verification, key: str, more: Attributes) -> str:
    """`span` is that of the verification. A later note with the same key replaces this one. Returns the key."""
    span.set(**{schema.VERDICT: result.verdict})
    span.set_text(schema.VERIFY_ARTIFACT, result.model)
    if errors := [each.error for each in result.errors if each.error is not None and not each.is_within_noise]:
        span.set(**{schema.VERIFY_ERROR: max(errors)})
    if result.compared:
        span.set(**{schema.VERIFY_COMPARED: result.compared})
    if result.verdict == schema.UNCHECKED:
        span.warn(f"{result.headline}: {result.reason}", verdicts.UNCHECKED_CODE)
    if (recorded := innermost_open_span()) is not None:
        more["conversion_span"] = (span_with_conversion(recorded) or recorded).span_id.hex()
        key = key or recorded.span_id.hex()
        store_again(result, key, more)
    return key


def store_again(result: Verification, key: str, more: Attributes) -> None:
    capture = Capture(tracing.ensure_config().settings)
    result.errors = sorted(result.errors, key=lambda each: (not each.is_mismatch, -each.size))[:_MAX_OUTPUTS]
    texts: Attributes = {
        "model": capture.name(result.model),
        "reason": capture.message(result.reason),
        "notes": list(map(capture.message, result.notes[:_MAX_NOTES])),
    }
    tracing.add_journal_note(verdicts.NOTE, result.as_details() | texts | more | {"span": key})
    watcher_link.tell(has_warned=True)  # `run` then reads the run, and shows the verdict.


class Failures:
    """Records the failures of one verdict. Each has the same message, whose first line has the largest error."""

    def __init__(self, result: Verification, code: str, stage: str) -> None:
        self._result = result
        self._code = code
        self._stage = stage
        self.ids: list[str] = []
        wrong = sorted((each for each in result.errors if each.is_mismatch), key=lambda each: -each.size)
        self._worst = wrong[0] if wrong else None

    def fail(self, span: ToolSpan, remarks: Sequence[str] = (), stage: str = "") -> str:
        """Returns the failure's id, by which trials explain it."""
        span.set(**{schema.VERDICT: self._result.verdict, schema.VERIFY_STAGE: stage or self._stage})
        span.set_text(schema.VERIFY_ARTIFACT, self._result.model)
        if worst := self._worst:
            span.set(**{schema.VERIFY_NOT_FINITE: worst.error is None and not worst.has_other_shape})
            span.set(**({} if worst.error is None else {schema.VERIFY_ERROR: worst.error}))
        span.set_list(schema.REMARKS, remarks)
        span.fail_without_stack(worst.text if worst else self._result.reason, self._code)
        self._result.mismatches += 1
        recorded = innermost_open_span()
        self.ids.append(f"{recorded.span_id.hex()}:0" if recorded else "")
        return self.ids[-1]

    def without_node(self, remarks: Sequence[str] = (), stage: str = "") -> str:
        with tool_span("the outputs", schema.KIND_CONTEXT) as span:
            return self.fail(span, remarks, stage)

    def of_capture(self, check: CaptureCheck) -> None:
        for line in check.lines:
            with line_span("the capture", line.origin) as span:
                span.set(**{schema.ERROR_CERTAINTY: schema.CONFIRMED if line.is_confirmed else schema.INFERRED})
                self.fail(span, [line.message], "capture")
        if not check.lines:
            what = f"the graph that {check.step} gave" if check.step else "the captured graph"
            self.without_node(
                [f"{what} already differs from the model, so no node of the conversion is to blame"], "capture"
            )

    def of_search(self, found: Explanation, rewrites: dict[str, list[str]]) -> None:
        self._result.nodes = self._result.compared = found.nodes
        self._result.graph_errors, self._result.has_local_errors = found.graph_errors, found.has_local_errors
        causes = [each for each in found.causes if each.description.facts]
        for cause in causes:
            self._of_cause(cause, self._remarks(cause, found), rewrites)
        if not causes and found.narrowed.facts:
            with tool_span("the outputs", schema.KIND_CONTEXT) as span:
                nodes = [answers.as_node(node) for each in found.narrowed.facts for node in each]
                list_suspects(nodes, f"{found.remark}; it is one of these:")
                self.fail(span)
        elif not causes:
            self._result.has_drift = found.remark == NO_SINGLE_NODE
            self.without_node([found.remark] if found.remark else [])

    def _of_cause(self, cause: Cause, remarks: list[str], rewrites: dict[str, list[str]]) -> None:
        groups = [list(map(answers.as_node, each)) for each in cause.description.facts]
        nodes = [node for group in groups for node in group]
        recipe = cause.description.recipe
        stage, rules = self._stage, []
        if any(EXPORTERS_OPTIMIZER in names for names in cause.answer.switches):
            stage, rules = (
                "optimiser",
                list(dict.fromkeys(rule for node in nodes for rule in rewrites.get(node.name or "", ()))),
            )
            remarks += [f"the optimiser has applied the rewrite {' and '.join(rules)} to it"] * bool(rules)
        if len(nodes) == 1:
            with finding_span(nodes[0], schema.CONFIRMED) as span:
                span.set_text(schema.NODE_RECIPE, recipe, is_redacted=True)
                span.set_list(schema.VERIFY_REWRITES, rules)
                self.fail(span, [*nodes[0].remarks, *remarks], stage)
        elif max(map(len, groups)) <= (_MAX_NODES_OF_A_STEP if self._stage == "step" else 1):
            answers.record_confirmed(self.without_node(stage=stage), nodes, remarks, recipe)
        else:
            with tool_span("the outputs", schema.KIND_CONTEXT) as span:
                list_suspects(nodes, "the error comes from nodes that could not be told apart; it is one of these:")
                self.fail(span, stage=stage)

    def _remarks(self, cause: Cause, found: Explanation) -> list[str]:
        count = sum(map(len, cause.description.facts))
        ops = dict.fromkeys(node.op or "" for nodes in cause.description.facts for node in nodes)
        subject = "this node alone" if count == 1 else f"these {count} nodes ({', '.join(ops)}) together"
        effect = "spoil" if cause.error > SPOILT else f"move the outputs by {percentage(cause.error)}"
        effect = effect.replace("spoil", "spoil the outputs").replace(" the", "s the" if count == 1 else " the", 1)
        remarks = [f"confirmed: {subject} {effect}"]
        if cause.alike:
            remarks.append(f"the line has {cause.alike} such nodes, and others of them are wrong too")
        if found.remaining is not None:
            is_one = len(found.causes) == 1 and not cause.alike and count == 1
            corrected = f"with {'it' if is_one else 'the wrong nodes'} corrected"
            if found.remaining <= (self._result.tolerance or 0):
                remarks[0] += f"; {corrected}, the outputs match"
            else:
                left = "wrong" if found.remaining > SPOILT else f"{percentage(found.remaining)} off"
                remarks[0] += f"; {corrected}, the outputs are still {left}"
        return [*remarks, *answers.ways_out(cause.answer, "the error")]
