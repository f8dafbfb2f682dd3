"""The differences between two runs on one screen."""

from __future__ import annotations

from ..._source.headline import one_line
from ..analysis.verifications import UNVERIFIED_TITLE
from ..reading.span_facts import RecordedNode
from ..text.page import Page, Style
from ..text.wording import duration, outcome_words, verdict_words
from .data import SECTIONS, Diff, FailureChange, ProducerChange, SpanChange, TensorChange

_MAX_ROWS = 20
_TITLES = {
    "new_failures": "Newly failing",
    "fixed": "Fixed",
    "unverified": UNVERIFIED_TITLE,
    "added": "Nodes added",
    "removed": "Nodes removed",
    "tensors": "Shapes and dtypes changed",
    "rewired": "Fed by other nodes",
}
_STYLES: dict[str, Style] = {"new_failures": "bad", "fixed": "good", "tensors": "warn"}


def render(diff: Diff) -> Page:
    page = Page()
    for label, run in (("Before:", diff.before), ("After: ", diff.after)):
        page.line(label, f"{run.id}  {run.outcome}, {run.nodes:,} nodes  {run.command}")
    if diff.versions:
        page.heading("Versions changed")
        for each in diff.versions:
            page.line("", f"{each.name} {each.before} -> {each.after}", style="warn", depth=1)
    if diff.paired_in_order:
        page.heading("Taken for the same model by their order, since their names differ")
        for pairing in diff.paired_in_order[:_MAX_ROWS]:
            page.line("", f"{pairing.before} -> {pairing.after}", style="warn", depth=1)
        page.more(len(diff.paired_in_order) - _MAX_ROWS)
    if diff.conversions:
        page.heading(f"Conversions changed ({len(diff.conversions):,})")
        outcomes = [(each.before or "absent", each.after or "absent", each.name) for each in diff.conversions]
        rows = [(outcome_words(before), outcome_words(after), name) for before, after, name in outcomes]
        page.table(("before", "after", "name"), rows[:_MAX_ROWS])
        page.more(len(rows) - _MAX_ROWS)
    if diff.verdicts:
        page.heading(f"Verdicts changed ({len(diff.verdicts):,})")
        rows = [(verdict_words(each.before), verdict_words(each.after), each.name) for each in diff.verdicts]
        page.table(("before", "after", "name"), rows[:_MAX_ROWS])
        page.more(len(rows) - _MAX_ROWS)
    if first := diff.first_divergence:
        page.heading("First divergence")
        page.line(f"{_TITLES[str(first.change)]}:", _text(first), depth=1)
    for section in SECTIONS:
        if changes := diff.changes(section):
            page.heading(f"{_TITLES[section]} ({len(changes):,})")
            for change in changes[:_MAX_ROWS]:
                page.line("", _text(change), style=_STYLES.get(section), depth=1)
            page.more(len(changes) - _MAX_ROWS)
    if diff.slowdowns:
        page.heading("Slower")
        rows = [(duration(each.before), duration(each.after), each.name) for each in diff.slowdowns]
        page.table(("before", "after", "self time of"), rows)
    elif not (first or diff.conversions or diff.verdicts):
        verdict = "No differences in the spans" if diff.worse or diff.versions else "No differences"
        page.heading(f"{verdict}, but the later run ended badly" if diff.worse else verdict)
    return page


def _text(change: SpanChange) -> str:
    place = change.node.label_with_module if change.node else change.span
    if change.conversion not in (None, place):
        place = f"{change.conversion}: {place}"
    if isinstance(change, FailureChange):
        kind = f"{change.kind}: "
        return f"{place}: {kind}{one_line(change.message).removeprefix(kind)}"
    if isinstance(change, TensorChange):
        return f"{place}: {change.name} {change.before} -> {change.after}"
    if isinstance(change, ProducerChange):
        return f"{place}: {_labels(change.before)} -> {_labels(change.after)}"
    return place


def _labels(nodes: list[RecordedNode]) -> str:
    return ", ".join(node.label for node in nodes) or "no node"
