"""The first part of a summary: the headline, and each failure with its place, its cause and its usual fix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto

from ..text.page import Page
from ..text.wording import counted
from ..usual_fixes import usual_fix, usual_fix_of_mismatch
from .answer_lines import AnswerLines, failure_title, open_work_fate, open_work_title
from .data import Summary
from .failure_groups import CANNOT_RUN, FAILED_THE_TEST, WRONG_NUMBERS, Group
from .open_work import OpenWork
from .verdict_lines import write_verdicts

MAX_ENTRIES = 8
MAX_CONVERSIONS = 20


class Detail(Enum):
    """How much a summary says."""

    SHORT = auto()  # It follows a command's own output, and has only what the user should act on.
    USUAL = auto()
    FULL = auto()  # It has whole messages and stacks.


class Answer:
    """Writes the headline, and below it each failure and piece of unfinished work."""

    def __init__(self, page: Page, summary: Summary, detail: Detail) -> None:
        self._page = page
        self._summary = summary
        self._detail = detail
        self._lines = AnswerLines(page, is_full=detail is Detail.FULL)
        self.other_verdicts = summary.verifications  # Those that are left for the end of the summary.

    def write(self) -> None:
        summary = self._summary
        entries: list[Group | OpenWork] = [*summary.unfinished, *summary.failures]
        entries.sort(key=lambda each: (not each.ended_run, each.span_id != summary.ending.span_id))
        if self._leads_with_verdicts:
            leading = [each for each in summary.verifications if each.is_failure] or summary.verifications
            self.other_verdicts = [each for each in summary.verifications if each not in leading]
            self._lines.already_shown = write_verdicts(self._page, leading, is_full=self._detail is Detail.FULL)
            entries = [each for each in entries if not self._only_repeats_a_verdict(each)]
            entries.sort(key=lambda each: getattr(each, "fate", "") not in (WRONG_NUMBERS, CANNOT_RUN))
        self._page.section = "answer"
        has_led_with_entry = False
        if not self._leads_with_verdicts:
            has_led_with_entry = bool(entries and entries[0].ended_run and summary.ending.span_id)
            if has_led_with_entry:
                self._lead_with(lead := entries.pop(0))
                entries = [each for each in entries if not self._is_found_again(each, lead)]
            else:
                self._lead_with_ending()
        for number, entry in enumerate(self._without_many_repeats(entries)):
            self._page.section = "rest" if number or has_led_with_entry else "answer"
            # Everything that failed is listed. Only the details are limited to the first entries.
            has_details = number < MAX_ENTRIES or self._detail is Detail.FULL
            if isinstance(entry, OpenWork) and not has_details:
                continue
            write_title = self._page.paragraph if number <= MAX_ENTRIES else self._page.line
            write_title(*self._title(entry), style="bad")
            if has_details:
                self._details(entry)
            elif isinstance(entry, Group):
                self._lines.places(entry)
        self._page.section = "rest"
        if self._detail is not Detail.FULL:
            self._page.more(sum(isinstance(each, OpenWork) for each in entries[MAX_ENTRIES:]), "more unfinished")
        if trimmed := summary.trimmed_failures:
            self._page.paragraph(f"{trimmed:,} x in spans that were removed to fit OTEL_DIAG_MAX_DISK", style="bad")

    def _without_many_repeats(self, entries: list[Group | OpenWork]) -> Iterator[Group | OpenWork]:
        """A loop of thousands of conversions may fail alike in each. Those past a limit are only counted."""
        repeats: Counter[object] = Counter()
        for entry in entries:
            likeness = (entry.kind, entry.op, entry.source, entry.test) if isinstance(entry, Group) else id(entry)
            repeats[likeness] += 1
            if repeats[likeness] <= MAX_CONVERSIONS or self._detail is Detail.FULL:
                yield entry
        if self._detail is not Detail.FULL:
            left_out = sum(max(count - MAX_CONVERSIONS, 0) for count in repeats.values())
            self._page.more(left_out, "more like these in other conversions")

    def _only_repeats_a_verdict(self, entry: Group | OpenWork) -> bool:
        if not isinstance(entry, Group) or entry.message not in self._lines.already_shown:
            return False
        return not (entry.nodes or entry.remarks or entry.source)

    def _is_found_again(self, entry: Group | OpenWork, lead: Group | OpenWork) -> bool:
        """A verification meets the fault of a model that cannot run, and the script then meets it too."""
        if not (isinstance(entry, Group) and isinstance(lead, Group)) or self._detail is Detail.FULL:
            return False
        return entry.fate == CANNOT_RUN and bool(entry.source) and (entry.op, entry.source) == (lead.op, lead.source)

    @property
    def _leads_with_verdicts(self) -> bool:
        """A script that checks its own numbers ends in an AssertionError, which says less than the verdict."""
        summary = self._summary
        fatal = [group.kind for group in summary.failures if group.ended_run]
        if any(each.is_failure for each in summary.verifications):
            return not summary.unfinished and (not summary.ending.is_bad or fatal == ["AssertionError"])
        return bool(summary.verifications) and not summary.failed

    def _lead_with(self, cause: Group | OpenWork) -> None:
        if isinstance(cause, Group):
            verb = "was interrupted" if cause.kind == "KeyboardInterrupt" else "failed"
            headline = f"{cause.program} {verb}: {failure_title(cause)}"
        else:
            place = open_work_title(cause)
            what_happened = f"stopped in {place}" if place else "stopped"
            headline = f"{cause.program} {what_happened}: {open_work_fate(cause)}"
        self._page.line("", headline, style="bad")
        self._details(cause)
        ending = self._summary.ending
        if cause.program != ending.program:
            # That one process brought down another is an inference, and the reader must know.
            self._page.line("", f"then {ending.program} {ending.text}, probably for this reason", style="dim", depth=1)

    def _lead_with_ending(self) -> None:
        summary = self._summary
        ending = summary.ending
        failed_tests = {group.test for group in summary.failures if group.fate == FAILED_THE_TEST}
        headline = f"{ending.program} {ending.text}"
        if failed_tests:
            headline = f"{counted(len(failed_tests), 'test')} failed"
        elif failures := failure_count(summary):
            headline += f", {'after' if ending.is_bad else 'with'} {counted(failures, 'failure')}"
        elif any(work.state != "open" for work in summary.unfinished):
            headline += ", but some work did not finish"
        elif not summary.failed:
            headline += ", with no failures"
            if warnings := sum(group.count for group in summary.warnings):
                headline += f" and {counted(warnings, 'warning')}"
        self._page.line("", headline, style="bad" if summary.failed else "good")
        if not failed_tests:
            self._lines.model_line(ending, has_context=not summary.failures)
        untraced = [str(note["text"]) for note in summary.notes if note["kind"] == "untraced"]
        if ending.stderr and not failed_tests:
            self._page.line("the last that it wrote to stderr:", depth=1)
            for line in ending.stderr.split("\n"):
                self._page.line("", line, depth=2)
        elif ending.is_bad and not (summary.failures or summary.unfinished or summary.trimmed_failures):
            if untraced:
                self._page.line("", f"The cause is not known, because {untraced[-1]}", depth=1)
            else:
                self._page.line("No exception or stack was recorded. The command's own output may say why.", depth=1)

    def _title(self, entry: Group | OpenWork) -> tuple[str, str]:
        if isinstance(entry, Group):
            process = f" in {entry.program}" if entry.program != self._summary.ending.program and not entry.test else ""
            fate = "" if entry.fate in (WRONG_NUMBERS, CANNOT_RUN) else f" ({entry.fate})"
            return "", f"{failure_title(entry)}{process}{fate}"
        place = open_work_title(entry) or entry.program
        label = "Still open:" if entry.state == "open" else "Unfinished:"
        return label, f"{place} (process {entry.pid}, {open_work_fate(entry)})"

    def _details(self, entry: Group | OpenWork) -> None:
        if isinstance(entry, OpenWork):
            self._lines.open_work(entry)
            return
        self._lines.failure(entry)
        first = self._summary.first_failure
        if first and (first.span_id, first.message) == (entry.span_id, entry.message):
            self._lines.origin_of_data(first)
        if self._summary.fix_search is None:
            self._lines.usual_fix(self._usual_fix(entry))

    def _usual_fix(self, group: Group) -> list[str]:
        if group.fate != WRONG_NUMBERS:
            return usual_fix(group.kind)
        verdicts = [each for each in self._summary.verifications if each.is_failure]
        kinds = {(each.precision, each.step) for each in verdicts if each.conversion == group.conversion}
        return usual_fix_of_mismatch(*kinds.pop(), has_node=bool(group.nodes)) if len(kinds) == 1 else []


def failure_count(summary: Summary) -> int:
    return sum(group.count for group in summary.failures) + summary.trimmed_failures
