"""Searches for a fix with the helpers that the command's processes have left, once the command has ended."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from .. import _schema as schema
from .._codec import from_json, to_json
from .._conversion.spans import tool_span
from .._experiments.fixes.attempt import Attempt
from .._journal import fixes
from .._journal.fixes import FixSearch
from .._record.context import set_current_span
from .._report.analysis.scan import scan_run
from .._report.reading.catalog import Choice
from .._report.text.wording import duration
from .._settings import handover
from .._tracing.state import tracing
from .root_span import RootSpan
from .trials import links_to_helpers


def search_for_fix(root: RootSpan, report_folder: str, seconds_spent: float, tell: Callable[[str], None]) -> None:
    """`seconds_spent` have gone into finding the nodes."""
    scan = scan_run(Choice(root.run))
    if root.fix_folder is None or not scan.has_failed:
        return
    result = FixSearch(reason="what failed is not a conversion that trials can repeat")
    for link in links_to_helpers(report_folder, handover.FIXES):
        tell(f"searching for a fix, for up to {duration(link.offer.seconds)} (Ctrl-C stops)")
        set_current_span(root.span.as_unsent_parent() if link.offer.opts_out_of_sending else root.span)
        with tool_span("search for a fix", schema.KIND_CONTEXT) as span:
            result = _redacted(root, Attempt(link, scan, link.offer.seconds - seconds_spent, tell).run(root.fix_folder))
            span.set(trials=result.trials)
            if result.fix:
                span.set_text(schema.FIX, result.fix.text)
        link.hang_up()
        if result.failures:
            break
    tracing.add_journal_note(fixes.NOTE, {fixes.NOTE_KEY: to_json(result).decode()})
    if result.fix:
        findings = [each for each in (*scan.failures, *scan.unfinished) if each.id in result.failures]
        spans = [span for each in findings for span in (each.span, *each.node_spans)]
        with suppress(OSError):
            fixes.save_for_spans(root.run, {each.start.span.hex(): result.fix.text for each in spans})


def _redacted(root: RootSpan, result: FixSearch) -> FixSearch:
    def hidden(value: object) -> object:
        if isinstance(value, dict):
            return {key: hidden(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return root.span.recorder.capture.text(value, 1 << 16) if isinstance(value, str) else value

    redacted: FixSearch = from_json(to_json(hidden(from_json(to_json(result)))), type=FixSearch)
    return redacted
