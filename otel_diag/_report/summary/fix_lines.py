"""The lines of the summary that give the fix, or say what was tried."""

from __future__ import annotations

from ..._journal.fixes import Change, FixSearch
from ..text.page import Page
from ..text.wording import counted, duration, shown_path

_MAX_LINES_OF_CODE = 12
_MAX_TRIED = 8
_LATER_STEPS = "your script's later steps were not tried; if one fails, run:"


def write_fix(page: Page, search: FixSearch, *, is_full: bool) -> None:
    effort = f" ({counted(search.trials, 'trial')}, {duration(search.seconds)})" if search.trials else ""
    if fix := search.fix:
        page.paragraph("Fix:", counted(len(fix.changes), "change") + effort, style="good")
        _changes(page, fix.changes, is_full=is_full)
        for line in filter(None, [*fix.measured, search.reason]):
            page.line("", line, depth=1)
        if fix.command:
            page.line("to run your script with it:", fix.command, depth=1)
        if fix.command and search.has_stopped_script:
            page.line(_LATER_STEPS, f"otel-diag run --fix -- {fix.command}", style="dim", depth=1)
        return
    page.paragraph("No fix:", search.reason + effort, style="warn")
    if search.helped:
        page.line("these changes each removed a blocker:", depth=1)
        _changes(page, search.helped, is_full=is_full)
    shown = search.tried if is_full else search.tried[:_MAX_TRIED]
    for text in shown:
        page.line("tried:", text, style="dim", depth=1)
    page.more(len(search.tried) - len(shown))
    if search.advice:
        page.line("the usual way out, which is untested:", depth=1)
        for line in search.advice:
            page.line("", line, depth=2)


def _changes(page: Page, changes: list[Change], *, is_full: bool) -> None:
    for number, change in enumerate(changes, 1):
        page.line(f"{number}.", change.description, depth=1)
        if change.source:
            page.line("at", f"{shown_path(change.source)}   {change.source_text or ''}".rstrip(), depth=2)
        elif change.source_text:
            page.line("in the call", change.source_text, depth=2)
        # The description has said what the docstring does.
        lines = [line for line in change.code.split("\n") if line.strip() and not line.lstrip().startswith('"""')]
        for line in lines if is_full or len(lines) <= _MAX_LINES_OF_CODE else ():
            page.line("|", line, style="dim", depth=2)
