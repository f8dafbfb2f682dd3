"""Many conversions on one page: what has changed, what blocks the most, and then each one."""

from __future__ import annotations

from collections import Counter

from ... import _schema as schema
from ..analysis.verifications import UNVERIFIED_TITLE
from ..text.page import Page, Style
from ..text.wording import counted, outcome_words, verdict_words
from .data import FIXED, NEWLY_FAILING, NO_LONGER_VERIFIED, UNVERIFIED, Zoo, ZooCause

_MAX_NAMED = 4
_MAX_CAUSES = 20


def render(zoo: Zoo) -> Page:
    page = Page()
    outcomes = Counter(each.outcome for each in zoo.conversions)
    counts = ", ".join(f"{count:,} {outcome_words(outcome)}" for outcome, count in sorted(outcomes.items()))
    unchecked = sum(each.verdict == schema.UNCHECKED for each in zoo.conversions)
    counts += f" ({unchecked:,} unchecked)" if unchecked else ""
    is_healthy = set(outcomes) == {schema.OUTCOME_OK} and not unchecked
    page.line(f"{counted(len(zoo.conversions), 'conversion')}:", counts, style="good" if is_healthy else "bad")
    _changes(page, zoo, NEWLY_FAILING, "Newly failing", "bad")
    _changes(page, zoo, NO_LONGER_VERIFIED, "Matched the original before, and not checked now", "bad")
    _changes(page, zoo, FIXED, "Fixed", "good")
    _changes(page, zoo, UNVERIFIED, UNVERIFIED_TITLE, "warn")
    if zoo.causes:
        page.heading("Causes, by the conversions that they block")
        page.table(("blocks", "would unblock", "cause", "conversions"), list(map(_cause_row, zoo.causes[:_MAX_CAUSES])))
        page.more(len(zoo.causes) - _MAX_CAUSES)
    page.heading("Conversions")
    bad_first = sorted(zoo.conversions, key=lambda each: each.outcome == schema.OUTCOME_OK)
    rows = [
        (
            outcome_words(each.outcome),
            verdict_words(each.verdict),
            each.name,
            each.run,
            each.summary or _warnings(each.warnings),
        )
        for each in bad_first
    ]
    header = ("outcome", "verdict", "name", "run", "why")
    if not any(each.verdict for each in zoo.conversions):
        page.table(header[:1] + header[2:], [row[:1] + row[2:] for row in rows])
    else:
        page.table(header, rows)
    return page


def _changes(page: Page, zoo: Zoo, change: str, title: str, style: Style) -> None:
    if changed := [each for each in zoo.conversions if each.change == change]:
        page.heading(f"{title} ({len(changed):,})")
        for each in changed:
            page.line("", f"{each.name}: {each.summary}" if each.summary else each.name, style=style, depth=1)


def _cause_row(cause: ZooCause) -> tuple[object, ...]:
    more = f" and {cause.blocks - _MAX_NAMED:,} more" if cause.blocks > _MAX_NAMED else ""
    return cause.blocks, cause.unblocks, cause.name, ", ".join(cause.conversions[:_MAX_NAMED]) + more


def _warnings(count: int) -> str:
    return counted(count, "warning") if count else ""
