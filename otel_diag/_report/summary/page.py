"""A run's summary on one screen. The answer comes first, and the facts about the run and its timings last."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto

from ..._journal.verdicts import UNCHECKED_CODE
from ..._source.headline import one_line
from ..._values import Attributes
from ..analysis.node_notes import NODE_NOTE
from ..analysis.timings import Total
from ..text.page import Page
from ..text.wording import counted, duration, mebibytes, outcome_words, shown_path
from .answer_lines import AnswerLines, failure_title, members, of_conversion, open_work_fate, open_work_title
from .data import Summary
from .failure_groups import CANNOT_RUN, FAILED_THE_TEST, WRONG_NUMBERS, Group
from .fix_lines import write_fix
from .open_work import OpenWork
from .verdict_lines import write_verdicts

_MAX_ENTRIES = 8
_MAX_SLOWEST = 5
_MAX_LINES_OF_A_NOTE = 3
_MAX_CONVERSIONS = 20
_PRODUCERS_IN_SHORT_FORM = 2
# Nobody needs to know where less time or memory than this went.
_SECONDS_WORTH_SHOWING = 0.1
_BYTES_WORTH_SHOWING = 32 << 20
_NOTE_TITLES = {"threads": "Threads at the timeout", "untraced": "Not traced", "integration": "Integrations skipped"}


class Detail(Enum):
    """How much a summary says."""

    SHORT = auto()  # It follows a command's own output, and has only what the user should act on.
    USUAL = auto()
    FULL = auto()  # It has whole messages and stacks.


def render(
    summary: Summary,
    detail: Detail = Detail.USUAL,
    run_name: str = "",
    *,
    is_under_cell: bool = False,
    was_sent: bool = False,
) -> Page:
    """`run_name` is what the suggested commands need in order to find this run.

    In a notebook the run is that of the whole kernel, so the facts about it are left out.
    """
    page = Page()
    answer = _Answer(page, summary, detail)
    answer.write()
    if summary.fix_search:
        write_fix(page, summary.fix_search, is_full=detail is Detail.FULL)
    # The short form has only the warnings that have a code, or that lead to a line of the model.
    warnings = [group for group in summary.warnings if detail is not Detail.SHORT or group.source_text or group.kind]
    warnings = [group for group in warnings if group.kind != UNCHECKED_CODE]  # Its verdict has said it.
    _warnings(page, warnings, detail, names_conversions=len({each.model for each in summary.conversions}) > 1)
    if not answer.leads_with_verdicts:
        write_verdicts(page, summary.verifications, is_full=detail is Detail.FULL)
    _conversions(page, summary, detail)
    if detail is not Detail.SHORT:
        _node_notes(page, summary, detail)
        _notes(page, summary)
    if not is_under_cell:
        _facts(page, summary, detail)
    if detail is not Detail.SHORT:
        _costs(page, summary, detail)
    if summary.failed and detail is not Detail.FULL:
        page.paragraph("Next:", f"otel-diag summary --full {run_name}".rstrip() + "    whole messages and stacks")
        page.line("     ", f"otel-diag open {run_name}".rstrip() + "              the trace in Jaeger")
        if any(group.has_reproducer for group in summary.failures):
            page.line(
                "     ",
                f"otel-diag repro {run_name}".rstrip() + "             a standalone script that fails the same way",
            )
    elif was_sent and not summary.link:
        page.paragraph("Next:", f"otel-diag open {run_name}".rstrip() + "    the trace in Jaeger")
    if summary.link:
        page.link("Jaeger:", summary.link)
    return page


class _Answer:
    """Writes the headline, and below it each failure and piece of unfinished work."""

    def __init__(self, page: Page, summary: Summary, detail: Detail) -> None:
        self._page = page
        self._summary = summary
        self._detail = detail
        self._lines = AnswerLines(page, is_full=detail is Detail.FULL)

    def write(self) -> None:
        summary = self._summary
        entries: list[Group | OpenWork] = [*summary.unfinished, *summary.failures]
        entries.sort(key=lambda each: (not each.ended_run, each.span_id != summary.ending.span_id))
        if self.leads_with_verdicts:
            self._lines.already_shown = write_verdicts(
                self._page, summary.verifications, is_full=self._detail is Detail.FULL
            )
            entries = [each for each in entries if not self._only_repeats_a_verdict(each)]
            entries.sort(key=lambda each: getattr(each, "fate", "") not in (WRONG_NUMBERS, CANNOT_RUN))
        elif entries and entries[0].ended_run and summary.ending.span_id:
            self._lead_with(entries.pop(0))
        else:
            self._lead_with_ending()
        for number, entry in enumerate(self._without_many_repeats(entries)):
            # Everything that failed is listed. Only the details are limited to the first entries.
            has_details = number < _MAX_ENTRIES or self._detail is Detail.FULL
            if isinstance(entry, OpenWork) and not has_details:
                continue
            write_title = self._page.paragraph if number <= _MAX_ENTRIES else self._page.line
            write_title(*self._title(entry), style="bad")
            if has_details:
                self._details(entry)
            elif isinstance(entry, Group):
                self._lines.places(entry)
        if self._detail is not Detail.FULL:
            self._page.more(sum(isinstance(each, OpenWork) for each in entries[_MAX_ENTRIES:]), "more unfinished")
        if trimmed := summary.trimmed_failures:
            self._page.paragraph(f"{trimmed:,} x in spans that were removed to fit OTEL_DIAG_MAX_DISK", style="bad")

    def _without_many_repeats(self, entries: list[Group | OpenWork]) -> Iterator[Group | OpenWork]:
        """A loop of thousands of conversions may fail alike in each. Those past a limit are only counted."""
        repeats: Counter[object] = Counter()
        for entry in entries:
            likeness = (entry.kind, entry.op, entry.source, entry.test) if isinstance(entry, Group) else id(entry)
            repeats[likeness] += 1
            if repeats[likeness] <= _MAX_CONVERSIONS or self._detail is Detail.FULL:
                yield entry
        if self._detail is not Detail.FULL:
            left_out = sum(max(count - _MAX_CONVERSIONS, 0) for count in repeats.values())
            self._page.more(left_out, "more like these in other conversions")

    def _only_repeats_a_verdict(self, entry: Group | OpenWork) -> bool:
        if not isinstance(entry, Group) or entry.message not in self._lines.already_shown:
            return False
        return not (entry.nodes or entry.remarks or entry.source)

    @property
    def leads_with_verdicts(self) -> bool:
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
        elif failures := _failure_count(summary):
            headline += f", {'after' if ending.is_bad else 'with'} {counted(failures, 'failure')}"
        elif any(work.state != "open" for work in summary.unfinished):
            headline += ", but some work did not finish"
        elif not summary.failed:
            headline += ", with no failures"
            if warnings := sum(group.count for group in summary.warnings):
                headline += f" and {counted(warnings, 'warning')}"
        self._page.line("", headline, style="bad" if summary.failed else "good")
        if not failed_tests:
            self._lines.model_line(ending)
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
            fate = "" if entry.fate in (WRONG_NUMBERS, CANNOT_RUN) else f"  ({entry.fate})"
            return "", f"{failure_title(entry)}{process}{fate}"
        place = open_work_title(entry) or entry.program
        label = "Still open:" if entry.state == "open" else "Unfinished:"
        return label, f"{place}  (process {entry.pid}, {open_work_fate(entry)})"

    def _details(self, entry: Group | OpenWork) -> None:
        if isinstance(entry, OpenWork):
            self._lines.open_work(entry)
            return
        self._lines.failure(entry)
        first = self._summary.first_failure
        if first and (first.span_id, first.message) == (entry.span_id, entry.message):
            self._lines.origin_of_data(first, _PRODUCERS_IN_SHORT_FORM if self._detail is Detail.SHORT else None)


def _failure_count(summary: Summary) -> int:
    return sum(group.count for group in summary.failures) + summary.trimmed_failures


def _warnings(page: Page, groups: list[Group], detail: Detail, *, names_conversions: bool) -> None:
    if groups:
        page.heading("Warnings")
    shown = groups if detail is Detail.FULL else groups[:_MAX_ENTRIES]
    for group in shown:
        first, *rest = group.message.split("\n") if detail is Detail.FULL else [one_line(group.message)]
        has_lines = any(line.source_text for line in group.lines)
        source = shown_path(group.source) if group.source and not has_lines else ""
        conversion = of_conversion(group) if names_conversions else ""
        place = ", ".join(filter(None, (members(group) if group.nodes or not has_lines else "", conversion, source)))
        text = f"{first}  ({place})" if place else first
        if group.level != "warning":
            text = f"{group.level} {group.kind}".rstrip() + f": {text}"
        elif group.kind and has_lines:
            text = f"{group.kind}: {text}"
        page.line(f"{group.count} x", text, style="warn", depth=1)
        for line in rest:
            page.line("", line, depth=3)
        if has_lines:
            AnswerLines(page, is_full=detail is Detail.FULL, indent=2).places(group)
    page.more(len(groups) - len(shown), "more kinds")


def _conversions(page: Page, summary: Summary, detail: Detail) -> None:
    """A single conversion is among the facts about the run."""
    if len(summary.conversions) < 2 or (detail is Detail.SHORT and not summary.failed):
        return
    bad_first = sorted(summary.conversions, key=lambda each: not each.is_bad)
    shown = bad_first if detail is Detail.FULL else bad_first[:_MAX_CONVERSIONS]
    page.heading("Conversions")
    page.table(("outcome", "name"), [(outcome_words(each.outcome), each.name) for each in shown])
    page.more(len(bad_first) - len(shown))


def _node_notes(page: Page, summary: Summary, detail: Detail) -> None:
    notes = [note for note in summary.notes if note["kind"] == NODE_NOTE]
    if notes:
        page.heading("Notes")
    shown = notes if detail is Detail.FULL else notes[:_MAX_ENTRIES]
    for note in shown:
        sources = note["sources"] if isinstance(note["sources"], list) else []
        lines = ", ".join(shown_path(str(source)) for source in sources[:_MAX_LINES_OF_A_NOTE])
        more = ", …" if len(sources) > _MAX_LINES_OF_A_NOTE else ""
        place = f"  ({lines}{more})" if lines else ""
        page.line(f"{note['count']} x", f"{note['op']} {one_line(str(note['text']))}{place}", depth=1)
    page.more(len(notes) - len(shown), "more kinds")


def _notes(page: Page, summary: Summary) -> None:
    # The first release kept a timeout's stacks only as a note.
    has_stacks = any(work.threads for work in summary.unfinished)
    notes: list[Attributes] = [note for note in summary.notes if note["kind"] != "threads" or not has_stacks]
    for kind, title in _NOTE_TITLES.items():
        texts = dict.fromkeys(str(note.get("text", "")) for note in notes if note["kind"] == kind)
        if texts:
            page.heading(title)
        for line in "\n".join(texts).splitlines():
            page.line("", line, depth=1)


def _facts(page: Page, summary: Summary, detail: Detail) -> None:
    run = summary.run
    counts = {
        "failure": _failure_count(summary),
        "warning": sum(group.count for group in summary.warnings),
        "node": run.nodes,
        "span": run.spans,
    }
    facts = [run.outcome, *(counted(number, noun) for noun, number in counts.items() if number), duration(run.seconds)]
    if peak := max((process.peak_memory or 0 for process in summary.processes), default=0):
        facts.append(f"{mebibytes(peak)} at the peak")
    page.paragraph("Run", f"{run.id}  {one_line(run.command)}", style="dim")
    page.line("Outcome:", ", ".join(facts), style="dim")
    if len(summary.conversions) == 1 and detail is not Detail.SHORT:
        (only,) = summary.conversions
        page.line("Conversion:", f"{only.name}, {outcome_words(only.outcome)}", style="dim")
    if run.versions and detail is not Detail.SHORT:
        page.line("Versions:", ", ".join(map(" ".join, run.versions.items())), style="dim")


def _costs(page: Page, summary: Summary, detail: Detail) -> None:
    """Where the time and the memory went. After a failure, that helps only if it was for lack of either."""
    causes = [work.cause or "" for work in summary.unfinished] + [group.kind for group in summary.failures]
    lacked_memory = any("memory" in cause.lower() for cause in causes)
    always = detail is Detail.FULL or not summary.failed
    growth = [each for each in summary.memory_growth if each.bytes >= _BYTES_WORTH_SHOWING]
    if growth and (always or lacked_memory):
        page.heading("Memory by pass")
        page.table(("grew by", "pass"), [(mebibytes(each.bytes), each.name) for each in growth[:_MAX_SLOWEST]])
    if len(summary.processes) > 1 and detail is Detail.FULL:
        page.heading("Memory by process")
        rows = [(mebibytes(each.peak_memory or 0), each.pid, each.program) for each in summary.processes]
        page.table(("peak", "process", "program"), rows)
    if always or "timed out" in summary.run.outcome:
        longest = heapq.nlargest(_MAX_ENTRIES, summary.stages, key=lambda stage: stage.seconds)
        stages = [stage for stage in summary.stages if stage in longest]
        _time_table(page, "Time by stage", ("time", "count", "stage"), stages, detail)
        unit = "op" if summary.run.nodes else "span"
        slowest = summary.slowest[:_MAX_SLOWEST]
        only_repeats = {total.name for total in slowest} <= {stage.name for stage in stages}
        if not only_repeats or detail is Detail.FULL:
            _time_table(page, f"Slowest {unit}s", ("self time", "count", unit), slowest, detail)


def _time_table(page: Page, title: str, header: tuple[str, ...], totals: list[Total], detail: Detail) -> None:
    is_worth_showing = len(totals) > 1 and sum(total.seconds for total in totals) >= _SECONDS_WORTH_SHOWING
    if is_worth_showing or (totals and detail is Detail.FULL):
        page.heading(title)
        page.table(header, [(duration(total.seconds), total.count, total.name) for total in totals])
