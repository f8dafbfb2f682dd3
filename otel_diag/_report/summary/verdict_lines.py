"""The lines of the summary that give each artifact's verdict."""

from __future__ import annotations

from collections import Counter

from ... import _schema as schema
from ..._journal.verdicts import WORST_FIRST, Verification, percentage, share_words
from ..text.page import Page, Style
from ..text.wording import counted, shown_path

_STYLES: dict[str, Style] = {schema.MATCHES: "good", schema.UNCHECKED: "warn"}
_MAX_OUTPUTS = 4
_MAX_MATCHING = 12
_MAX_INPUTS = 4
_MAX_RANKED_NODES = 3
_COARSE_TOLERANCE = 0.01
_NEAR = 1.25  # An error within this factor of the tolerance is close to it.


def write_verdicts(page: Page, verifications: list[Verification], *, is_full: bool) -> set[str]:
    """The worst come first. Returns the messages that these lines have, which a failure need not repeat."""
    page.section = "verdicts"
    shown: set[str] = set()
    matching = [each for each in verifications if each.verdict == schema.MATCHES]
    left_out = [] if is_full else matching[_MAX_MATCHING:]
    for result in sorted(verifications, key=lambda each: WORST_FIRST.index(each.verdict)):
        if any(result is each for each in left_out):
            continue
        is_matching = result.verdict == schema.MATCHES
        extent = f" on {counted(len(result.inputs), 'input')}" if is_matching and result.inputs else ""
        page.paragraph("", result.headline + extent, style=_STYLES.get(result.verdict, "bad"))
        errors = [] if result.verdict == schema.CANNOT_RUN else result.errors
        lines = [each.text for each in (errors if is_full else errors[:_MAX_OUTPUTS])]
        for line in lines:
            page.line("", line, depth=1)
        if len(errors) > len(lines):
            page.line("", f"and {counted(len(errors) - len(lines), 'more output')}, none further off", depth=1)
        if result.reason:
            page.line("", result.reason, depth=1)
        if result.inputs:
            allowed = f"; the {result.precision} tolerance is {percentage(result.tolerance or 0)}" if errors else ""
            verb, inputs = "compared" if errors else "run", _listed(result.inputs, is_full=is_full)
            page.line("", f"{verb} in {result.runtime} on {inputs}{allowed}", style="dim", depth=1)
        elif result.compared:  # Release 0.2.0 compared each node, on the example.
            page.line("", f"{result.compared:,} of {counted(result.nodes, 'node')} compared", style="dim", depth=1)
        if _is_near_tolerance(result):
            page.line("note:", "the error is close to the tolerance, so judge this model on real inputs", depth=1)
        if result.has_local_errors and not any(each.is_cause for each in result.graph_errors):
            _largest_local_errors(page, result)
        for note in result.notes:
            page.line("note:", note, depth=1)
        shown.update(lines, [result.reason])
    page.more(len(left_out), "more that match")
    page.section = "rest"
    return shown


def _is_near_tolerance(result: Verification) -> bool:
    """At a low precision the error depends much on the input, so another input could change such a verdict."""
    largest = max((each.size for each in result.errors if not each.is_within_noise), default=0)
    tolerance = result.tolerance or 0
    return tolerance >= _COARSE_TOLERANCE and tolerance / _NEAR <= largest <= tolerance * _NEAR


def _largest_local_errors(page: Page, result: Verification) -> None:
    """With no single cause, these are the nodes to leave at full precision first."""
    ranked = [each for each in result.graph_errors if each.op][:_MAX_RANKED_NODES]
    if ranked:
        page.line("these nodes add the most error to their own results:", depth=1)
    for each in ranked:
        size = "a NaN or an infinity" if each.error is None else share_words(each.error)
        place = f" at {shown_path(each.source)}" if each.source else ""
        page.line("", f"{size} in {each.op} {each.name or f'(node {each.id})'}{place}", depth=2)


def _listed(inputs: list[str], *, is_full: bool) -> str:
    counts = list(Counter(inputs).items())
    shown = counts if is_full or len(counts) <= _MAX_INPUTS + 1 else counts[:_MAX_INPUTS]
    listed = ", ".join(label if count == 1 else f"{label} ({count} x)" for label, count in shown)
    left_out = sum(count for _, count in counts[len(shown) :])
    return f"{listed} and {left_out} more" if left_out else listed
