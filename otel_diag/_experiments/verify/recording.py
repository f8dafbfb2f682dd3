"""Records the result of a verification: a failed span for each mismatch, and a note for the summary."""

from __future__ import annotations

from collections.abc import Callable

from ... import _schema as schema
from ..._conversion.spans import INVALID_ONNX_MODEL, NUMERIC_MISMATCH, ToolSpan, finding_span, tool_span
from ..._graph.node import Node
from ..._record.conversions import span_with_conversion
from ..._tracing import watcher_link
from ..._tracing.api import innermost_open_span
from ..._tracing.state import tracing
from .results import Mismatch, Verification

_MAX_NOTES = 20


def record(span: ToolSpan, model: str, result: Verification, node_of: Callable[[Mismatch], Node | None]) -> None:
    """`span` is that of the verification, and `model` names what was verified."""
    for mismatch in result.mismatches:
        node = node_of(mismatch)
        if node is None:
            with tool_span("compare outputs") as failed:
                _fail(failed, mismatch)
        else:
            with finding_span(node._replace(remarks=[*mismatch.remarks, *node.remarks]), schema.CONFIRMED) as failed:
                _fail(failed, mismatch)
    span.set(**{schema.VERIFY_COMPARED: result.compared})
    for note in result.notes:
        span.log("info", note)
    if (recorded := innermost_open_span()) is not None:
        capture = recorded.recorder.capture
        details = {
            "span": recorded.span_id.hex(),
            "conversion_span": (span_with_conversion(recorded) or recorded).span_id.hex(),
            "model": capture.name(model),
            "compared": result.compared,
            "nodes": result.nodes,
            "outputs": result.has_compared_outputs,
            "has_drift": result.has_drift,
            "mismatches": sum(not each.is_invalid_model for each in result.mismatches),
            "notes": list(map(capture.message, result.notes[:_MAX_NOTES])),
        }
        tracing.add_journal_note("verification", details)  # type: ignore[arg-type]
        watcher_link.tell(has_warned=True)  # `run` then reads the run, and shows the note.


def _fail(span: ToolSpan, mismatch: Mismatch) -> None:
    if mismatch.is_invalid_model:
        span.set(**{schema.VERIFY_STAGE: "check"})
        span.fail_without_stack(mismatch.message, INVALID_ONNX_MODEL)
        return
    facts = {
        schema.VERIFY_STAGE: mismatch.stage,
        schema.VERIFY_ERROR: mismatch.error,
        schema.VERIFY_NOT_FINITE: mismatch.is_not_finite,
    }
    span.set(**{key: value for key, value in facts.items() if value is not None})
    span.set_list(schema.VERIFY_REWRITES, mismatch.rewrites)
    span.fail_without_stack(mismatch.message, NUMERIC_MISMATCH)
