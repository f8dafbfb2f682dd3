"""A run's summary on one screen. The answer comes first, and the facts about the run and its timings last."""

from __future__ import annotations

import heapq

from ... import _schema as schema
from ..._journal.verdicts import UNCHECKED_CODE
from ..._source.headline import one_line
from ..._values import Attributes
from ..analysis.conversions import Conversion
from ..analysis.node_notes import NODE_NOTE
from ..analysis.timings import Total
from ..text.page import Page
from ..text.wording import counted, duration, mebibytes, outcome_words, shown_path, verdict_words
from ..usual_fixes import usual_fix
from .answer import MAX_CONVERSIONS, MAX_ENTRIES, Answer, Detail, failure_count
from .answer_lines import AnswerLines, members, of_conversion
from .data import Summary
from .failure_groups import Group
from .fix_lines import write_fix
from .next_steps import write_next_steps
from .verdict_lines import write_verdicts

__all__ = ["Detail", "render"]

_MAX_SLOWEST = 5
_MAX_CONVERSIONS_IN_A_LINE = 2
_MAX_LINES_OF_A_NOTE = 3
# Nobody needs to know where less time or memory than this went.
_SECONDS_WORTH_SHOWING = 0.1
_BYTES_WORTH_SHOWING = 32 << 20
_NOTE_TITLES = {"threads": "Threads at the timeout", "untraced": "Not traced", "integration": "Integrations skipped"}


def render(
    summary: Summary,
    detail: Detail = Detail.USUAL,
    run_name: str = "",
    *,
    is_under_cell: bool = False,
    was_sent: bool = False,
    has_next_steps: bool = True,
    fix_command: str | None = None,
) -> Page:
    """`run_name` is what the suggested commands need in order to find this run.

    In a notebook the run is that of the whole kernel, so the facts about it are left out.
    """
    page = Page()
    answer = Answer(page, summary, detail)
    answer.write()
    if summary.fix_search:
        page.section = "fix"
        write_fix(page, summary.fix_search, is_full=detail is Detail.FULL)
        page.section = "rest"
    # The short form has only the warnings that have a code, or that lead to a line of the model.
    warnings = [group for group in summary.warnings if detail is not Detail.SHORT or group.source_text or group.kind]
    warnings = [group for group in warnings if group.kind != UNCHECKED_CODE]  # Its verdict has said it.
    _warnings(page, warnings, detail, names_conversions=len({each.model for each in summary.conversions}) > 1)
    write_verdicts(page, answer.other_verdicts, is_full=detail is Detail.FULL)
    _conversions(page, summary, detail)
    if detail is not Detail.SHORT:
        _node_notes(page, summary, detail)
        _notes(page, summary)
    if not is_under_cell:
        _facts(page, summary, detail)
    if detail is not Detail.SHORT:
        _costs(page, summary, detail)
    if has_next_steps:
        write_next_steps(page, summary, run_name, is_full=detail is Detail.FULL, was_sent=was_sent)
    if summary.link:
        page.link("Jaeger:", summary.link)
    if fix_command:
        page.section = "fix"
        page.paragraph("To search for a fix:", fix_command)
    return page


def _warnings(page: Page, groups: list[Group], detail: Detail, *, names_conversions: bool) -> None:
    if groups:
        page.heading("Warnings")
    shown = groups if detail is Detail.FULL else groups[:MAX_ENTRIES]
    lines = AnswerLines(page, is_full=detail is Detail.FULL, indent=2)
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
            lines.places(group)
            lines.usual_fix(usual_fix(group.kind))
    page.more(len(groups) - len(shown), "more kinds")


def _conversions(page: Page, summary: Summary, detail: Detail) -> None:
    """A few conversions are among the facts about the run. The verdicts, if all have one, say more than this table."""
    if len(summary.conversions) <= _MAX_CONVERSIONS_IN_A_LINE or (detail is Detail.SHORT and not summary.failed):
        return
    if detail is not Detail.FULL and all(each.verdict for each in summary.conversions):
        return
    bad_first = sorted(summary.conversions, key=lambda each: not each.is_bad)
    shown = bad_first if detail is Detail.FULL else bad_first[:MAX_CONVERSIONS]
    page.heading("Conversions")
    page.table(("outcome", "name"), [(_state_of(each), each.name) for each in shown])
    page.more(len(bad_first) - len(shown))


def _state_of(conversion: Conversion) -> str:
    """A model with wrong numbers counts as failed, though its converter has succeeded."""
    is_wrong = conversion.outcome == schema.OUTCOME_FAILED and conversion.verdict in (schema.DIFFERS, schema.CANNOT_RUN)
    return outcome_words(conversion.outcome) + (f" ({verdict_words(conversion.verdict)})" if is_wrong else "")


def _node_notes(page: Page, summary: Summary, detail: Detail) -> None:
    notes = [note for note in summary.notes if note["kind"] == NODE_NOTE]
    if summary.failed and detail is not Detail.FULL:
        notes = [note for note in notes if any(note["op"] == group.op for group in summary.failures)]
    if notes:
        page.heading("Notes")
    shown = notes if detail is Detail.FULL else notes[:MAX_ENTRIES]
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
        "failure": failure_count(summary),
        "warning": sum(group.count for group in summary.warnings),
        "node": run.nodes,
        "span": run.spans,
    }
    facts = [run.outcome, *(counted(number, noun) for noun, number in counts.items() if number), duration(run.seconds)]
    if peak := max((process.peak_memory or 0 for process in summary.processes), default=0):
        facts.append(f"{mebibytes(peak)} at the peak")
    page.paragraph("Run", f"{run.id}  {one_line(run.command)}", style="dim")
    page.line("Outcome:", ", ".join(facts), style="dim")
    if len(summary.conversions) <= _MAX_CONVERSIONS_IN_A_LINE and detail is not Detail.SHORT:
        for each in summary.conversions:
            page.line("Conversion:", f"{each.name}, {_state_of(each)}", style="dim")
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
        longest = heapq.nlargest(MAX_ENTRIES, summary.stages, key=lambda stage: stage.seconds)
        stages = [stage for stage in summary.stages if stage in longest]
        _time_table(
            page,
            "Conversion time by stage" if summary.conversions else "Time by stage",
            ("time", "count", "stage"),
            stages,
            detail,
        )
        unit = "op" if summary.run.nodes else "span"
        title = "Slowest ops to convert (conversion time, not inference time)" if summary.run.nodes else "Slowest spans"
        slowest = summary.slowest[:_MAX_SLOWEST]
        only_repeats = {total.name for total in slowest} <= {stage.name for stage in stages}
        if not only_repeats or detail is Detail.FULL:
            _time_table(page, title, ("self time", "count", unit), slowest, detail)


def _time_table(page: Page, title: str, header: tuple[str, ...], totals: list[Total], detail: Detail) -> None:
    is_worth_showing = len(totals) > 1 and sum(total.seconds for total in totals) >= _SECONDS_WORTH_SHOWING
    if is_worth_showing or (totals and detail is Detail.FULL):
        page.heading(title)
        page.table(header, [(duration(total.seconds), total.count, total.name) for total in totals])
