"""The lines of the summary that give each artifact's verdict."""

from __future__ import annotations

from collections import Counter

from ... import _schema as schema
from ..._journal.verdicts import WORST_FIRST, Verification, percentage
from ..text.page import Page, Style
from ..text.wording import counted

_STYLES: dict[str, Style] = {schema.MATCHES: "good", schema.UNCHECKED: "warn"}
_MAX_OUTPUTS = 4
_MAX_MATCHING = 12
_MAX_INPUTS = 4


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
            page.line(
                "",
                f"run in {result.runtime} on {_listed(result.inputs, is_full=is_full)}{allowed}",
                style="dim",
                depth=1,
            )
        elif result.compared:  # Release 0.2.0 compared each node, on the example.
            page.line("", f"{result.compared:,} of {counted(result.nodes, 'node')} compared", style="dim", depth=1)
        for note in result.notes:
            page.line("note:", note, depth=1)
        shown.update(lines, [result.reason])
    page.more(len(left_out), "more that match")
    page.section = "rest"
    return shown


def _listed(inputs: list[str], *, is_full: bool) -> str:
    counts = list(Counter(inputs).items())
    shown = counts if is_full or len(counts) <= _MAX_INPUTS + 1 else counts[:_MAX_INPUTS]
    listed = ", ".join(label if count == 1 else f"{label} ({count} x)" for label, count in shown)
    left_out = sum(count for _, count in counts[len(shown) :])
    return f"{listed} and {left_out} more" if left_out else listed
